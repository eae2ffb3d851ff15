/* What perf.data and its text share in turning perf's events into metrics. */
#pragma once

#include "base/clock.h"
#include "profile/profile.h"

#include <sys/param.h>

/* So that no sum overflows, whatever the file says. */
#define HEAVIEST_SAMPLE ((uint64_t)1 << 40)

/* A clock's period in whole microseconds. Each takes up the rounding of those before it, so that
 * their sum stays perf's. `sum_ns` starts at zero. */
static inline uint64_t next_period_us(uint64_t *sum_ns, uint64_t period_ns)
{
    uint64_t before_us = rounded_microseconds(*sum_ns);

    *sum_ns += period_ns;
    return MIN(rounded_microseconds(*sum_ns) - before_us, HEAVIEST_SAMPLE);
}

/* Reports rank by the first metric, so that becomes the first one with samples. Where a CPU has
 * that event on several kinds of core, it is the kind with the most. */
void put_sampled_metric_first(struct profile *profile);
