/* Follows a workload to its end, and stands in for its command meanwhile: signals go on to the
 * command, Sonde stops when the command stops, and Sonde never ends before it, even by a crash or
 * for lack of memory.
 *
 * A process has one supervisor, which may serve several runs:
 * prepare_run, release, poll until the run has ended, end_run. */
#pragma once

#include "target/launch.h"
#include "target/process_usage.h"
#include "target/signal_relay.h"
#include "target/workload.h"

enum supervision {
    SUPERVISE_PLAINLY,     /* the command has the terminal */
    SUPERVISE_BEHIND_VIEW, /* Sonde has the terminal, and the command ends with the view */
    SUPERVISE_DETACHED,    /* the target started Sonde, and no signal ends the recording */
};

struct watched_process {
    pid_t pid;
    int descriptor; /* a pidfd, or -1 */
};

struct supervisor {
    struct workload *workload;
    enum supervision style;
    struct launch_settings original;

    int descriptor;    /* readable when supervisor_poll has something to do */
    int signals;       /* all that Sonde takes */
    int interruptions; /* those of them that ask it to end; never read, only polled */
    sigset_t interrupting;
    uint64_t last_poll_ns;
    int interruption; /* the latest such signal, or zero */

    pid_t child;
    int gate;
    struct signal_relay relay;
    bool child_is_running;
    int stop_signal;     /* with which the child is stopped, or zero */
    bool has_shown_stop; /* Sonde has stopped too, and the child has not changed state since */
    int wait_status;
    struct rusage usage_before;
    struct command_usage command_usage;
    uint64_t deadline_ns;
    VECTOR(struct watched_process) attached; /* those that are not known to have ended */
};

/* Call this before starting any thread. Neither the supervisor nor the workload may be moved. */
void supervisor_init(struct supervisor *supervisor, struct workload *workload,
                     enum supervision style);
void supervisor_deinit(struct supervisor *supervisor);

/* Forks the command, if there is one, and makes it the target, if no other was named. */
bool supervisor_prepare_run(struct supervisor *supervisor, struct error *error);
/* Begins the run: lets the command exec, with `variables` ("NAME=VALUE") added to its environment.
 * Gives zero, or the exit status for a command that could not be run. */
int supervisor_release(struct supervisor *supervisor, const text_vector *variables,
                       struct error *error);
/* Handles signals, and tells whether the run is over: the command or the attached processes have
 * ended, the time is up, or there is no command and the user has had enough. */
bool supervisor_poll(struct supervisor *supervisor);
/* The time by which to poll again, even if the descriptor is not readable. */
uint64_t supervisor_next_poll_ns(const struct supervisor *supervisor);
/* Waits for a command that outlasts the measuring, or ends one that was never released. */
void supervisor_end_run(struct supervisor *supervisor);

/* The usage of this run's processes that have been waited for. */
struct rusage supervisor_usage(const struct supervisor *supervisor);
