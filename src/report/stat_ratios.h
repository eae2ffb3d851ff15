/* What `sonde stat` works out from its counts: the usual ratio beside each, and metrics. */
#pragma once

#include "report/stat.h"

/* The rows of one CPU or thread, or all where the counts are not split. */
struct stat_part {
    const struct stat_row *first;
    const struct stat_row *end;
};

/* Given all zeroes it moves to the first. False after the last. */
bool next_stat_part(const struct stat_report *report, struct stat_part *part);

/* NAN unless the row is of a clock of CPU time. */
double stat_cpu_time_ns(const struct stat_row *row);

struct ratio {
    double value;
    const char *key; /* for JSON; NULL if the event has no ratio */
    const char *words;
    const char *perf_words;
};

struct ratio usual_ratio(const struct stat_report *report, struct stat_part part,
                         const struct stat_row *row);

struct metric_value {
    double value;         /* not finite if it has none */
    double running_share; /* the least of its events' */
    bool is_pieced;       /* its events took turns, and so were counted at different times */
};

struct metric_value metric_value(const struct stat_report *report, struct stat_part part,
                                 const struct computed_metric *metric);
