/* Keeps the profile's CPU time equal to the kernel's own count.
 *
 * Context switches or thread clocks say how long each thread ran, and samples place most of that.
 * The rest is settled a few times a second under [lost], [kernel] or [unsampled], never under a
 * neighbouring sample. Threads can trade timer ticks among themselves, so a thread's gap is only a
 * claim on the gap of the whole recording. All times are nanoseconds. */
#pragma once

#include "record/tasks.h"

struct accounting {
    struct output *output;
    struct tasks *tasks;
    uint64_t period;
    bool sees_kernel;
    bool sees_switches;
    uint64_t tick; /* of the kernel, where samples come only at ticks */

    int64_t measured;
    uint64_t placed;
    uint64_t paused;
    uint64_t in_kernel;     /* of what is placed */
    uint64_t left_by_ended; /* not yet placed, of threads that have ended */
    uint64_t lost;          /* the most that recently lost samples can stand for */
    uint64_t ever_lost;     /* the same for all of them, less what is placed */
    bool was_throttled;
    uint64_t blocked; /* these two are of the threads that have been settled for the last time */
    uint64_t runnable;
    uint64_t busiest;
};

void accounting_switch(struct accounting *accounting, struct live_thread *thread,
                       enum activity activity, const struct record *record);
void accounting_advance(struct accounting *accounting, struct live_thread *thread, uint64_t time);
void accounting_times(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record);
void accounting_end_thread(struct accounting *accounting, struct live_thread *thread);

void accounting_lose(struct accounting *accounting, uint64_t records);

/* The microseconds that a CPU sample stands for. */
uint64_t accounting_sample(struct accounting *accounting, struct live_thread *thread,
                           const struct record *record);

uint64_t thread_runnable_time(const struct live_thread *thread);
uint64_t thread_blocked_time(const struct live_thread *thread);

void accounting_settle(struct accounting *accounting, uint64_t time);
/* Places what the kernel counted for the whole run beyond all that is placed. */
void accounting_reconcile(struct accounting *accounting, uint64_t total, uint64_t time);
