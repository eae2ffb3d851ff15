/* Charges the time for which a running thread was kept from its CPU. Such a thread cannot be read,
 * but its next CPU sample stands for the stretch of running in which that happened. If that sample
 * never comes, as when it would have fallen in the kernel, no function is known to have waited. */
#include "record/wall/wall_time.h"

#include <sys/param.h>

/* Preemptions with less than this part of a period of running between them are kept as one. */
#define MERGE_DIVISOR 8

static uint64_t cpu_period_ns(const struct wall_time *wall)
{
    const struct accounting *accounting = wall->collector.collection->accounting;

    return MAX(accounting->period_ns, accounting->sees.tick_ns);
}

/* The quarter allows for the timer's clock and ours not quite agreeing. */
static uint64_t reach_of(uint64_t sample_ns)
{
    return sample_ns + sample_ns / 4;
}

void preemptions_enter(const struct wall_time *wall, const struct live_thread *thread,
                       struct thread_waits *waits, uint64_t end_ns, uint64_t length_ns)
{
    uint64_t cpu_ns = thread->account.cpu_ns;

    if (!length_ns)
        return;
    if (!waits->preemptions.count || cpu_ns > vector_last(&waits->preemptions)->thread_cpu_ns +
                                                  cpu_period_ns(wall) / MERGE_DIVISOR)
        vector_push(&waits->preemptions, {.thread_cpu_ns = cpu_ns});
    vector_last(&waits->preemptions)->end_ns = end_ns;
    vector_last(&waits->preemptions)->length_ns += length_ns;
}

/* Charges the oldest ones, each to the sample if it is within that sample's reach. */
static void charge_oldest(struct wall_time *wall, struct live_thread *thread,
                          struct thread_waits *waits, size_t count, const struct charge *sample)
{
    uint64_t reach_ns = reach_of(sample->row.weight * MICROSECOND);

    for (size_t i = 0; i < count; i++) {
        const struct preemption *preemption = &waits->preemptions.items[i];
        uint64_t distance_ns = MAX(sample->thread_cpu_ns, preemption->thread_cpu_ns) -
                               MIN(sample->thread_cpu_ns, preemption->thread_cpu_ns);
        struct interned_stack stack = {.node = distance_ns <= reach_ns ? sample->row.stack : 0};
        wall_time_charge(wall, thread, stack, MARKER_OFF_CPU_RUNNABLE, preemption->end_ns,
                         preemption->length_ns);
    }
    if (count)
        vector_splice(&waits->preemptions, 0, count, NULL, 0);
}

void preemptions_match(struct wall_time *wall, struct live_thread *thread,
                       struct thread_waits *waits, const struct charge *cpu_sample)
{
    size_t count = 0;

    while (count < waits->preemptions.count &&
           waits->preemptions.items[count].thread_cpu_ns <= cpu_sample->thread_cpu_ns)
        count++;
    charge_oldest(wall, thread, waits, count, cpu_sample);
    waits->last_cpu_sample = *cpu_sample;
}

void preemptions_settle(struct wall_time *wall, struct live_thread *thread,
                        struct thread_waits *waits, bool closes_row)
{
    size_t count = 0;

    if (closes_row) {
        /* There is no next sample, and the last is as near. */
        charge_oldest(wall, thread, waits, waits->preemptions.count, &waits->last_cpu_sample);
        waits->last_cpu_sample = (struct charge){0};
        return;
    }
    /* A sample may be held for its outer frames, or come late from a long system call. */
    while (count < waits->preemptions.count && waits->preemptions.items[count].is_overdue)
        count++;
    charge_oldest(wall, thread, waits, count, &(struct charge){0});
    vector_each (preemption, &waits->preemptions)
        preemption->is_overdue =
            thread->account.cpu_ns > preemption->thread_cpu_ns + reach_of(cpu_period_ns(wall));
}
