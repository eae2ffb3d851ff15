#include "sources/hybrid/engine.h"

#include "sources/hybrid/hand_over.h"
#include "sources/hybrid/missed_python.h"

#include <sys/param.h>

struct hybrid_engine {
    struct engine engine;
    struct engine *perf;
    struct engine *library;
    uint64_t next_of_perf_ns; /* the time of each one's next record */
    uint64_t next_of_library_ns;
    struct hand_over hand_over;
    struct python_decoder python;
    struct missed_python missed_python;
    bool lists_unsampled; /* the library is meant to be in every program */
    const struct sink *sink;
};

static void take_from_perf(void *context, const struct record *record)
{
    struct hybrid_engine *hybrid = context;

    if (!hand_over_admits(&hybrid->hand_over, record))
        return;
    deliver(hybrid->sink, record);
    if (record->kind != RECORD_SAMPLE || record->sample->event == hybrid->hand_over.cpu_event)
        missed_python_observe(&hybrid->missed_python, record, hybrid->sink);
}

static void list_program(struct hybrid_engine *hybrid, const struct checked_message *checked)
{
    const struct message *message = &checked->header;
    const char *reason = skip_reason(message->exec.cause % SKIP_CAUSE_COUNT);
    AUTO_FREE char *name = message_text(checked->parts[0]);

    if (!hybrid->lists_unsampled || !message->exec.cause)
        return;
    if (message->kind == MESSAGE_EXEC)
        engine_list_unsampled(&hybrid->engine, message->exec.pid, name, reason);
    else if (message->kind == MESSAGE_EXEC_FAILED)
        engine_unlist_unsampled(&hybrid->engine, name, reason);
    else
        engine_list_unsampled(&hybrid->engine, message->pid, message->name, reason);
}

static void take_message(void *context, const struct checked_message *checked,
                         const struct sink *sink)
{
    struct hybrid_engine *hybrid = context;
    const struct message *message = &checked->header;

    switch (message->kind) {
    case MESSAGE_SAMPLING:
        missed_python_hear_from(&hybrid->missed_python, message->pid);
        hand_over_to_library(&hybrid->hand_over, message->tid);
        break;
    case MESSAGE_HANDING_BACK:
        hand_over_to_perf(&hybrid->hand_over, message->tid);
        break;
    case MESSAGE_SAMPLE:
        if (message->sample.has_own_clock)
            hand_over_to_library(&hybrid->hand_over, message->tid);
        deliver_sample(&hybrid->python, checked,
                       message->sample.in_kernel ? RECORD_SYSTEM_TICK : RECORD_SAMPLE, sink);
        break;
    case MESSAGE_EXEC:
    case MESSAGE_EXEC_FAILED:
    case MESSAGE_GIVING_UP:
        list_program(hybrid, checked);
        break;
    default:
        deliver_inside_view(&hybrid->python, checked, sink);
        break;
    }
}

static uint64_t next_record_time(const struct hybrid_engine *hybrid)
{
    return MIN(hybrid->next_of_perf_ns, hybrid->next_of_library_ns);
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    struct hybrid_engine *hybrid = (struct hybrid_engine *)source;
    struct source *perf = &hybrid->perf->source;
    struct source *library = &hybrid->library->source;

    hybrid->next_of_perf_ns = perf->gather(perf, until_ns);
    hybrid->next_of_library_ns = library->gather(library, until_ns);
    return next_record_time(hybrid);
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct hybrid_engine *hybrid = (struct hybrid_engine *)source;
    struct source *perf = &hybrid->perf->source;
    struct source *library = &hybrid->library->source;
    const struct sink perfs_sink = {.deliver = take_from_perf, .context = hybrid};

    hybrid->sink = sink;
    while (next_record_time(hybrid) <= until_ns) {
        if (hybrid->next_of_perf_ns <= hybrid->next_of_library_ns)
            hybrid->next_of_perf_ns =
                perf->drain(perf, MIN(until_ns, hybrid->next_of_library_ns), &perfs_sink);
        else
            hybrid->next_of_library_ns =
                library->drain(library, MIN(until_ns, hybrid->next_of_perf_ns - 1), sink);
    }
    return next_record_time(hybrid);
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    struct hybrid_engine *hybrid = (struct hybrid_engine *)source;
    struct source *perf = &hybrid->perf->source;
    struct source *library = &hybrid->library->source;

    perf->is_stopped = source->is_stopped;
    library->is_stopped = source->is_stopped;
    perf->end_round(perf, round_ns, sink);
    library->end_round(library, round_ns, sink);
    source->next_round_ns = MIN(perf->next_round_ns, library->next_round_ns);
}

static void find_mappings(struct source *source, uint32_t pid, uint32_t tid,
                          const struct sink *sink)
{
    struct source *perf = &((struct hybrid_engine *)source)->perf->source;

    perf->find_mappings(perf, pid, tid, sink);
}

static uint64_t read_cpu_time(void *source)
{
    struct source *perf = &((struct hybrid_engine *)source)->perf->source;

    return perf->read_cpu_time(perf);
}

static void stop(struct source *source)
{
    struct source *perf = &((struct hybrid_engine *)source)->perf->source;

    perf->stop(perf);
}

static void destroy(struct source *source)
{
    struct hybrid_engine *hybrid = (struct hybrid_engine *)source;

    engine_destroy(hybrid->library);
    engine_destroy(hybrid->perf);
    hand_over_deinit(&hybrid->hand_over);
    python_decoder_deinit(&hybrid->python);
    missed_python_deinit(&hybrid->missed_python);
    engine_deinit(&hybrid->engine);
    free(hybrid);
}

static uint32_t index_of_cpu_time(const event_list *events)
{
    uint32_t index = 0;

    while (index < events->count && events->items[index].kind != EVENT_CPU_TIME)
        index++;
    return index;
}

struct engine *hybrid_engine_create(struct engine *perf, const struct preload_options *options,
                                    struct error *error)
{
    struct hybrid_engine *hybrid = allocate(1, sizeof *hybrid);
    struct engine *engine = &hybrid->engine;
    struct preload_options own_options = *options;

    *engine = (struct engine){
        .source = {.sees = perf->source.sees,
                   .next_round_ns = perf->source.next_round_ns,
                   .gather = gather,
                   .drain = drain,
                   .end_round = end_round,
                   .destroy = destroy,
                   .find_mappings = find_mappings,
                   .read_cpu_time = read_cpu_time,
                   .stop = stop},
        .name = options->role == LIBRARY_FOR_SAMPLES ? "hybrid" : perf->name,
        .ring_size = perf->ring_size,
        .stack_copy_size = perf->stack_copy_size,
    };
    vector_append(&engine->source.descriptors, perf->source.descriptors.items,
                  perf->source.descriptors.count);
    hybrid->perf = perf;
    hybrid->hand_over.cpu_event = index_of_cpu_time(options->events);
    hybrid->lists_unsampled = options->role != LIBRARY_FOR_PYTHON;
    own_options.reader = (struct message_reader){.take = take_message, .context = hybrid};
    hybrid->library = preload_engine_create(&own_options, error);
    if (!hybrid->library) {
        engine_destroy(engine);
        return NULL;
    }
    engine->settings = hybrid->library->settings;
    hybrid->library->settings = (text_vector){0};
    return engine;
}

const char *hybrid_engine_channel(const struct engine *engine)
{
    return preload_engine_channel(((const struct hybrid_engine *)engine)->library);
}
