/* Passes a signal that Sonde got on to the command, unless the command has had it already.
 *
 * Nothing in a signal says whether it was sent to one process or to a whole process group, session
 * or cgroup. So a small process, the relay, stands beside the command in all three. A signal that
 * the relay gets too has reached the command. Any other is passed on, a tenth of a second late,
 * since a sender such as systemd goes through the processes one by one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/signalfd.h>
#include <sys/types.h>

struct signal_relay {
    pid_t command;
    pid_t pid;    /* zero or less without a relay, when every signal is passed on at once */
    int requests; /* a pipe to it */
};

/* `words` must be the end of this process's own arguments. */
void signal_relay_init(struct signal_relay *relay, pid_t command, char *const *words);
/* Lets the relay exit while Sonde finishes, so that deinitializing need not wait. */
void signal_relay_dismiss(struct signal_relay *relay);
void signal_relay_deinit(struct signal_relay *relay);

/* The signal was sent at some time after `sent_after_ns`. */
void signal_relay_pass(const struct signal_relay *relay, const struct signalfd_siginfo *signal,
                       uint64_t sent_after_ns);

/* Stops this process as the command was stopped, so that a shell sees its job stop. Returns when
 * either of the two has been continued. */
void signal_relay_stop_with_command(const struct signal_relay *relay, int stop_signal);
