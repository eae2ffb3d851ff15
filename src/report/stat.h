/* The counts that `sonde stat` shows, for a whole run or one interval. Over repeated runs each
 * count is a series, with a mean and a spread. */
#pragma once

#include "analysis/statistics.h"
#include "events/metrics.h"
#include "target/counting.h"

#include <stdio.h>

enum stat_style {
    STAT_TEXT,      /* a table for people */
    STAT_CSV,       /* a line for each row, under one heading */
    STAT_JSON,      /* a line for each report */
    STAT_SEPARATED, /* the lines of `perf stat -x` */
};

struct stat_row {
    const struct event *event;
    uint32_t part; /* the CPU or thread ID, if the counts are split */
    char thread[16];
    struct series count;  /* scaled up for multiplexing; microseconds for a clock */
    double running_share; /* the least share of the time for which it had a counter */
    struct series running_ns;
};

struct stat_report {
    enum stat_style style;
    const char *separator; /* for STAT_SEPARATED */
    enum split split;
    const event_list *events;
    const metric_list *metrics; /* whose inputs number the events */
    text_vector unsupported;    /* the usual events that could not be counted */
    bool sees_kernel;
    const char *subject;
    const char *note; /* may be NULL */
    struct series elapsed_s;
    uint64_t peak_resident_bytes; /* of the largest process in any run; zero if not known */
    bool peak_is_exact;           /* otherwise it is an upper bound */
    double interval_end_s;        /* from the start; zero for a whole run */
    bool is_first;                /* of the intervals */
    VECTOR(struct stat_row) rows; /* by part, then in the order of the events */
};

void print_stat_report(FILE *stream, const struct stat_report *report);
void print_separated_stat(FILE *stream, const struct stat_report *report);
