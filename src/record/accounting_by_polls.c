/* The accounting for a stream with no context switches, whose samples come from a timer on each CPU
 * that runs while the thread does. Polls of /proc say how long each thread has run.
 *
 * Nothing can be read of a thread that has ended, so its last moments come from the meter, which
 * counts the CPU time of all threads together. What the meter has beyond the readings and samples
 * is divided among the threads that had room for it, and only the ended ones keep their parts. */
#include "record/accounting.h"

#include "base/clock.h"

#include <sys/param.h>

/* The kernel brings a running thread's total up to date only at its ticks. */
#define LONGEST_TICK (10 * MILLISECOND)
/* Even a thread that was asleep at its last polls has had to wake and exit. */
#define LEAST_TAIL (200 * MICROSECOND)
/* Less time than this before a new name or program is not worth a row of its own. */
#define LEAST_FOR_A_ROW (4 * MILLISECOND)
/* Reading the meter takes a step for each thread and CPU. */
#define LONGEST_UNMETERED (2 * SECOND)

static double share_of(uint64_t part_ns, uint64_t whole_ns)
{
    return part_ns < whole_ns ? (double)part_ns / (double)whole_ns : 1;
}

/* The part of the thread's life that is known neither as CPU time nor as time off the CPU. */
static uint64_t room_ns(const struct live_thread *thread)
{
    const struct thread_account *account = &thread->account;

    return saturating_sub(account->counted_until_ns,
                          thread->start_ns + account->cpu_ns + account->off_cpu_ns);
}

static void advance(struct accounting *accounting, struct live_thread *thread, uint64_t time_ns)
{
    (void)accounting;
    thread->account.polled.unread_ns += accounting_count_until(thread, time_ns);
}

/* How much of a time with no sample the thread ran for, if it went on as between its last polls. */
static uint64_t as_before_ns(const struct live_thread *thread, uint64_t length_ns)
{
    return (uint64_t)((double)length_ns * (1 - thread->account.polled.share_off_cpu));
}

/* The next reading will cover this stretch too, so its time, row and pause are remembered. */
static void close_stretch(const struct accounting *accounting, struct live_thread *thread)
{
    struct polled_account *polled = &thread->account.polled;

    if (!polled->unread_ns || !accounting->meter.source.read)
        return;
    vector_push(&polled->closed, {.thread_row = thread->row,
                                  .end_ns = thread->account.counted_until_ns,
                                  .unread_ns = polled->unread_ns,
                                  .was_paused = thread->process->is_paused});
    polled->unread_ns = 0;
}

static void close_row(struct accounting *accounting, struct live_thread *thread)
{
    if (thread->end_ns)
        return;
    if (as_before_ns(thread, room_ns(thread)) > LEAST_FOR_A_ROW)
        tasks_use_row(thread);
    close_stretch(accounting, thread);
}

static void add_to_closed_stretch(struct accounting *accounting, struct live_thread *thread,
                                  const struct closed_stretch *stretch, uint64_t length_ns)
{
    struct gap gap = {
        .thread_row = stretch->thread_row, .time_ns = stretch->end_ns, .length_ns = length_ns};

    if (stretch->was_paused) {
        accounting_add_paused_time(accounting, thread, length_ns);
        return;
    }
    accounting_add_recorded_time(accounting, thread, length_ns);
    if (stretch->thread_row == thread->row) {
        /* The row's next samples may yet cover a little of it. */
        gap.length_ns = saturating_sub(thread_gap_ns(thread),
                                       accounting_unfinished_periods_ns(accounting, thread));
        if (gap.length_ns < LONGEST_UNDATED_GAP / 2)
            return;
        tasks_use_row(thread);
    } else {
        gap.partial_periods_ns = MIN(length_ns, accounting->period_ns / 2);
    }
    thread->account.covered_ns += gap.length_ns;
    vector_push(&accounting->gaps, gap);
}

/* Enters CPU time since the last reading that no sample has shown. The thread is taken to have gone
 * on as before in the stretches that have closed. */
static void add_unsampled_time(struct accounting *accounting, struct live_thread *thread,
                               uint64_t length_ns)
{
    struct polled_account *polled = &thread->account.polled;
    uint64_t closed_ns = 0;

    if (length_ns)
        thread->account.last_ran_ns = thread->account.counted_until_ns;
    vector_each (stretch, &polled->closed)
        closed_ns += stretch->unread_ns;
    uint64_t earlier_ns =
        MAX(as_before_ns(thread, closed_ns), saturating_sub(length_ns, polled->unread_ns));
    double share = share_of(MIN(earlier_ns, length_ns), closed_ns);

    vector_each (stretch, &polled->closed) {
        uint64_t part_ns = MIN((uint64_t)((double)stretch->unread_ns * share), length_ns);
        add_to_closed_stretch(accounting, thread, stretch, part_ns);
        length_ns -= part_ns;
    }
    accounting_add_cpu_time(accounting, thread, length_ns);
    polled->closed.count = 0;
    polled->unread_ns = 0;
}

