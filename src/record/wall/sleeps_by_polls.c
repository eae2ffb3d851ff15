/* Sleeps from polls alone. A sleep is known to have lasted from the first poll that saw it to the
 * last. The rest of the thread's blocked time counts as unsampled sleeps, all of one class. */
#include "record/wall/wall_time.h"

#include <sys/param.h>

/* The scheduler lets a thread that it preempts run for longer than this, on average. */
#define SHORTEST_TURN (250 * MICROSECOND)
#define TURNS_TO_JUDGE_BY 8

static uint64_t poll_spacing_ns(const struct wall_time *wall)
{
    return wall->sweep_spacing_ns + wall->poll_delay_ns;
}

/* It ended at some time since the poll that last saw it. */
static void end_current(const struct wall_time *wall, struct thread_waits *waits, uint64_t time_ns)
{
    struct sleep *current = &waits->current;
    uint64_t unseen_ns = MAX(saturating_sub(time_ns, current->end_ns), poll_spacing_ns(wall));

    if (!current->is_sampled)
        return;
    current->expected_ns += unseen_ns / 2;
    current->end_ns = MIN(current->end_ns + unseen_ns / 2, time_ns);
    vector_push(&waits->just_ended, *current);
    *current = (struct sleep){0};
}

static void enter_just_ended(struct thread_waits *waits)
{
    vector_each (sleep, &waits->just_ended) {
        waits->blocked_entered_ns += sleep->blocked_ns;
        sleeps_enter(waits, sleep);
    }
    waits->just_ended.count = 0;
}

/* On a busy machine polls seldom catch brief sleeps, but those show as brief turns on a CPU. */
static bool sleeps_unseen(struct thread_waits *waits, const struct record *record)
{
    uint64_t turns = saturating_sub(record->times.arrivals, waits->turns.since_arrival);
    uint64_t cpu_ns = saturating_sub(record->times.cpu_ns, waits->turns.since_cpu_ns);

    if (turns >= TURNS_TO_JUDGE_BY || cpu_ns > TURNS_TO_JUDGE_BY * SHORTEST_TURN)
        waits->turns = (struct recent_turns){.were_brief = cpu_ns < turns * SHORTEST_TURN,
                                             .since_arrival = record->times.arrivals,
                                             .since_cpu_ns = record->times.cpu_ns};
    return waits->last_asleep_ns && waits->turns.were_brief;
}

/* The scheduler's count does not say whether the thread had been woken or preempted. Only its first
 * arrival on a CPU after a sampled sleep is known to follow a wake-up. */
static void take_runnable_time(struct wall_time *wall, struct live_thread *thread,
                               struct thread_waits *waits, const struct record *record)
{
    uint64_t length_ns = thread->account.runnable_ns - waits->runnable_entered_ns;
    uint64_t arrivals = MAX(saturating_sub(record->times.arrivals, waits->arrivals), 1);
    bool slept_lately =
        record->time_ns < waits->last_asleep_ns + MOST_POLLS_MISSED * poll_spacing_ns(wall);

    waits->runnable_entered_ns += length_ns;
    waits->arrivals = MAX(waits->arrivals, record->times.arrivals);
    if (waits->just_ended.count) {
        struct sleep *sleep = waits->just_ended.items;
        sleep->runnable_ns = length_ns / arrivals;
        length_ns -= sleep->runnable_ns;
        /* Polls take a thread that has been woken for asleep until it runs. */
        sleep->blocked_ns = saturating_sub(
            sleep->blocked_ns, saturating_sub(sleep->runnable_ns, record->time_ns - sleep->end_ns));
    }
    if (sleeps_unseen(waits, record) || slept_lately || waits->just_ended.count)
        wall_time_charge(wall, thread, (struct interned_stack){0}, MARKER_OFF_CPU_RUNNABLE,
                         record->time_ns, length_ns);
    else
        preemptions_enter(wall, thread, waits, record->time_ns, length_ns);
}

static void observe(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                    const struct record *record)
{
    struct sleep *current = &waits->current;

    switch (record->kind) {
    case RECORD_WAIT:
        end_current(wall, waits, record->time_ns);
        *current = sleep_from_poll(wall, thread, waits, record);
        current->spacing_ns = poll_spacing_ns(wall);
        current->expected_ns = current->spacing_ns / 2;
        waits->last_asleep_ns = record->time_ns;
        if (!current->has_stack)
            end_current(wall, waits, record->time_ns);
        break;
    case RECORD_WAIT_GOES_ON:
        current->blocked_ns +=
            current->is_sampled ? saturating_sub(record->time_ns, current->end_ns) : 0;
        current->end_ns = record->time_ns;
        waits->last_asleep_ns = record->time_ns;
        break;
    case RECORD_WAIT_ENDED:
    case RECORD_SAMPLE:
    case RECORD_EXEC:
        end_current(wall, waits, record->time_ns);
        break;
    case RECORD_THREAD_TIMES:
        take_runnable_time(wall, thread, waits, record);
        enter_just_ended(waits);
        break;
    default:
        break;
    }
}

static void catch_up(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                     uint64_t time_ns, bool closes_row)
{
    struct sleep *current = &waits->current;

    if (thread->end_ns)
        end_current(wall, waits, thread->end_ns);
    enter_just_ended(waits);
    if (current->is_sampled && (current->blocked_ns || closes_row))
        sleeps_enter_part(waits);

    struct sleep rest = {.end_ns = thread->end_ns ? thread->end_ns : time_ns,
                         .spacing_ns = poll_spacing_ns(wall),
                         .blocked_ns =
                             saturating_sub(thread_blocked_ns(thread), waits->blocked_entered_ns)};
    waits->blocked_entered_ns += rest.blocked_ns;
    if (rest.blocked_ns)
        sleeps_enter(waits, &rest);
}

const struct sleep_method sleeps_by_polls = {.observe = observe, .catch_up = catch_up};
