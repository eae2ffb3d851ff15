#include "record/thinned_collector.h"

#include <sys/param.h>

void collect_thinned_sample(struct collector *collector, struct live_thread *thread,
                            const struct record *record, uint64_t weight)
{
    struct collection *collection = collector->collection;
    struct thinning *thinning = &collection->thinning;

    /* A file can wait. */
    if (collection->tasks->modules->is_live)
        weight = thinning_weigh(thinning, collector_thread_state(collector, thread), record->cpu,
                                record->time_ns, weight);
    if (!weight)
        return;
    uint64_t start_ns = thinning->is_crowded ? now() : 0;
    collect_sample(collector, thread, record, weight);
    if (start_ns)
        thinning_spend(thinning, now() - start_ns);
}

void settle_thinned_samples(struct collector *collector, struct live_thread *thread,
                            uint64_t time_ns, bool closes_row)
{
    struct thinned_thread *thinned = closes_row ? collector_thread_state(collector, thread) : NULL;

    if (!thinned || !thinned->carried_weight)
        return;
    tasks_use_row(thread);
    collect_unsampled(collector, thread->row, MIN(time_ns, thinned->carried_until_ns),
                      thinned->carried_weight, MARKER_UNSAMPLED);
    thinned->carried_weight = 0;
}
