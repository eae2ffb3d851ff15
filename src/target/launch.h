/* Starts a command as it would start without Sonde, and ends Sonde as the command ended.
 *
 * A launch is in two steps, so that events can be attached to the process before it execs. Sonde
 * blocks signals and raises limits for itself; the command gets what Sonde started with. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <signal.h>
#include <sys/resource.h>

#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* What a command inherits. */
struct launch_settings {
    sigset_t mask;
    struct sigaction child_action;
    struct rlimit open_files;
    bool withholds_terminal; /* it gets /dev/null wherever it would have had the terminal */
};

/* Forks a child that waits for launch_release, and gives its ID or -1. Closing `*gate` instead
 * makes it exit. */
pid_t launch_fork(char *const *command, const struct launch_settings *settings, int *gate,
                  struct error *error);

/* Lets the child exec, with `variables` ("NAME=VALUE") added to its environment, and closes the
 * gate. Gives zero, or the errno with which the exec failed. */
int launch_release(int *gate, const text_vector *variables);

/* Says why execvp failed, and gives the exit status for that. */
int explain_exec_failure(const char *name, int cause, struct error *error);

/* Lets go of stdin and stdout, so that the command's closing them is seen at their other ends. */
void leave_pipes(void);

/* Has a signal take its default action on this process now, even if it is blocked or ignored. */
void raise_by_default(int number);

/* Gives the exit status that a command had, or dies of the same signal. */
int end_like_command(int wait_status);

/* The file that a command name means, by PATH; NULL if there is none. The caller frees it. */
char *find_program(const char *name);
