/* Counts over a whole profile, whatever the filters: its samples by the quality of their stacks,
 * its threads, processes and ranks, and its runs' times. Headings and advice are made from these.
 */
#pragma once

#include "analysis/usage.h"

struct census {
    uint64_t by_quality[QUALITY_COUNT];
    size_t processes;
    size_t threads;
    size_t ranks;
    bool is_finished;
    struct run sums; /* from add_up_runs */
    struct usage_totals usage;
};

struct census take_census(const struct profile *profile);
/* Times and counts over all runs, and the flags that all have. `elapsed` is the longest of a job's
 * ranks. */
struct run add_up_runs(const struct profile *profile);

uint64_t census_samples(const struct census *census);
uint64_t census_truncated(const struct census *census);

uint64_t metric_total(const struct profile *profile, uint32_t metric);

/* Why stacks of a quality are truncated: a key for JSON, and words. */
const char *truncation_key(enum quality quality);
const char *truncation_words(enum quality quality);
