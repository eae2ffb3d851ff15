#include "sources/hybrid/engine.h"

#include "base/clock.h"
#include "sources/hybrid/hand_over.h"
#include "sources/hybrid/missed_python.h"
#include "sources/perf/engine.h"

#include <sys/param.h>

/* Programs that are started come in bursts, and perf's timer is left on for the next. */
#define QUIET_BEFORE_TIMER_OFF (30 * MILLISECOND)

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

    /* Perf's timer costs a thread an interrupt even where its sample is dropped, so it is off while
     * the library samples every thread. */
    bool may_switch_timer; /* its event has no other job */
    bool timer_is_off;
    bool timer_was_just_off;
    uint64_t timer_needed_ns; /* when it last was */
};

static void take_from_perf(void *context, const struct record *record)
{
    struct hybrid_engine *hybrid = context;

    if (record->kind == RECORD_EXEC)
        hybrid->timer_needed_ns = record->time_ns;
    if (!hand_over_admits(&hybrid->hand_over, record))
        return;
    deliver(hybrid->sink, record);
    if (record->kind != RECORD_SAMPLE || record->sample->event == hybrid->hand_over.cpu_event)
        missed_python_observe(&hybrid->missed_python, record, hybrid->sink);
}

static void observe(struct source *source, const struct record *record)
{
    hand_over_admits(&((struct hybrid_engine *)source)->hand_over, record);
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
        hand_over_to_library(&hybrid->hand_over, message->pid, message->tid);
        break;
    case MESSAGE_HANDING_BACK:
        hand_over_to_perf(&hybrid->hand_over, message->tid);
        break;
    case MESSAGE_SAMPLE:
        if (message->sample.takes_user_time)
            hand_over_to_library(&hybrid->hand_over, message->pid, message->tid);
        deliver_sample(&hybrid->python, checked,
                       message->sample.in_kernel ? RECORD_SYSTEM_TICK : RECORD_SAMPLE, sink);
        break;
    case MESSAGE_EXEC:
    case MESSAGE_EXEC_FAILED:
        list_program(hybrid, checked);
        break;
    case MESSAGE_GIVING_UP:
        if (message->exec.cause == SKIP_SANDBOXED)
            hand_over_process_to_perf(&hybrid->hand_over, message->pid);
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

static void switch_timer(struct hybrid_engine *hybrid, uint64_t round_ns)
{
    if (hand_over_needs_perf(&hybrid->hand_over))
        hybrid->timer_needed_ns = round_ns;
    bool is_off = round_ns > hybrid->timer_needed_ns + QUIET_BEFORE_TIMER_OFF;

    /* A thread that is born just as the timer is switched on can inherit it switched off. */
    if (is_off != hybrid->timer_is_off || hybrid->timer_was_just_off)
        perf_engine_switch_event(hybrid->perf, hybrid->hand_over.cpu_event, !is_off);
    hybrid->timer_was_just_off = hybrid->timer_is_off && !is_off;
    hybrid->timer_is_off = is_off;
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
    if (hybrid->may_switch_timer && !source->is_stopped)
        switch_timer(hybrid, round_ns);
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

static struct hand_over begin_hand_over(const event_list *events)
{
    vector_each (event, events) {
        if (event->kind == EVENT_CPU_TIME)
            return (struct hand_over){.cpu_event = (uint32_t)(event - events->items),
                                      .period_ns = event->period * MICROSECOND};
    }
    return (struct hand_over){.cpu_event = (uint32_t)events->count};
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
                   .observe = observe,
                   .find_mappings = find_mappings,
                   .read_cpu_time = perf->source.read_cpu_time ? read_cpu_time : NULL,
                   .stop = stop},
        .name = options->role == LIBRARY_FOR_SAMPLES ? "hybrid" : perf->name,
        .ring_size = perf->ring_size,
        .stack_copy_size = perf->stack_copy_size,
    };
    vector_append(&engine->source.descriptors, perf->source.descriptors.items,
                  perf->source.descriptors.count);
    hybrid->perf = perf;
    hybrid->hand_over = begin_hand_over(options->events);
    hybrid->may_switch_timer = options->events->count == 1 && !perf->source.sees.context_switches;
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
