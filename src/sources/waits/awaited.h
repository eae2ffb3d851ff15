/* Which thread a sleeping one waits for, from its system call. A joiner waits on a word that holds
 * the ID of the thread that is to end, and glibc keeps the ID of a mutex's holder in the mutex. */
#pragma once

#include "base/map.h"
#include "sources/waits/thread_probe.h"

#define REMEMBERED_WAKINGS 64

/* The latest thread that was found to have been woken from a mutex. */
struct waking {
    uint64_t time_ns;
    uint32_t tid;
};

/* All zeroes is a new one. */
struct awaited_finder {
    struct map tids; /* the recorder's IDs for threads in other PID namespaces */
    uint64_t next_gaze_ns;
    struct waking wakings[REMEMBERED_WAKINGS]; /* by a hash of the mutex */
};

void awaited_finder_deinit(struct awaited_finder *finder);

/* The recorder's ID for the thread of `asker`'s process that calls itself `own_tid`, or zero if
 * there is none. */
uint32_t recorders_tid(struct awaited_finder *finder, struct probed_thread *asker,
                       uint32_t own_tid);

/* Fills in what a wait's record says of whom the call waits for. */
void find_awaited(struct awaited_finder *finder, struct probed_thread *waiter,
                  const struct system_call *call, struct sample_record *sample);

/* The same for a wait at a counted lock. */
void await_counted_lock(struct awaited_finder *finder, struct probed_thread *waiter,
                        const struct counted_lock *lock, struct sample_record *sample);

/* A mutex may pass through many hands during one sleep, so it is read again and again. That is
 * apart from the polls, whose times must not depend on what they found. */
static inline bool lock_reading_is_due(const struct probed_thread *waiter, uint64_t time_ns)
{
    return waiter->lock.is_awaited && waiter->lock.next_reading_ns <= time_ns;
}

/* Gives a RECORD_LOCK_HOLDER. `arrivals` are the waiter's when it was found asleep, and `delay_ns`
 * is the least time until the next reading. */
struct record read_lock_again(struct awaited_finder *finder, struct thread_probe *probe,
                              struct probed_thread *waiter, uint64_t arrivals, uint64_t delay_ns);
