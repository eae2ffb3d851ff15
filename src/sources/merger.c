#include "sources/merger.h"

#include "base/clock.h"

#include <sys/param.h>

void merger_deinit(struct merger *merger)
{
    vector_deinit(&merger->sources);
}

void merger_add(struct merger *merger, struct source *source)
{
    vector_push(&merger->sources, {.source = source, .next_record_ns = NO_RECORD});
}

struct visibility merger_visibility(const struct merger *merger)
{
    struct visibility all = {0};

    vector_each (merged, &merger->sources) {
        const struct visibility *sees = &merged->source->sees;
        all.kernel |= sees->kernel;
        all.context_switches |= sees->context_switches;
        all.steady_timer |= sees->steady_timer;
        all.waits |= sees->waits;
        all.tick_ns = MAX(all.tick_ns, sees->tick_ns);
    }
    return all;
}

static void pass_on(void *context, const struct record *record)
{
    struct merger *merger = context;
    struct record redated;

    /* A writer can be held up between reading the clock and publishing its record, which then
     * misses its round. */
    if (record->time_ns < merger->delivered_ns) {
        redated = *record;
        redated.time_ns = merger->delivered_ns;
        record = &redated;
    }
    merger->delivered_ns = record->time_ns;
    vector_each (merged, &merger->sources) {
        if (merged->source->observe && merged->source != merger->current)
            merged->source->observe(merged->source, record);
    }
    deliver(&merger->sink, record);
}

/* The source with the oldest record, or NULL if none has any. Lowers `*until_ns` to the time up to
 * which that source has no rival. */
static struct merged_source *find_oldest(const struct merger *merger, uint64_t *until_ns)
{
    struct merged_source *oldest = NULL;

    vector_each (merged, &merger->sources) {
        if (merged->next_record_ns < (oldest ? oldest->next_record_ns : NO_RECORD))
            oldest = merged;
    }
    vector_each (merged, &merger->sources) {
        bool wins_ties = oldest && merged < oldest;
        if (merged != oldest)
            *until_ns = MIN(*until_ns, merged->next_record_ns - wins_ties);
    }
    return oldest;
}

void merger_run_round(struct merger *merger, uint64_t round_ns)
{
    const struct sink sink = {.deliver = pass_on, .context = merger};

    vector_each (merged, &merger->sources) {
        if (!merged->is_finished)
            merged->next_record_ns = merged->source->gather(merged->source, round_ns);
    }
    for (;;) {
        uint64_t until_ns = round_ns;
        struct merged_source *oldest = find_oldest(merger, &until_ns);
        if (!oldest)
            break;
        merger->current = oldest->source;
        oldest->next_record_ns = oldest->source->drain(oldest->source, until_ns, &sink);
    }
    vector_each (merged, &merger->sources) {
        merger->current = merged->source;
        if (!merged->is_finished)
            merged->source->end_round(merged->source, round_ns, &sink);
        merged->is_finished = merged->source->is_stopped;
    }
}

uint64_t merger_next_round_ns(const struct merger *merger)
{
    uint64_t earliest_ns = UINT64_MAX;

    vector_each (merged, &merger->sources)
        earliest_ns = MIN(earliest_ns, merged->source->next_round_ns);
    return earliest_ns;
}

void merger_find_mappings(struct merger *merger, uint32_t pid, uint32_t tid)
{
    vector_each (merged, &merger->sources) {
        if (merged->source->find_mappings)
            merged->source->find_mappings(merged->source, pid, tid, &merger->sink);
    }
}

void merger_finish(struct merger *merger)
{
    vector_each (merged, &merger->sources) {
        if (merged->source->stop)
            merged->source->stop(merged->source);
        merged->source->is_stopped = true;
        merger_run_round(merger, now());
    }
}
