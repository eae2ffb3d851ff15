#include "record/accounting.h"

#include "target/procfs.h"

#include <sys/param.h>

/* A thread that runs in bursts can miss this many ticks by chance. */
#define TICKS_MISSED_BY_CHANCE 5

static void add_ran(struct accounting *accounting, struct live_thread *thread, uint64_t time)
{
    thread->account.ran += time;
    thread->process->account.ran += time;
    accounting->measured += (int64_t)time;
    if (thread->process->is_paused) {
        thread->account.placed += time;
        accounting->placed += time;
        accounting->paused += time;
    }
}

void accounting_advance(struct accounting *accounting, struct live_thread *thread, uint64_t time)
{
    struct thread_account *account = &thread->account;
    uint64_t passed = excess(time, MAX(account->since, thread->start));

    if (!accounting->sees_switches || thread->end)
        return;
    if (account->activity == ACTIVITY_RUNNING)
        add_ran(accounting, thread, passed);
    else
        account->off_cpu += passed;
    if (account->activity == ACTIVITY_RUNNABLE)
        account->preempted += passed;
    account->since = MAX(account->since, time);
}

void accounting_switch(struct accounting *accounting, struct live_thread *thread,
                       enum activity activity, const struct record *record)
{
    /* A thread that was there before the recording shows by leaving its CPU that it was on one. */
    if (thread->account.activity == ACTIVITY_UNKNOWN && record->kind == RECORD_SWITCH_OUT)
        thread->account.activity = ACTIVITY_RUNNING;
    accounting_advance(accounting, thread, record->time);
    thread->account.activity = activity;
    if (activity == ACTIVITY_BLOCKED)
        thread->account.blocked_since = record->time;
    if (activity == ACTIVITY_RUNNING)
        thread->account.cpus |= (uint64_t)1 << record->cpu % 64;
}

void accounting_times(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record)
{
    struct thread_account *account = &thread->account;

    if (!account->has_times && !thread->process->start)
        account->runnable_before = record->times.runnable;
    account->has_times = true;
    account->runnable =
        MAX(account->runnable, excess(record->times.runnable, account->runnable_before));
    if (accounting->sees_switches || thread->end)
        return;
    add_ran(accounting, thread, excess(record->times.cpu, account->ran));
    if (record->times.is_exact)
        account->off_cpu =
            MAX(account->off_cpu, excess(record->time - thread->start, account->ran));
}

uint64_t thread_runnable_time(const struct live_thread *thread)
{
    return MAX(thread->account.preempted, thread->account.runnable);
}

uint64_t thread_blocked_time(const struct live_thread *thread)
{
    return excess(thread->account.off_cpu, thread_runnable_time(thread));
}

static uint64_t gap_of(const struct live_thread *thread)
{
    return excess(thread->account.ran, thread->account.placed);
}

void accounting_end_thread(struct accounting *accounting, struct live_thread *thread)
{
    struct thread_account *account = &thread->account;

    if (!accounting->sees_switches)
        account->off_cpu = MAX(account->off_cpu, excess(thread->end - thread->start, account->ran));
    accounting->left_by_ended += gap_of(thread);
    accounting->busiest = MAX(accounting->busiest, account->ran);
}

void accounting_lose(struct accounting *accounting, uint64_t records)
{
    uint64_t most = records * MAX(accounting->period, accounting->tick);

    accounting->lost += most;
    accounting->ever_lost += most;
}

/* A timer on the thread's own clock. A thread shorter than a tick is hit only by chance, so a first
 * sample counts as a whole tick, as far as threads that were missed have left time to cover that.
 */
static uint64_t weigh_by_thread_clock(struct accounting *accounting, struct live_thread *thread,
                                      const struct sample_record *sample)
{
    add_ran(accounting, thread, excess(sample->thread_cpu_time, thread->account.ran));
    uint64_t weight = MIN(sample->weight, gap_of(thread));
    uint64_t borrowed =
        sample->is_first ? MIN(excess(accounting->tick, weight), accounting->left_by_ended) : 0;

    accounting->left_by_ended -= borrowed;
    thread->account.placed += weight;
    accounting->placed += weight + borrowed;
    return (weight + borrowed + MICROSECOND / 2) / MICROSECOND;
}

uint64_t accounting_sample(struct accounting *accounting, struct live_thread *thread,
                           const struct record *record)
{
    const struct sample_record *sample = record->sample;
    struct thread_account *account = &thread->account;

    accounting->in_kernel += sample->in_kernel ? sample->weight : 0;
    if (sample->thread_cpu_time)
        return weigh_by_thread_clock(accounting, thread, sample);
    if (account->activity != ACTIVITY_RUNNING && !thread->end) {
        struct record start = {.time = excess(record->time, sample->weight), .cpu = record->cpu};
        accounting_switch(accounting, thread, ACTIVITY_RUNNING, &start);
    }
    if (thread->process->is_paused)
        return 0;
    account->placed += sample->weight;
    accounting->placed += sample->weight;
    return (sample->weight + MICROSECOND / 2) / MICROSECOND;
}

/* Switch records count time that a hypervisor took, and may be lost. A process's clock does
 * neither. */
