/* Runs one live recording's sources, an engine and the watch on its threads, and feeds their merged
 * stream to a recorder. */
#pragma once

#include "events/event.h"
#include "record/recorder.h"
#include "sources/engine.h"
#include "sources/usage/usage_watch.h"
#include "target/launch.h"

struct session_options {
    struct engine *engine;
    const event_list *events;
    /* Its events, its origin and what it says of the source are filled in by the session. */
    struct recorder_options recorder;
    struct usage_watch_options usage;
    const char *command_line; /* of the command that the supervisor is about to release */
    bool is_attached;         /* to running processes, whose Python frames are read from outside */
};

struct session;

/* The engine must outlive the session. */
struct session *session_create(const struct session_options *options);
void session_destroy(struct session *session);

struct recorder *session_recorder(struct session *session);

/* Records until one of the descriptors given to session_watch is readable, which it returns, or
 * until a deadline or the end that the engine reports, when it returns -1. It also does that after
 * the first round that is a quarter of a second on, so the caller can do its chores without a
 * wake-up of their own. */
int session_run(struct session *session, uint64_t deadline_ns);
void session_watch(struct session *session, int descriptor);

/* Stops the engine and finishes the profile. `usage`, which may be NULL, is what the kernel counted
 * for the processes that have been waited for. */
bool session_finish(struct session *session, const struct rusage *usage, int interruption,
                    struct error *error);

/* Whether waits could not be sampled for want of permission. */
bool session_waits_were_denied(const struct session *session);
