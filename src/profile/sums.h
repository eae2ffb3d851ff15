/* Samples added up by stack and metric, for when their times and threads no longer matter. They
 * grow with the number of stacks, not with time. */
#pragma once

#include "profile/profile.h"

/* All zeroes is empty. */
struct sample_sums {
    sample_list samples;
    struct map index;
};

void sample_sums_add(struct sample_sums *sums, const sample_list *samples);
void sample_sums_deinit(struct sample_sums *sums);
