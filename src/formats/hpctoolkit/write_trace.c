/* trace.db: the contexts that each thread went through, by the samples of the chosen metric. An
 * event holds until the next. Samples of a time are stretches, with idleness between those that lie
 * apart; any other metric's are instants, as in hpcrun's own traces. */
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/output.h"

#include <sys/param.h>

struct trace {
    VECTOR(struct db_event) events;
    uint64_t origin_ns; /* the selection's time 0 */
};

static bool has_times(const struct selection *selection)
{
    if (metric_is_timeless(selection->profile, selection->metric))
        return false;
    vector_each (sample, &selection->profile->samples) {
        if (sample->metric == selection->metric && sample->time_us)
            return true;
    }
    return false;
}

static uint64_t find_origin_ns(const struct profile *profile)
{
    uint64_t earliest_us = UINT64_MAX;

    vector_each (run, &profile->runs)
        earliest_us = MIN(earliest_us, run->started_us);
    return earliest_us * NS_A_US;
}

/* Readers need times that rise, so an event that would come too early comes 1 ns after the last. */
static void add_event(struct trace *trace, uint64_t time_us, uint32_t context)
{
    uint64_t time_ns = trace->origin_ns + time_us * NS_A_US;

    if (trace->events.count)
        time_ns = MAX(time_ns, vector_last(&trace->events)->time_ns + 1);
    vector_push(&trace->events, {.time_ns = time_ns, .context = context});
}

/* A timer's samples never meet exactly, so only a gap of half a sample counts. */
static bool is_idle_between(struct span before, struct span after)
{
    uint64_t shorter_us = MIN(before.end_us - before.begin_us, after.end_us - after.begin_us);

    return after.begin_us > before.end_us + shorter_us / 2;
}

static void trace_thread(struct trace *trace, const struct draft *draft,
                         const struct draft_thread *thread)
{
    const struct selection *selection = draft->selection;
    bool is_time = metric_is_time(selection->profile, selection->metric);
    struct span last = {0};

    trace->events.count = 0;
    vector_each (placed, &thread->samples) {
        struct span span = {.begin_us = placed->begin_us, .end_us = placed->end_us};
        if (placed->metric != selection->metric || !thread->thread)
            continue;
        if ((is_time || !trace->events.count) && is_idle_between(last, span))
            add_event(trace, last.end_us, 0);
        /* Time that is charged late, such as the kernel's, overlaps the samples before it. */
        add_event(trace, MAX(span.begin_us, last.end_us), placed->context);
        last = span;
    }
    if (trace->events.count)
        add_event(trace, last.end_us, 0);
}

void write_trace_db(byte_vector *file, const struct draft *draft)
{
    struct trace trace = {.origin_ns = find_origin_ns(draft->selection->profile)};
    uint64_t last_ns = trace.origin_ns;

    if (!has_times(draft->selection))
        return;
    output_begin(file, TRACE_DB);
    uint64_t list_at = output_list(file, ONLY_SECTION, sizeof(struct db_traces),
                                   draft->threads.count, sizeof(struct db_trace));
    for (uint32_t i = 0; i < draft->threads.count; i++) {
        trace_thread(&trace, draft, &draft->threads.items[i]);
        uint64_t begin_at = output_vector(file, &trace.events);
        struct db_trace *record = output_at(file, struct db_trace, list_at, i);
        record->profile = i + 1;
        record->begin_at = begin_at;
        record->end_at = file->count;
        if (trace.events.count)
            last_ns = MAX(last_ns, vector_last(&trace.events)->time_ns);
    }

    struct db_traces *head = output_at(file, struct db_traces, list_at - sizeof *head, 0);
    head->first_ns = trace.origin_ns;
    head->last_ns = last_ns;
    output_end(file, TRACE_DB);
    vector_deinit(&trace.events);
}
