/* Sampling by libsonde.so, for where perf is denied and for stacks of any depth. This is the
 * recorder's end of the channel. */
#pragma once

#include "sources/engine.h"
#include "sources/preload/decoder.h"
#include "target/target.h"

#include <sys/resource.h>

/* Is given each message that comes from a thread of the recording. */
struct message_reader {
    void (*take)(void *context, const struct checked_message *checked, const struct sink *sink);
    void *context;
};

struct preload_options {
    enum library_role role;
    struct message_reader reader; /* beside perf */
    const struct target *target;  /* its one pid is the root process */
    const event_list *events;     /* prepared for sampling */
    const char *library;          /* to preload into the command, or NULL */
    bool is_detached;             /* the root has loaded it already, and waits for us at its exit */
    bool starts_paused;
    char *const *command; /* that the library is to be preloaded into, or NULL */
};

struct engine *preload_engine_create(const struct preload_options *options, struct error *error);

/* The path by which the library reaches the channel. */
const char *preload_engine_channel(const struct engine *engine);

/* What a root that waits for us reported at its exit. False if it has not exited that way. */
bool preload_engine_outcome(const struct engine *engine, struct rusage *usage, int *wait_status);

/* The LD_PRELOAD setting that adds a library to the current one, for a command.
 * The caller frees it. */
char *preload_setting(const char *library, char *const *command);
