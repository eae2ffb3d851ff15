/* The metric caused-wait: how long other threads waited for a stack. It is inferred on reading,
 * from the wall-time samples of all threads and the holds that the recorder noted. docs/waiting.md
 * gives the rules. */
#pragma once

#include "profile/profile.h"
#include "symbols/locate.h"

/* What a thread is doing. */
enum thread_state {
    STATE_WORKING,
    /* Waiting for another thread, which the blame is passed on to. */
    STATE_LOCK,    /* asleep on a lock, which may name its holder */
    STATE_SECTION, /* at a spin lock or one of OpenMP's, which does not */
    STATE_GIL,
    STATE_JOIN,
    STATE_TEAM, /* at an OpenMP barrier, or between regions */
    STATE_MPI,
    STATE_CONDITION, /* a main thread, on a condition or semaphore; nothing says for whom */
    /* Waiting for something outside the program. */
    STATE_IO,
    STATE_SLEEP,
    STATE_RUNNABLE,
    STATE_OTHER,
    STATE_IDLE, /* waiting for something to do */
    STATE_COUNT,
};

static inline bool waits_for_a_thread(enum thread_state state)
{
    return state >= STATE_LOCK && state <= STATE_CONDITION;
}

/* Microseconds of wall-clock time, over all threads. */
struct wait_totals {
    bool is_known;
    uint32_t metric; /* caused-wait */
    uint64_t by_state[STATE_COUNT];
    uint64_t explained; /* the part of the waiting for threads that has a known cause */
};

/* Fills in the metric, if the profile has it and it has no samples yet. Every location must have a
 * name, and OpenMP's stacks must be in context. With `drops_idle`, the samples of threads that wait
 * for something to do are taken out of the profile. */
struct wait_totals find_caused_wait(struct profile *profile, struct search *search,
                                    bool drops_idle);
