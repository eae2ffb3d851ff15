/* The collector for time on a CPU. The accounting says what each sample weighs, and what is left
 * over for the markers. */
#include "record/system_time.h"
#include "record/thinned_collector.h"

#include <sys/param.h>

struct cpu_time {
    struct collector collector;
    struct system_time system_time;
};

static struct system_time *system_time_of(struct collector *collector)
{
    return &((struct cpu_time *)collector)->system_time;
}

static void end_settlement(void *context)
{
    system_time_settle(system_time_of(context));
}

static void charge_gap(void *context, const struct gap *part, enum marker marker)
{
    struct collector *collector = context;
    /* Where perf sees the kernel, system time is a gap only in threads that the library samples. */
    enum marker for_system_time =
        collector->collection->accounting->sees.kernel ? MARKER_UNSAMPLED : MARKER_KERNEL;

    if (marker == for_system_time && system_time_take_gap(system_time_of(collector), part))
        return;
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
    accounting->end_settlement = end_settlement;
    accounting->context = collector;
    system_time_of(collector)->collector = collector;
    return profile_metric(&collector->collection->output->profile, CPU_TIME_METRIC, TIME_UNIT,
                          period_us);
}

static void take_sample(struct collector *collector, struct live_thread *thread,
                        const struct record *record)
{
    if (record->kind == RECORD_SYSTEM_TICK) {
        system_time_take_tick(system_time_of(collector), thread, record);
        return;
    }
    uint64_t weight_us =
        rounded_microseconds(accounting_weigh(collector->collection->accounting, thread, record));

    if (weight_us)
        collect_thinned_sample(collector, thread, record, weight_us);
}

static void settle(struct collector *collector, struct live_thread *thread, uint64_t time_ns,
                   bool closes_row)
{
    settle_thinned_samples(collector, thread, time_ns, closes_row);
    if (closes_row)
        system_time_close_row(system_time_of(collector), thread->row);
}

static void deinit(struct collector *collector)
{
    system_time_deinit(system_time_of(collector));
}

const struct collector_type cpu_time_collector = {
    .size = sizeof(struct cpu_time),
    .thread_state_size = sizeof(struct thinned_thread),
    .init = init,
    .deinit = deinit,
    .take_sample = take_sample,
    .settle = settle,
};