/* Gives how much of the reading is news. */
static uint64_t read_cpu_clock(struct thread_account *account, uint64_t reading_ns,
                               bool may_be_behind)
{
    struct thread_clocks *last = &account->last_reading;
    uint64_t growth_ns = saturating_sub(reading_ns, last->cpu_ns);
    /* Of a thread that was there before the recording, the first reading is only a baseline. */
    uint64_t news_ns = account->polled.has_baseline ? saturating_sub(growth_ns, last->ahead_ns) : 0;

    last->ahead_ns = saturating_sub(last->ahead_ns, growth_ns);
    last->cpu_ns += growth_ns;
    account->polled.has_baseline = true;
    /* Any other lead of the samples is ticks that the thread took from others. */
    account->polled.sampled_ns = may_be_behind ? MIN(last->ahead_ns, LONGEST_TICK) : 0;
    return news_ns;
}

static void take_reading(struct accounting *accounting, struct live_thread *thread,
                         const struct record *record)
{
    struct thread_account *account = &thread->account;
    bool is_running = !record->times.is_exact &&
                      record->time_ns < account->last_ran_ns + 2 * accounting->period_ns;
    uint64_t ran_ns = read_cpu_clock(account, record->times.cpu_ns, is_running);

    advance(accounting, thread, record->time_ns);
    /* With no meter, the timers are the CPUs' own, and no thread's samples follow its clock. */
    if (accounting->meter.source.read)
        add_unsampled_time(accounting, thread, ran_ns);
    uint64_t off_cpu_ns =
        MAX(saturating_sub(room_ns(thread), record->times.is_exact ? 0 : LONGEST_TICK),
            saturating_sub(account->runnable_ns, account->off_cpu_ns));

    account->off_cpu_ns += off_cpu_ns;
    account->activity = record->times.is_exact ? ACTIVITY_BLOCKED : ACTIVITY_UNKNOWN;
    if (ran_ns + off_cpu_ns)
        account->polled.share_off_cpu = (float)off_cpu_ns / (float)(ran_ns + off_cpu_ns);
}

static void take(struct accounting *accounting, struct live_thread *thread,
                 const struct record *record)
{
    if (record->kind == RECORD_THREAD_TIMES)
        take_reading(accounting, thread, record);
    else if (record->kind == RECORD_BIRTH ||
             (record->kind == RECORD_EXEC && thread->process->start_ns))
        thread->account.polled.has_baseline = true;
}

/* Until the next reading, the thread has run for as long as its samples say. */
static uint64_t weigh(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record)
{
    struct thread_account *account = &thread->account;
    struct polled_account *polled = &account->polled;
    uint64_t weight_ns = record->sample->weight;

    advance(accounting, thread, record->time_ns);
    polled->unread_ns = saturating_sub(polled->unread_ns, weight_ns);
    if (polled->unread_ns >= LONGEST_UNDATED_GAP)
        close_stretch(accounting, thread);
    polled->sampled_ns += weight_ns;
    uint64_t news_ns = saturating_sub(polled->sampled_ns, account->last_reading.ahead_ns);
    account->last_reading.ahead_ns += news_ns;
    accounting_add_cpu_time(accounting, thread, news_ns);
    accounting_note_cpu(thread, record->cpu);
    account->last_ran_ns = record->time_ns;
    account->activity = ACTIVITY_UNKNOWN;
    if (thread->process->is_paused)
        return 0;
    account->covered_ns += weight_ns;
    return weight_ns;
}

/* How much of its room the thread has probably used. */
static uint64_t expected_ns(const struct live_thread *thread)
{
    uint64_t least_ns = thread->end_ns ? LEAST_TAIL : 0;

    return MIN(room_ns(thread), MAX(as_before_ns(thread, room_ns(thread)), least_ns));
}

/* What is left of the room is off the CPU, and is called what such time was before. */
static void end_with_tail(struct accounting *accounting, struct live_thread *thread,
                          uint64_t tail_ns)
{
    struct thread_account *account = &thread->account;

    add_unsampled_time(accounting, thread, tail_ns);
    if (account->activity == ACTIVITY_BLOCKED) {
        account->off_cpu_ns += room_ns(thread);
    } else if (account->off_cpu_ns) {
        account->runnable_ns += (uint64_t)((double)room_ns(thread) *
                                           share_of(account->runnable_ns, account->off_cpu_ns));
        account->off_cpu_ns += room_ns(thread);
    }
}