static void read_process_clocks(struct accounting *accounting)
{
    vector_each (item, &accounting->tasks->processes) {
        struct live_process *process = *item;
        struct process_account *account = &process->account;
        if (!process->start || !process->running_count || account->ran == account->ran_at_reading)
            continue;
        uint64_t clock = process_cpu_time((pid_t)process->pid);
        if (!clock)
            continue;
        struct live_thread *leader = tasks_find(accounting->tasks, process->pid);
        if (leader && accounting->lost)
            add_ran(accounting, leader, MIN(excess(clock, account->ran), accounting->lost));
        int64_t correction = MIN((int64_t)(clock - account->ran), 0);
        accounting->measured += correction - account->correction;
        account->correction = correction;
        account->ran_at_reading = account->ran;
    }
}

/* The part of a gap that is merely on its way to the thread's next sample on each CPU. */
static uint64_t expected_gap(const struct accounting *accounting, const struct live_thread *thread)
{
    uint64_t cpus = MAX(__builtin_popcountll(thread->account.cpus), 1);

    if (!accounting->sees_switches)
        return thread->end ? 0 : accounting->period + TICKS_MISSED_BY_CHANCE * accounting->tick;
    if (!thread->end)
        return accounting->period * cpus;
    return thread->account.ran % accounting->period + (cpus - 1) * accounting->period / 2;
}

static uint64_t claim_of(const struct accounting *accounting, const struct live_thread *thread)
{
    return thread->end ? gap_of(thread) : excess(gap_of(thread), expected_gap(accounting, thread));
}

static void place(struct accounting *accounting, uint32_t thread_row, uint64_t amount,
                  enum marker marker, uint64_t time)
{
    uint64_t microseconds = (amount + MICROSECOND / 2) / MICROSECOND;

    output_accounted(accounting->output, time, thread_row, accounting->output->cpu_metric,
                     microseconds, marker);
    accounting->placed += microseconds * MICROSECOND;
    accounting->ever_lost = excess(accounting->ever_lost, marker == MARKER_LOST ? amount : 0);
    accounting->in_kernel += marker == MARKER_KERNEL ? amount : 0;
}

static void place_claim(struct accounting *accounting, struct live_thread *thread, uint64_t amount,
                        double share_lost, uint64_t time)
{
    uint64_t lost = (uint64_t)((double)amount * share_lost);
    uint64_t unsampled = amount - lost;
    bool drops_kernel_ticks =
        accounting->sees_switches && !accounting->sees_kernel && !accounting->was_throttled;

    /* Whole periods that passed with no sample ended in the kernel. */
    if (drops_kernel_ticks)
        unsampled = thread->end ? MIN(unsampled, expected_gap(accounting, thread)) : 0;
    time = thread->end ? thread->end : time;
    place(accounting, thread->row, lost, MARKER_LOST, time);
    place(accounting, thread->row, unsampled, MARKER_UNSAMPLED, time);
    place(accounting, thread->row, amount - lost - unsampled, MARKER_KERNEL, time);
    thread->process->row_is_used = true;
}

void accounting_settle(struct accounting *accounting, uint64_t time)
{
    const struct tasks *tasks = accounting->tasks;
    int64_t budget = 0;
    uint64_t claims = 0;

    vector_each (thread, &tasks->threads)
        accounting_advance(accounting, *thread, time);
    if (accounting->sees_switches && tasks->modules->is_live)
        read_process_clocks(accounting);
    vector_each (thread, &tasks->threads) {
        claims += claim_of(accounting, *thread);
        budget -= (int64_t)(gap_of(*thread) - claim_of(accounting, *thread));
    }
    budget += accounting->measured - (int64_t)accounting->placed;

    uint64_t payable = MIN((uint64_t)MAX(budget, 0), claims);
    double share_lost = payable ? MIN((double)accounting->lost / (double)payable, 1) : 0;
    vector_each (item, &tasks->threads) {
        struct live_thread *thread = *item;
        uint64_t claim = claim_of(accounting, thread);
        if (claim && payable)
            place_claim(accounting, thread,
                        (uint64_t)((double)claim * (double)payable / (double)claims), share_lost,
                        time);
        thread->account.placed += claim;
        if (thread->end) {
            accounting->blocked += thread_blocked_time(thread);
            accounting->runnable += thread_runnable_time(thread);
        }
    }
    /* Switch records are lost along with samples, and are counted with them. */
    accounting->lost = excess(accounting->lost, payable) / 2;
    accounting->left_by_ended = 0;
    accounting->was_throttled = false;
}

void accounting_reconcile(struct accounting *accounting, uint64_t total, uint64_t time)
{
    const uint32_t *last_row = accounting->output->last_row;
    uint64_t rest = excess(total, accounting->placed);
    uint64_t lost = MIN(rest, accounting->ever_lost);
    /* Of several processes, no one is known to have used it. */
    uint32_t thread = last_row[TABLE_PROCESSES] == 1 && last_row[TABLE_THREADS];

    place(accounting, thread, lost, MARKER_LOST, time);
    place(accounting, thread, rest - lost, MARKER_UNSAMPLED, time);
}
