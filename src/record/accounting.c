#include "record/accounting.h"

#include <assert.h>
#include <sys/param.h>

#define CPU_BITS 64

static const struct accounting_method *method_for(struct visibility sees)
{
    if (sees.context_switches)
        return &accounting_by_switches;
    return sees.steady_timer ? &accounting_by_polls : &accounting_by_clocks;
}

void accounting_init(struct accounting *accounting, struct tasks *tasks, struct visibility sees,
                     struct cpu_meter meter)
{
    *accounting = (struct accounting){
        .method = method_for(sees),
        .tasks = tasks,
        .sees = sees,
        .meter.source = meter,
        .period_ns = MILLISECOND,
    };
}

void accounting_deinit(struct accounting *accounting)
{
    vector_deinit(&accounting->gaps);
}

void accounting_add_recorded_time(struct accounting *accounting, struct live_thread *thread,
                                  uint64_t length_ns)
{
    thread->account.cpu_ns += length_ns;
    thread->process->account.cpu_ns += length_ns;
    accounting->measured_ns += length_ns;
}

void accounting_add_paused_time(struct accounting *accounting, struct live_thread *thread,
                                uint64_t length_ns)
{
    accounting_add_recorded_time(accounting, thread, length_ns);
    thread->account.covered_ns += length_ns;
    accounting->charged_ns += length_ns;
    accounting->paused_ns += length_ns;
}

uint64_t accounting_count_until(struct live_thread *thread, uint64_t time_ns)
{
    struct thread_account *account = &thread->account;
    uint64_t until_ns = thread->end_ns ? MIN(time_ns, thread->end_ns) : time_ns;
    uint64_t passed_ns = saturating_sub(until_ns, MAX(account->counted_until_ns, thread->start_ns));

    account->counted_until_ns = MAX(account->counted_until_ns, until_ns);
    return passed_ns;
}

void accounting_add_cpu_time(struct accounting *accounting, struct live_thread *thread,
                             uint64_t length_ns)
{
    if (thread->process->is_paused)
        accounting_add_paused_time(accounting, thread, length_ns);
    else
        accounting_add_recorded_time(accounting, thread, length_ns);
}

void accounting_note_cpu(struct live_thread *thread, uint32_t cpu)
{
    thread->account.cpus |= (uint64_t)1 << cpu % CPU_BITS;
}

uint64_t accounting_unfinished_periods_ns(const struct accounting *accounting,
                                          const struct live_thread *thread)
{
    return accounting->period_ns * MAX(__builtin_popcountll(thread->account.cpus), 1);
}

uint64_t accounting_partial_periods_of_cpus_ns(const struct accounting *accounting,
                                               const struct live_thread *thread)
{
    uint64_t most_ns = accounting_unfinished_periods_ns(accounting, thread);

    if (!thread->end_ns)
        return most_ns;
    return thread->account.cpu_ns % accounting->period_ns + (most_ns - accounting->period_ns) / 2;
}

uint64_t thread_runnable_ns(const struct live_thread *thread)
{
    return MAX(thread->account.preempted_ns, thread->account.runnable_ns);
}

uint64_t thread_blocked_ns(const struct live_thread *thread)
{
    return saturating_sub(thread->account.off_cpu_ns, thread_runnable_ns(thread));
}

/* Moves the thread's gap to the list, but for what its next samples may yet cover. */
static void set_gap_aside(struct accounting *accounting, struct live_thread *thread,
                          uint64_t least_ns)
{
    uint64_t partial_ns = accounting->method->partial_periods_ns(accounting, thread);
    struct gap gap = {.thread_row = thread->row,
                      .time_ns = MAX(thread->account.last_ran_ns, thread->row_start_ns),
                      .length_ns = thread_gap_ns(thread)};

    if (thread->end_ns)
        gap.partial_periods_ns = MIN(partial_ns, gap.length_ns);
    else
        gap.length_ns = saturating_sub(gap.length_ns, partial_ns);
    if (gap.length_ns < least_ns)
        return;
    thread->account.covered_ns += gap.length_ns;
    assert(thread->account.covered_ns <= thread->account.cpu_ns);
    tasks_use_row(thread);
    vector_push(&accounting->gaps, gap);
}

