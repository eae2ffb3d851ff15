/* What record, stat and top share: the options that say what to measure, and following it to its
 * end. */
#pragma once

#include "cli/cli.h"
#include "target/launch.h"
#include "target/target.h"

struct measure_options {
    struct target target;
    char **command;
    uint64_t duration; /* nanoseconds; zero for no limit */
    text_vector event_lists;
    text_vector event_files;
    event_list events; /* filled once all options are read */
};

/* A child parser; its input is a struct measure_options. Parse with ARGP_IN_ORDER, so that the
 * command keeps its own options. */
extern const struct argp measure_parser;
void measure_options_deinit(struct measure_options *options);

/* The command line, or words for another kind of target. The caller frees it. */
char *describe_target(const struct measure_options *options, bool with_arguments);

/* Notices the end of the processes that were attached to. Other targets never end this way. */
struct process_watch {
    int descriptor; /* readable when one has ended */
    VECTOR(int) processes;
    size_t remaining;
};

void process_watch_init(struct process_watch *watch, const struct target *target);
void process_watch_deinit(struct process_watch *watch);

/* Forks the command, if there is one, and makes it the target, if no other was named. */
bool fork_command(struct measure_options *measure, struct supervisor *supervisor,
                  struct error *error);
/* Handles signals, and tells whether the command or the attached processes have ended, or the user
 * has had enough. */
bool measuring_has_ended(const struct measure_options *measure, struct supervisor *supervisor,
                         struct process_watch *attached);

/* The usage of all children that have been waited for, less an earlier reading. */
struct rusage children_usage(const struct rusage *before);

/* Gives the exit status that a command had, or dies of the same signal. */
int end_like_command(int wait_status);
