/* The source that polls threads through /proc, beside any engine: how long each has run and waited
 * for a CPU and, for a wall-clock profile, where each one sleeps. It learns which threads there are
 * from the other sources' records. */
#pragma once

#include "sources/source.h"
#include "sources/waits/thread_probe.h"

/* Adds what an interpreter knows to the sample of a sleep: frames, which last until its next call,
 * and perhaps a kind of wait. With that it gives the lock that is waited for. */
struct sleep_reader {
    struct counted_lock (*read)(void *context, const struct probed_thread *thread,
                                const struct system_call *call, struct sample_record *sample);
    void *context;
};

/* `wall_period_ns` is zero unless sleeps are to be sampled. `others` is what the other sources see:
 * if they say when a thread wakes, one that stays asleep costs next to nothing. */
struct source *thread_watch_create(uint64_t wall_period_ns, struct visibility others);

void thread_watch_set_reader(struct source *source, struct sleep_reader reader);

/* Whether some sleeping thread could not be read for want of permission. */
bool thread_watch_was_denied(const struct source *source);
