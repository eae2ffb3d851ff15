#include "record/waits.h"

#include "record/accounting.h"

#include <sys/param.h>

/* A thread sees few places, unless its stack pointer varies without end. */
#define MAX_REMEMBERED_PLACES 4096

static enum marker marker_for(enum wait_kind kind)
{
    static const enum marker markers[] = {
        [WAIT_LOCK] = MARKER_OFF_CPU_LOCK,   [WAIT_IO] = MARKER_OFF_CPU_IO,
        [WAIT_SLEEP] = MARKER_OFF_CPU_SLEEP, [WAIT_JOIN] = MARKER_OFF_CPU_JOIN,
        [WAIT_OTHER] = MARKER_OFF_CPU_OTHER,
    };

    return markers[kind];
}

void waits_add(struct stacks *stacks, struct live_thread *thread, const struct record *record)
{
    const struct sample_record *sample = record->sample;
    const uint64_t *registers = sample->registers.values;
    struct thread_waits *waits = &thread->waits;
    struct seen_wait wait = {.time = record->time,
                             .weight = sample->weight,
                             .place = hash_integer(registers[REGISTER_PC]) ^ registers[REGISTER_SP],
                             .stack_was_read = sample->stack.size != 0};

    wait.quality = stacks_unwind(stacks, thread, record);
    uint32_t stack = stacks_intern(stacks, thread, wait.quality);
    wait.stack = profile_marker_node(&stacks->output->profile, stack, marker_for(sample->wait));
    if (wait.stack_was_read) {
        if (waits->stack_by_place.count == MAX_REMEMBERED_PLACES)
            map_deinit(&waits->stack_by_place);
        map_put(&waits->stack_by_place, wait.place, wait.stack);
        thread->stacks.last_stack = thread->stacks.last_sleeping_stack = stack;
    }
    waits->latest = wait;
    waits->is_asleep = wait.stack_was_read;
    if (!thread->process->is_paused)
        vector_push(&waits->seen, wait);
}

void waits_extend(struct live_thread *thread, uint64_t until)
{
    struct thread_waits *waits = &thread->waits;
    uint64_t more = excess(until, waits->latest.time);

    if (!waits->is_asleep || !more)
        return;
    waits->latest.time = until;
    if (thread->process->is_paused)
        return;
    if (!waits->seen.count) {
        vector_push(&waits->seen, waits->latest);
        vector_last(&waits->seen)->quality = QUALITY_NOT_A_SAMPLE;
        vector_last(&waits->seen)->weight = 0;
    }
    vector_last(&waits->seen)->weight += more;
    vector_last(&waits->seen)->time = until;
}

static void add_row(struct stacks *stacks, struct live_thread *thread, uint64_t time,
                    uint64_t microseconds, uint32_t stack, enum quality quality)
{
    struct output *output = stacks->output;

    if (!microseconds || thread->process->is_paused)
        return;
    output_sample(output, (struct sample){output_time(output, time), microseconds, thread->row,
                                          stack, output->wall_metric, quality});
    thread->process->row_is_used = true;
}

static uint32_t unsampled_root(struct stacks *stacks)
{
    return profile_marker_node(&stacks->output->profile, 0, MARKER_UNSAMPLED);
}

static void add_runnable(struct stacks *stacks, struct live_thread *thread, uint64_t time,
                         uint64_t microseconds, uint32_t stack)
{
    if (!microseconds)
        return;
    stack = stack ? stack : thread->stacks.last_stack;
    stack = profile_marker_node(&stacks->output->profile, stack ? stack : unsampled_root(stacks),
                                MARKER_OFF_CPU_RUNNABLE);
    add_row(stacks, thread, time, microseconds, stack, QUALITY_NOT_A_SAMPLE);
}

/* A thread is preempted where it runs, and after a wake-up it waits for a CPU where it slept. Only
 * context switches tell the two apart. */
void waits_place_runnable(struct stacks *stacks, struct live_thread *thread, uint64_t time)
{
    struct thread_waits *waits = &thread->waits;
    uint64_t due = excess(thread_runnable_time(thread), waits->runnable_placed) / MICROSECOND;
    uint64_t preempted =
        MIN(excess(thread->account.preempted, waits->preempted_placed) / MICROSECOND, due);

    if (!thread->stacks.last_stack && !thread->end)
        return;
    add_runnable(stacks, thread, time, preempted, thread->stacks.last_running_stack);
    add_runnable(stacks, thread, time, due - preempted,
                 stacks->sees_switches ? thread->stacks.last_sleeping_stack : 0);
    waits->preempted_placed += preempted * MICROSECOND;
    waits->runnable_placed += due * MICROSECOND;
}

/* A short wait often ends while its stack is being read. Leaving those out would favour long waits,
 * so each takes the stack of another wait that was read at the same pc and sp. */
static void borrow_stack(const struct thread_waits *waits, struct seen_wait *wait)
{
    uint32_t known = wait->stack_was_read ? 0 : map_get(&waits->stack_by_place, wait->place);

    if (known) {
        wait->stack = known;
        wait->quality = QUALITY_NOT_A_SAMPLE;
    }
}

void waits_settle(struct stacks *stacks, struct live_thread *thread, uint64_t time)
{
    struct thread_waits *waits = &thread->waits;
    uint64_t due = excess(thread_blocked_time(thread), waits->blocked_placed) / MICROSECOND;
    uint64_t seen = 0;

    time = thread->end ? thread->end : time;
    /* What was seen must cover the same time as what was measured. Context switches measure up to
     * now, and a thread that has not woken since it was last seen in a wait is still in that one.
     */
    if (thread->account.activity == ACTIVITY_BLOCKED
            ? thread->account.blocked_since <= waits->latest.time
            : thread->end != 0)
        waits_extend(thread, MIN(time, waits->latest.time + due * MICROSECOND));
    waits_place_runnable(stacks, thread, time);
    if (!due && !thread->end)
        return;
    vector_each (wait, &waits->seen)
        seen += wait->weight;
    if (!seen && !thread->end && !thread->process->is_paused)
        return;
    if (!seen)
        add_row(stacks, thread, time, due,
                profile_marker_node(&stacks->output->profile, unsampled_root(stacks),
                                    MARKER_OFF_CPU_OTHER),
                QUALITY_NOT_A_SAMPLE);
    waits->blocked_placed += due * MICROSECOND;
    vector_each (wait, &waits->seen) {
        uint64_t share = seen ? (uint64_t)((double)due * (double)wait->weight / (double)seen) : 0;
        borrow_stack(waits, wait);
        add_row(stacks, thread, wait->time, share, wait->stack, wait->quality);
        due -= MIN(share, due);
        seen -= wait->weight;
    }
    waits->seen.count = 0;
}