static void take_runnable_time(struct live_thread *thread, uint64_t reading_ns)
{
    struct thread_account *account = &thread->account;

    /* In a process that was there before the recording, the first reading is only a baseline. */
    if (account->has_reading || thread->process->start_ns)
        account->runnable_ns += saturating_sub(reading_ns, account->last_reading.runnable_ns);
    account->last_reading.runnable_ns = MAX(account->last_reading.runnable_ns, reading_ns);
    account->has_reading = true;
}

void accounting_take(struct accounting *accounting, struct live_thread *thread,
                     const struct record *record)
{
    if (record->kind == RECORD_THREAD_TIMES)
        take_runnable_time(thread, record->times.runnable_ns);
    accounting->method->take(accounting, thread, record);
    bool has_new_time = record->kind == RECORD_SWITCH_OUT ||
                        (record->kind == RECORD_THREAD_TIMES && accounting->sees.steady_timer);
    if (has_new_time && thread_gap_ns(thread) >= LONGEST_UNDATED_GAP)
        set_gap_aside(accounting, thread, LONGEST_UNDATED_GAP);
}

void accounting_lose(struct accounting *accounting, uint64_t sample_count)
{
    uint64_t most_ns = sample_count * MAX(accounting->period_ns, accounting->sees.tick_ns);

    accounting->recently_lost_ns += most_ns;
    accounting->ever_lost_ns += most_ns;
}

uint64_t accounting_weigh(struct accounting *accounting, struct live_thread *thread,
                          const struct record *record)
{
    uint64_t weight_ns = accounting->method->weigh(accounting, thread, record);

    accounting->charged_ns += weight_ns;
    if (record->sample->in_kernel)
        accounting->in_kernel_ns += weight_ns;
    if (thread_gap_ns(thread) >= LONGEST_UNDATED_GAP)
        set_gap_aside(accounting, thread, LONGEST_UNDATED_GAP);
    return weight_ns;
}

void accounting_close_row(struct accounting *accounting, struct live_thread *thread,
                          uint64_t time_ns)
{
    accounting->method->advance(accounting, thread, time_ns);
    if (accounting->method->close_row)
        accounting->method->close_row(accounting, thread);
    if (!thread->end_ns || !accounting->method->corrects_ended_threads)
        set_gap_aside(accounting, thread, 1);
}

static void charge_part(struct accounting *accounting, struct gap part, uint64_t length_ns,
                        enum marker marker)
{
    /* The profile holds whole microseconds. */
    part.length_ns = rounded_microseconds(length_ns) * MICROSECOND;
    if (!part.length_ns || !accounting->charge)
        return;
    accounting->charge(accounting->context, &part, marker);
    accounting->charged_ns += part.length_ns;
    if (marker == MARKER_LOST)
        accounting->ever_lost_ns = saturating_sub(accounting->ever_lost_ns, length_ns);
    if (marker == MARKER_KERNEL)
        accounting->in_kernel_ns += part.length_ns;
}

static void charge_gap(struct accounting *accounting, const struct gap *gap, double share_due,
                       double share_lost)
{
    uint64_t due_ns = MIN((uint64_t)((double)gap->length_ns * share_due), gap->length_ns);
    uint64_t lost_ns = MIN((uint64_t)((double)due_ns * share_lost), due_ns);
    uint64_t unsampled_ns = due_ns - lost_ns;
    bool whole_periods_were_in_kernel = accounting->method->misses_no_period &&
                                        !accounting->sees.kernel && !accounting->was_throttled;

    if (whole_periods_were_in_kernel)
        unsampled_ns = MIN(unsampled_ns, gap->partial_periods_ns);
    assert(lost_ns + unsampled_ns <= due_ns);
    charge_part(accounting, *gap, lost_ns, MARKER_LOST);
    charge_part(accounting, *gap, unsampled_ns, MARKER_UNSAMPLED);
    charge_part(accounting, *gap, due_ns - lost_ns - unsampled_ns, MARKER_KERNEL);
}

