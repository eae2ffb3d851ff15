/* What the user asked to have measured, by `record`, `stat` or `top`. */
#pragma once

#include "target/target.h"

struct workload {
    struct target target;
    char **command; /* to run, or NULL. Beside another target, it only says how long to measure. */
    uint64_t duration_ns; /* zero for no limit */
    event_list events;
    text_vector event_files; /* with more names of events and metrics */
};

void workload_deinit(struct workload *workload);

/* Whether getrusage's counts for Sonde's children are counts of the target. */
bool workload_is_whole_command(const struct workload *workload);

/* The command line, or words for another kind of target. The caller frees it. */
char *describe_workload(const struct workload *workload, bool with_arguments);

/* Those of the command's words that name files, which it may read. They are not copied. */
text_vector workload_inputs(const struct workload *workload);
