/* The counts that `sonde stat` shows, for a whole run or one interval. */
#pragma once

#include "analysis/statistics.h"
#include "target/counting.h"

#include <stdio.h>

enum stat_style {
    STAT_TEXT,
    STAT_CSV,
    STAT_JSON,
};

struct stat_row {
    const struct event *event;
    uint32_t part;
    char thread[16];
    struct series count; /* scaled up for multiplexing; microseconds for a clock */
    double running;      /* the least share of the time for which it had a counter */
};

struct stat_report {
    enum stat_style style;
    enum split split;
    const char *subject;
    const char *note;      /* may be NULL */
    struct series elapsed; /* seconds */
    double interval_end;   /* seconds from the start; zero for a whole run */
    bool is_first;         /* of the intervals */
    VECTOR(struct stat_row) rows;
};

void print_stat_report(FILE *stream, const struct stat_report *report);
