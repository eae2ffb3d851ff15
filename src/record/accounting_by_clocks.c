/* The accounting for a stream with no context switches. Readings of each thread's CPU clock say how
 * long it ran, and its samples come from a timer on that clock, which the kernel checks only at its
 * ticks. */
#include "record/accounting.h"

#include <sys/param.h>

/* A thread that runs in bursts can miss this many ticks by chance. */
#define TICKS_MISSED_BY_CHANCE 5

static void read_cpu_clock(struct accounting *accounting, struct live_thread *thread,
                           uint64_t reading_ns, uint64_t time_ns)
{
    struct thread_account *account = &thread->account;

    if (reading_ns <= account->last_reading.cpu_ns)
        return;
    accounting_add_cpu_time(accounting, thread, reading_ns - account->last_reading.cpu_ns);
    account->last_reading.cpu_ns = reading_ns;
    account->last_ran_ns = time_ns;
}

/* For a time at which the thread's CPU time is known exactly. */
static void count_off_cpu(struct live_thread *thread, uint64_t time_ns)
{
    struct thread_account *account = &thread->account;

    account->off_cpu_ns =
        MAX(account->off_cpu_ns, saturating_sub(time_ns, thread->start_ns + account->cpu_ns));
}

static void take(struct accounting *accounting, struct live_thread *thread,
                 const struct record *record)
{
    if (record->kind != RECORD_THREAD_TIMES)
        return;
    read_cpu_clock(accounting, thread, record->times.cpu_ns, record->time_ns);
    if (record->times.is_exact)
        count_off_cpu(thread, record->time_ns);
}

static void advance(struct accounting *accounting, struct live_thread *thread, uint64_t time_ns)
{
    (void)accounting;
    if (thread->end_ns && thread->end_ns <= time_ns)
        count_off_cpu(thread, thread->end_ns);
}

/* Takes up to so much from the gaps of threads that have ended since the last settlement. */
static uint64_t take_from_missed_threads(struct accounting *accounting, uint64_t wanted_ns)
{
    uint64_t taken_ns = 0;

    while (taken_ns < wanted_ns && accounting->gaps.count &&
           vector_last(&accounting->gaps)->partial_periods_ns) {
        struct gap *gap = vector_last(&accounting->gaps);
        uint64_t part_ns = MIN(gap->partial_periods_ns, wanted_ns - taken_ns);
        taken_ns += part_ns;
        gap->partial_periods_ns -= part_ns;
        gap->length_ns -= part_ns;
        if (!gap->length_ns)
            accounting->gaps.count--;
    }
    return taken_ns;
}

/* A thread shorter than a tick is hit only by chance, so a first sample counts as a whole tick, as
 * far as threads that were missed have left time to cover that. */
static uint64_t weigh(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record)
{
    const struct sample_record *sample = record->sample;
    /* In a file that another tool recorded, the samples are the only clock. */
    uint64_t reading_ns = sample->thread_cpu_ns
                              ? sample->thread_cpu_ns
                              : thread->account.last_reading.cpu_ns + sample->weight;

    read_cpu_clock(accounting, thread, reading_ns, record->time_ns);
    if (thread->process->is_paused)
        return 0;
    uint64_t weight_ns = MIN(sample->weight, thread_gap_ns(thread));
    thread->account.covered_ns += weight_ns;
    if (sample->is_first)
        weight_ns += take_from_missed_threads(accounting,
                                              saturating_sub(accounting->sees.tick_ns, weight_ns));
    return weight_ns;
}

static uint64_t partial_periods_ns(const struct accounting *accounting,
                                   const struct live_thread *thread)
{
    (void)thread;
    return accounting->period_ns + TICKS_MISSED_BY_CHANCE * accounting->sees.tick_ns;
}

const struct accounting_method accounting_by_clocks = {
    .take = take,
    .advance = advance,
    .weigh = weigh,
    .partial_periods_ns = partial_periods_ns,
};
