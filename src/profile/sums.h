/* Samples added up by stack and metric, where their times and threads are not needed. All zeroes is
 * empty. */
#pragma once

#include "profile/profile.h"

struct sample_sums {
    VECTOR(cost_vector) by_metric; /* each stack's cost */
    uint64_t by_quality[QUALITY_COUNT];
};

void sample_sums_add(struct sample_sums *sums, const sample_list *samples);
void sample_sums_merge(struct sample_sums *sums, const struct sample_sums *more);
/* Makes a profile's samples the sums: one for each stack and metric. */
void sample_sums_restore(const struct sample_sums *sums, struct profile *profile);
void sample_sums_deinit(struct sample_sums *sums);
