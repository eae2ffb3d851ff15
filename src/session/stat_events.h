/* Chooses what `sonde stat` counts: the user's events or the usual ones, those of -d, and those
 * that metrics need; and where each count is to come from. */
#pragma once

#include "session/stat.h"

enum count_origin {
    FROM_PERF,
    FROM_USAGE,   /* getrusage, where perf may not count it */
    FROM_CLOCK,   /* the elapsed time */
    FROM_NOWHERE, /* one of the usual events, which this machine or user cannot count */
};

struct stat_events {
    enum count_origin origins[MAX_EVENTS];
    metric_list metrics; /* whose inputs number the workload's events */
    char_vector note;
};

/* Completes the workload's events. Deinitialize `chosen` even if this fails. */
bool choose_stat_events(struct stat_events *chosen, struct workload *workload,
                        const struct stat_options *options, struct error *error);
void stat_events_deinit(struct stat_events *chosen);

/* getrusage has some counts for a whole command, in the kernel too, and needs no permission. */
bool count_from_usage(const struct event *event, const struct rusage *usage, double *count);
