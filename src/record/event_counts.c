/* The collector for a hardware or software event. Each sample weighs as many events as it stands
 * for, and what the kernel counted beyond the samples is charged to a marker at the end. */
#include "record/thinned_collector.h"

#define MILLION 1000000

struct event_counts {
    struct collector collector;
    uint64_t charged;
};

static uint32_t init(struct collector *collector, const struct recorded_event *event)
{
    return profile_metric(&collector->collection->output->profile, event->metric, EVENT_UNIT,
                          event->period);
}

static void take_sample(struct collector *collector, struct live_thread *thread,
                        const struct record *record)
{
    uint64_t weight = record->sample->weight;

    if (thread->process->is_paused || !weight)
        return;
    ((struct event_counts *)collector)->charged += weight;
    collect_thinned_sample(collector, thread, record, weight);
}

static void take_total(struct collector *collector, const struct record *record)
{
    const struct collection *collection = collector->collection;
    struct output *output = collection->output;
    uint64_t rest =
        saturating_sub(record->total.count, ((struct event_counts *)collector)->charged);
    const struct tasks *tasks = collection->tasks;

    /* The count goes on during a pause. */
    if (!collection->was_ever_paused)
        collect_unsampled(collector, tasks->threads_seen == 1 ? tasks_row_for_whole_run(tasks) : 0,
                          record->time_ns, rest,
                          output_run(output)->lost ? MARKER_LOST : MARKER_UNSAMPLED);
    profile_edit_metric(&output->profile, collector->metric)->unscheduled =
        (uint32_t)((1 - record->total.share_counted) * MILLION);
}

const struct collector_type event_collector = {
    .size = sizeof(struct event_counts),
    .thread_state_size = sizeof(struct thinned_thread),
    .init = init,
    .take_sample = take_sample,
    .take_total = take_total,
    .settle = settle_thinned_samples,
};