/* `reserved_ns` is what the threads' next samples may yet cover. */
static void charge_gaps(struct accounting *accounting, uint64_t reserved_ns)
{
    uint64_t shortfall_ns =
        saturating_sub(accounting->measured_ns, accounting->charged_ns + reserved_ns);
    uint64_t gaps_ns = 0;

    vector_each (gap, &accounting->gaps)
        gaps_ns += gap->length_ns;
    uint64_t due_ns = MIN(shortfall_ns, gaps_ns);
    if (due_ns) {
        double share_due = (double)due_ns / (double)gaps_ns;
        double share_lost = MIN((double)accounting->recently_lost_ns / (double)due_ns, 1);
        vector_each (gap, &accounting->gaps)
            charge_gap(accounting, gap, share_due, share_lost);
        /* Each of a gap's three parts is rounded, and the shares are not exact either. */
        assert((double)accounting->charged_ns <= (double)accounting->measured_ns * (1 + 1e-9) +
                                                     2.0 * MICROSECOND * accounting->gaps.count);
    }
    accounting->gaps.count = 0;
    /* Switch records are lost along with samples, and are counted with them. */
    accounting->recently_lost_ns = saturating_sub(accounting->recently_lost_ns, due_ns) / 2;
    accounting->was_throttled = false;
}

static void bring_up_to_date(struct accounting *accounting, uint64_t time_ns)
{
    accounting->settled_ns = time_ns;
    vector_each (thread, &accounting->tasks->threads)
        accounting->method->advance(accounting, *thread, time_ns);
    if (accounting->method->correct)
        accounting->method->correct(accounting);
}

static void settle_gaps(struct accounting *accounting)
{
    uint64_t reserved_ns = 0;

    vector_each (item, &accounting->tasks->threads) {
        struct live_thread *thread = *item;
        set_gap_aside(accounting, thread, 1);
        reserved_ns += thread_gap_ns(thread);
        if (thread->end_ns) {
            accounting->blocked_ns += thread_blocked_ns(thread);
            accounting->runnable_ns += thread_runnable_ns(thread);
            accounting->busiest_ns = MAX(accounting->busiest_ns, thread->account.cpu_ns);
        }
    }
    charge_gaps(accounting, reserved_ns);
    if (accounting->end_settlement)
        accounting->end_settlement(accounting->context);
    assert(accounting->paused_ns + accounting->in_kernel_ns <= accounting->charged_ns);
}

void accounting_settle(struct accounting *accounting, uint64_t time_ns)
{
    bring_up_to_date(accounting, time_ns);
    settle_gaps(accounting);
}

/* What no thread accounts for is mostly the exits of tasks, which go on during a pause too. */
static void leave_out_paused_share(struct accounting *accounting, uint64_t total_ns)
{
    if (!accounting->paused_ns)
        return;
    double share = (double)accounting->paused_ns / (double)accounting->charged_ns;
    uint64_t part_ns = (uint64_t)(share * (double)saturating_sub(total_ns, accounting->charged_ns));

    accounting->paused_ns += part_ns;
    accounting->charged_ns += part_ns;
}

void accounting_finish(struct accounting *accounting, uint64_t total_ns, uint64_t time_ns)
{
    /* The gaps of threads whose exits were lost come only now. */
    accounting->recently_lost_ns = accounting->ever_lost_ns;
    bring_up_to_date(accounting, time_ns);
    /* The kernel's total is the last word, in either direction. */
    if (total_ns)
        accounting->measured_ns = total_ns;
    settle_gaps(accounting);
    leave_out_paused_share(accounting, total_ns);

    uint64_t rest_ns = saturating_sub(total_ns, accounting->charged_ns);
    uint64_t lost_ns = MIN(rest_ns, accounting->ever_lost_ns);
    struct gap rest = {.thread_row = tasks_row_for_whole_run(accounting->tasks),
                       .time_ns = time_ns};
    charge_part(accounting, rest, lost_ns, MARKER_LOST);
    charge_part(accounting, rest, rest_ns - lost_ns, MARKER_UNSAMPLED);
    assert(!accounting->charge || accounting->charged_ns + MICROSECOND >= total_ns);
}
