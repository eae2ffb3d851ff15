/* The one driver of a recording, for `record`, `top`, `hpcrun-flat` and the detached recorder: it
 * chooses an engine, starts the workload, runs a session until the workload ends, and saves the
 * profile.
 *
 * The steps are prepare, start, continue until that gives false, and finish. */
#pragma once

#include "session/engine_choice.h"
#include "session/live_file.h"
#include "session/session.h"
#include "target/supervisor.h"

/* The caller sets the first two fields. Before preparing it may also open `file`, without which
 * the profile stays in memory, and set `engine` and `description`, which the recording then owns.
 */
struct recording {
    struct recording_request *request;
    struct supervisor *supervisor;
    struct live_file file;
    struct engine *engine;
    char *description; /* of the workload */
    struct session *session;
};

/* How the command ended, as far as is known. */
struct outcome {
    bool has_status;
    int wait_status;
    bool has_usage;
    struct rusage usage; /* of exactly what was recorded */
};

/* Waits for a command that outlasts the recording. */
void recording_deinit(struct recording *recording);

/* Does all that can fail before the command starts. */
bool recording_prepare(struct recording *recording, struct error *error);
/* Gives zero, or the exit status for a command that could not be run. */
int recording_start(struct recording *recording, struct error *error);
/* Records until `until_ns` at the latest, and sooner if a watched descriptor becomes readable.
 * False once the workload has ended. */
bool recording_continue(struct recording *recording, uint64_t until_ns);
bool recording_finish(struct recording *recording, const struct outcome *outcome,
                      struct error *error);

/* All the steps, into the file at `path`, or with NULL into a dated one. Prints the summary unless
 * the run is one of several. Gives zero, or the exit status of a failure. */
int recording_run(struct recording *recording, const char *path, struct error *error);
