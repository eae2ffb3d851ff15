/* Runs a command as it would run without Sonde, and follows it to its end.
 *
 * A launch is in two steps, so that events can be attached to the process before it execs.
 * Meanwhile Sonde takes its own signals through a descriptor; the command gets the mask,
 * dispositions and limits that Sonde started with. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <signal.h>
#include <sys/resource.h>

#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Sonde's signals while it measures, and what they were before. */
struct supervisor {
    int signals; /* readable when supervisor_poll has something to do */
    sigset_t original_mask;
    struct sigaction original_child_action;
    struct rlimit original_files;

    /* The command gets /dev/null wherever it would have had the terminal. */
    bool withholds_terminal;
    pid_t child;
    int gate; /* closing it without a word makes the child exit */
    bool child_has_ended;
    bool was_interrupted;
    int wait_status;
};

/* Call this before starting any thread. */
void supervisor_init(struct supervisor *supervisor);
/* Ends a child that was never released, and waits for one that is still running. */
void supervisor_deinit(struct supervisor *supervisor);

/* Forks a child that waits to be released. */
bool supervisor_fork(struct supervisor *supervisor, char *const *command, struct error *error);

/* Lets the child exec, with `settings` ("NAME=VALUE") added to its environment. Returns zero, or
 * the exit status for a command that could not be run. */
int supervisor_release(struct supervisor *supervisor, char *const *command,
                       const text_vector *settings, struct error *error);

/* Says why execvp failed, and gives the exit status for that. */
int explain_exec_failure(const char *name, int cause, struct error *error);

/* Lets go of stdin and stdout, so that the command's closing them is seen at their other ends. */
void supervisor_leave_pipes(void);

/* Reaps children and passes on the signals that were meant for the command. */
void supervisor_poll(struct supervisor *supervisor);

/* The file that a command name means, by PATH; NULL if there is none. The caller frees it. */
char *find_program(const char *name);
