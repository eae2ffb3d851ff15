/* Reading perf counters, and adding up the several that make one event's total. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define COUNT_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* As read with COUNT_FORMAT, and perhaps PERF_FORMAT_LOST. */
struct count {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t lost;
};

/* Zeroes on failure. */
struct count read_count(int descriptor);
struct count count_since(struct count earlier, struct count later);

/* A thread's counters for different CPUs are each enabled whenever the thread runs anywhere, so its
 * enabled time counts once, while their running times add up. */
struct count_sum {
    bool is_per_cpu_on_tasks;
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint32_t subject;
    uint64_t subject_enabled_ns;
};

/* Counts of one subject must be added one after another. */
void count_sum_add(struct count_sum *sum, uint32_t subject, struct count count);
/* The share of the time that the event had a counter: below 1 under multiplexing. */
double count_sum_share(const struct count_sum *sum);
