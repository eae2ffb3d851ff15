/* How much more of a profile the hybrid engine would have placed. */
#pragma once

#include "analysis/census.h"

/* Costs in the metric that was asked for. */
struct hybrid_gain {
    uint64_t system_time; /* that would get its callers */
    uint64_t cut_stacks;  /* that would be whole */
    uint64_t unsampled;   /* of programs that the library stayed out of, which perf would sample */
};

struct hybrid_gain estimate_hybrid_gain(const struct profile *profile, const struct census *census,
                                        uint32_t metric);

/* The share of the sampled cost that is in code which the library can get into. */
double share_on_libc(const struct profile *profile, uint32_t metric);
/* The cost of a marker where it is a whole stack. */
uint64_t bare_marker_cost(const struct profile *profile, uint32_t metric, enum marker marker);
/* The samples whose stacks were cut and would be whole with more of the stack. */
uint64_t count_deep_stacks(const struct profile *profile, const struct census *census,
                           uint32_t metric);
