/* What no profile may exceed, whatever its format, so that the work on a small file stays small.
 * docs/limits.md lists these. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define MAX_STRING_LENGTH (256 * KIB)
#define MAX_METRICS 1024
#define MAX_STACK_DEPTH ((uint32_t)1 << 20)
#define MAX_INLINE_DEPTH 1024
#define MAX_LOOP_DEPTH 64
#define MAX_COSTS ((size_t)1 << 28)

/* Sums and trees have a cost for each metric in each stack. */
static inline bool profile_costs_fit(const struct profile *profile)
{
    return profile->metrics.count * profile->nodes.count <= MAX_COSTS;
}

/* The error is a predicate that follows the file's name. */
bool profile_check_limits(const struct profile *profile, struct error *error);

/* For each frame, the length of its chain of inlined functions. The caller frees the result. */
uint32_t *profile_inline_depths(const struct profile *profile);
