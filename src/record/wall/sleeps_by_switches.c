/* Sleeps from context switches, which give the exact start and end of each, sampled or not. */
#include "record/wall/wall_time.h"

#include <math.h>
#include <sys/param.h>

#define LONGEST_OF_FIRST_CLASS (16 * MICROSECOND)
/* After this long, no poll is going to sample a sleep or say when it was woken. */
#define POLL_PATIENCE SECOND

static bool is_asleep(const struct live_thread *thread)
{
    return thread->account.activity == ACTIVITY_BLOCKED ||
           thread->account.activity == ACTIVITY_UNKNOWN;
}

static uint64_t length_of_current(const struct live_thread *thread,
                                  const struct thread_waits *waits)
{
    return saturating_sub(thread->account.off_cpu_ns - thread->account.preempted_ns,
                          waits->blocked_entered_ns);
}

/* A sleep is sampled if it outlasts its poll's random delay and the wait for a sweep, so the
 * shorter a sampled sleep is, the more it stands for. The eighth allows for sweeps being uneven. */
static void classify(const struct wall_time *wall, struct sleep *sleep)
{
    uint64_t at_least_a_sweep_ns = MAX(sleep->blocked_ns, wall->sweep_spacing_ns);
    uint64_t with_delay_ns =
        (uint64_t)sqrt((double)at_least_a_sweep_ns * (double)wall->poll_delay_ns);

    sleep->spacing_ns = MAX(with_delay_ns, wall->sweep_spacing_ns);
    sleep->expected_ns =
        saturating_sub(sleep->spacing_ns, sleep->blocked_ns) + sleep->spacing_ns / 8;
    sleep->length_class = 0;
    for (uint64_t longest_ns = LONGEST_OF_FIRST_CLASS;
         sleep->blocked_ns > longest_ns && sleep->length_class + 1 < LENGTH_CLASSES;
         longest_ns *= 2)
        sleep->length_class++;
}

/* A switch in comes some time after the wake-up, and the scheduler tells only the sum of those
 * delays. Each sleep gets an equal part, as far as it is long enough, and the longest get the rest.
 * This only changes what the time is called, never its stack. */
static void divide_wake_up_delay(sleep_list *sleeps, uint64_t delay_ns)
{
    uint64_t equal_part_ns = sleeps->count ? delay_ns / sleeps->count : 0;
    uint64_t room_ns = 0;

    vector_each (sleep, sleeps) {
        sleep->runnable_ns = MIN(equal_part_ns, sleep->blocked_ns);
        sleep->blocked_ns -= sleep->runnable_ns;
        delay_ns -= sleep->runnable_ns;
        room_ns += sleep->blocked_ns;
    }
    double share = room_ns ? MIN((double)delay_ns / (double)room_ns, 1) : 0;
    vector_each (sleep, sleeps) {
        uint64_t more_ns = MIN((uint64_t)((double)sleep->blocked_ns * share), sleep->blocked_ns);
        sleep->runnable_ns += more_ns;
        sleep->blocked_ns -= more_ns;
    }
}

static void enter_just_ended(const struct wall_time *wall, const struct live_thread *thread,
                             struct thread_waits *waits)
{
    uint64_t delay_ns = saturating_sub(thread->account.runnable_ns,
                                       waits->preempted_at_arrival_ns + waits->runnable_entered_ns);

    waits->runnable_entered_ns += delay_ns;
    divide_wake_up_delay(&waits->just_ended, delay_ns);
    vector_each (sleep, &waits->just_ended) {
        bool is_remainder = sleep->is_sampled && sleep->stack.quality == QUALITY_NOT_A_SAMPLE;
        if (!is_remainder)
            classify(wall, sleep);
        sleeps_enter(waits, sleep);
    }
    waits->just_ended.count = 0;
}

static void end_current(const struct live_thread *thread, struct thread_waits *waits)
{
    struct sleep *current = &waits->current;

    current->blocked_ns = length_of_current(thread, waits);
    current->end_ns = thread->account.counted_until_ns;
    waits->blocked_entered_ns += current->blocked_ns;
    if (current->blocked_ns)
        vector_push(&waits->just_ended, *current);
    *current = (struct sleep){0};
}

static void enter_preemption(const struct wall_time *wall, const struct live_thread *thread,
                             struct thread_waits *waits)
{
    preemptions_enter(wall, thread, waits, thread->account.counted_until_ns,
                      thread->account.preempted_ns - waits->preempted_entered_ns);
    waits->preempted_entered_ns = thread->account.preempted_ns;
}

static void take_poll(struct wall_time *wall, struct live_thread *thread,
                      struct thread_waits *waits, const struct record *record)
{
    /* With no stack, the thread ran during the poll, and may be in another sleep by now. */
    if (record->sample->stack.size ||
        (!waits->current.has_stack &&
         record->sample->wait.poll_began_ns >= waits->current_began_ns))
        waits->current = sleep_from_poll(wall, thread, waits, record);
}

static void observe(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                    const struct record *record)
{
    if (record->kind == RECORD_SWITCH_OUT)
        waits->current_began_ns = record->time_ns;
    if (!is_asleep(thread))
        end_current(thread, waits);
    else if (record->kind == RECORD_WAIT)
        take_poll(wall, thread, waits, record);
    if (thread->account.activity == ACTIVITY_RUNNING) {
        enter_preemption(wall, thread, waits);
        waits->preempted_at_arrival_ns = thread->account.preempted_ns;
    }
    if (record->kind == RECORD_THREAD_TIMES)
        enter_just_ended(wall, thread, waits);
}

static void catch_up(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                     uint64_t time_ns, bool closes_row)
{
    struct sleep *current = &waits->current;
    uint64_t length_ns = length_of_current(thread, waits);
    /* Only a sleep so long that it is sure to be sampled stands for no others. */
    uint64_t sure_ns = 2 * wall->sweep_spacing_ns + wall->poll_delay_ns;
    uint64_t shortest_part_ns = current->is_sampled ? sure_ns : sure_ns + POLL_PATIENCE;

    if (length_ns && (closes_row || length_ns >= shortest_part_ns)) {
        current->blocked_ns = length_ns;
        current->end_ns = thread->account.counted_until_ns;
        classify(wall, current);
        current->expected_ns = 0;
        sleeps_enter_part(waits);
    }
    enter_preemption(wall, thread, waits);
    if (waits->just_ended.count &&
        (closes_row || waits->just_ended.items[0].end_ns + POLL_PATIENCE < time_ns))
        enter_just_ended(wall, thread, waits);
}

const struct sleep_method sleeps_by_switches = {.observe = observe, .catch_up = catch_up};