/* The order in which threads' room is filled with time that no poll has read. */
enum tier {
    TIER_LIKELIEST, /* the part of the next that `likeliest_ns` gives */
    TIER_EXPECTED,  /* what a thread has used if it went on as before */
    TIER_AWAKE,     /* the rest of the room of one that was awake at its last poll */
    TIER_WOKEN,     /* and of one that was asleep then, but has since woken to end */
    TIER_COUNT,
};

/* Time that is less than a period needs no time in the kernel to explain it. But once samples have
 * been lost, a live thread may have used much that only its next reading will show. */
static uint64_t likeliest_ns(const struct accounting *accounting, const struct live_thread *thread)
{
    uint64_t period_ns = MAX(accounting->period_ns, 1);

    if (accounting->recently_lost_ns)
        return thread->end_ns ? 0 : expected_ns(thread);
    return MIN(expected_ns(thread), period_ns - 1 - thread->account.cpu_ns % period_ns);
}

static uint64_t room_in_tier_ns(const struct accounting *accounting,
                                const struct live_thread *thread, enum tier tier)
{
    bool was_asleep = thread->account.activity == ACTIVITY_BLOCKED;

    if (tier == TIER_LIKELIEST)
        return likeliest_ns(accounting, thread);
    if (tier == TIER_EXPECTED)
        return expected_ns(thread) - likeliest_ns(accounting, thread);
    bool applies = tier == TIER_AWAKE ? !was_asleep : was_asleep && thread->end_ns;
    return applies ? room_ns(thread) - expected_ns(thread) : 0;
}

/* Gives what no thread has room for. */
static uint64_t divide_unread_time(struct accounting *accounting, uint64_t unread_ns)
{
    double shares[TIER_COUNT];

    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        uint64_t in_tier_ns = 0;
        vector_each (thread, &accounting->tasks->threads)
            in_tier_ns += room_in_tier_ns(accounting, *thread, tier);
        shares[tier] = share_of(unread_ns, in_tier_ns);
        unread_ns = saturating_sub(unread_ns, in_tier_ns);
    }
    vector_each (thread, &accounting->tasks->threads) {
        if (!(*thread)->end_ns)
            continue;
        double tail_ns = 0;
        for (enum tier tier = 0; tier < TIER_COUNT; tier++)
            tail_ns += (double)room_in_tier_ns(accounting, *thread, tier) * shares[tier];
        end_with_tail(accounting, *thread, (uint64_t)tail_ns);
    }
    return unread_ns;
}

static bool any_thread_has_ended(const struct tasks *tasks)
{
    vector_each (thread, &tasks->threads) {
        if ((*thread)->end_ns)
            return true;
    }
    return false;
}

static void read_meter(struct accounting *accounting)
{
    struct meter_account *meter = &accounting->meter;
    uint64_t beyond_ns =
        saturating_sub(meter->source.read(meter->source.context), accounting->measured_ns);

    meter->excess_ns = MIN(meter->excess_ns, beyond_ns);
    uint64_t unexplained_ns = divide_unread_time(accounting, beyond_ns - meter->excess_ns);
    /* The meter also counts what a hypervisor takes. What a thread that seemed asleep has used is
     * read by the next time, so only what stays unexplained twice is written off. */
    uint64_t stayed_ns = MIN(unexplained_ns, meter->unexplained_ns);

    meter->excess_ns += stayed_ns;
    meter->unexplained_ns = unexplained_ns - stayed_ns;
    meter->read_at_ns = accounting->settled_ns;
}

/* With no meter, samples are the only clock, and nothing says whose the lost ones were. */
static void add_lost_time(struct accounting *accounting)
{
    accounting->measured_ns += accounting->recently_lost_ns;
    if (accounting->recently_lost_ns)
        vector_push(&accounting->gaps,
                    {.time_ns = accounting->settled_ns, .length_ns = accounting->recently_lost_ns});
}

static void correct(struct accounting *accounting)
{
    if (!accounting->meter.source.read) {
        divide_unread_time(accounting, 0);
        add_lost_time(accounting);
    } else if (accounting->settled_ns >= accounting->meter.read_at_ns + LONGEST_UNMETERED ||
               any_thread_has_ended(accounting->tasks)) {
        read_meter(accounting);
    }
}

const struct accounting_method accounting_by_polls = {
    .take = take,
    .advance = advance,
    .weigh = weigh,
    .partial_periods_ns = accounting_partial_periods_of_cpus_ns,
    .close_row = close_row,
    .correct = correct,
    .misses_no_period = true,
    .corrects_ended_threads = true,
};
