/* The accounting for a stream that reports every context switch, and whose samples come from a
 * timer on each CPU that runs while the thread does. */
#include "record/accounting.h"
#include "target/procfs.h"

#include <assert.h>
#include <sys/param.h>

static void advance(struct accounting *accounting, struct live_thread *thread, uint64_t time_ns)
{
    struct thread_account *account = &thread->account;
    uint64_t passed_ns = accounting_count_until(thread, time_ns);

    if (account->activity == ACTIVITY_RUNNING) {
        accounting_add_cpu_time(accounting, thread, passed_ns);
        account->last_ran_ns = account->counted_until_ns;
    } else {
        account->off_cpu_ns += passed_ns;
    }
    if (account->activity == ACTIVITY_RUNNABLE)
        account->preempted_ns += passed_ns;
    assert(account->preempted_ns <= account->off_cpu_ns);
}

static void begin(struct accounting *accounting, struct live_thread *thread, enum activity activity,
                  uint64_t time_ns)
{
    advance(accounting, thread, time_ns);
    thread->account.activity = activity;
}

static void begin_running(struct accounting *accounting, struct live_thread *thread, uint32_t cpu,
                          uint64_t time_ns)
{
    begin(accounting, thread, ACTIVITY_RUNNING, time_ns);
    accounting_note_cpu(thread, cpu);
}

static void take(struct accounting *accounting, struct live_thread *thread,
                 const struct record *record)
{
    switch (record->kind) {
    case RECORD_BIRTH:
        begin(accounting, thread, ACTIVITY_RUNNABLE, record->time_ns);
        break;
    case RECORD_EXEC:
    case RECORD_SWITCH_IN:
        begin_running(accounting, thread, record->cpu, record->time_ns);
        break;
    case RECORD_SWITCH_OUT:
        /* A thread that was there before the recording shows by leaving a CPU that it was on one.
         */
        if (thread->account.activity == ACTIVITY_UNKNOWN)
            thread->account.activity = ACTIVITY_RUNNING;
        begin(accounting, thread, record->was_preempted ? ACTIVITY_RUNNABLE : ACTIVITY_BLOCKED,
              record->time_ns);
        break;
    case RECORD_WAIT:
        /* Its switch out was lost, or came before the recording. */
        if (record->sample->stack.size && thread->account.activity != ACTIVITY_BLOCKED)
            begin(accounting, thread, ACTIVITY_BLOCKED, record->time_ns);
        break;
    default:
        break;
    }
}

static uint64_t weigh(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record)
{
    uint64_t weight_ns = record->sample->weight;

    /* Its switch in was lost, or came before the recording. */
    if (thread->account.activity != ACTIVITY_RUNNING)
        begin_running(accounting, thread, record->cpu, saturating_sub(record->time_ns, weight_ns));
    advance(accounting, thread, record->time_ns);
    if (thread->process->is_paused)
        return 0;
    thread->account.covered_ns += weight_ns;
    return weight_ns;
}

static void correct_process(struct accounting *accounting, struct live_process *process)
{
    struct process_account *account = &process->account;
    uint64_t clock_ns = process_cpu_time((pid_t)process->pid);
    struct live_thread *leader = tasks_find(accounting->tasks, process->pid);

    if (!clock_ns)
        return;
    if (leader)
        accounting_add_cpu_time(
            accounting, leader,
            MIN(saturating_sub(clock_ns, account->cpu_ns), accounting->recently_lost_ns));
    uint64_t overcount_ns = saturating_sub(account->cpu_ns, clock_ns);
    accounting->measured_ns =
        saturating_sub(accounting->measured_ns + account->overcount_ns, overcount_ns);
    account->overcount_ns = overcount_ns;
    account->cpu_at_reading_ns = account->cpu_ns;
}

/* Switch records count time that a hypervisor took, and may be lost. A process's clock does
 * neither. */
static void correct(struct accounting *accounting)
{
    if (!accounting->tasks->modules->is_live)
        return;
    vector_each (item, &accounting->tasks->processes) {
        struct live_process *process = *item;
        if (process->start_ns && process->running_count &&
            process->account.cpu_ns != process->account.cpu_at_reading_ns)
            correct_process(accounting, process);
    }
}

const struct accounting_method accounting_by_switches = {
    .take = take,
    .advance = advance,
    .weigh = weigh,
    .partial_periods_ns = accounting_partial_periods_of_cpus_ns,
    .correct = correct,
    .misses_no_period = true,
};
