/* `sonde stat`: counts events over one run of a workload or several, and prints the counts at the
 * end or at intervals. Where perf may not count an event, getrusage serves if it can. */
#pragma once

#include "report/stat.h"
#include "target/supervisor.h"

#define MOST_DETAIL 3

struct stat_options {
    const char *path;     /* NULL for stderr */
    uint64_t interval_ns; /* zero for one report at the end */
    bool is_cumulative;
    uint64_t runs;
    enum split split;
    enum stat_style style;
    const char *separator; /* for STAT_SEPARATED */
    unsigned detail;       /* how often -d was given */
    text_vector metrics;   /* lists of names */
};

/* Counts the supervisor's workload. Gives zero, or the exit status of a failure. */
int count_events(struct supervisor *supervisor, const struct stat_options *options,
                 struct error *error);
