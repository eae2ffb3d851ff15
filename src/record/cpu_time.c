/* The collector for time on a CPU. The accounting says what each sample weighs, and what is left
 * over for the markers. */
#include "record/thinned_collector.h"

#include <sys/param.h>

static void charge_gap(void *context, const struct gap *part, enum marker marker)
{
    collect_unsampled(context, part->thread_row, part->time_ns, part->length_ns / MICROSECOND,
                      marker);
}

static uint32_t init(struct collector *collector, const struct recorded_event *event)
{
    struct accounting *accounting = collector->collection->accounting;
    /* A timer that only the kernel's ticks can fire is no faster than they are. */
    uint64_t period_us = MAX(event->period, rounded_microseconds(accounting->sees.tick_ns));

    accounting->period_ns = MAX(event->period, 1) * MICROSECOND;
    accounting->charge = charge_gap;
    accounting->context = collector;
    return profile_metric(&collector->collection->output->profile, CPU_TIME_METRIC, TIME_UNIT,
                          period_us);
}

static void take_sample(struct collector *collector, struct live_thread *thread,
                        const struct record *record)
{
    uint64_t weight_us =
        rounded_microseconds(accounting_weigh(collector->collection->accounting, thread, record));

    if (weight_us)
        collect_thinned_sample(collector, thread, record, weight_us);
}

const struct collector_type cpu_time_collector = {
    .size = sizeof(struct collector),
    .thread_state_size = sizeof(struct thinned_thread),
    .init = init,
    .take_sample = take_sample,
    .settle = settle_thinned_samples,
};
