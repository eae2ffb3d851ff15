/* Descriptors may be few, as under a low `ulimit -n`. Whatever keeps one open only for convenience
 * asks here first, so that there are always some left for opening a file for a moment. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

/* For one that has just been opened. The kernel hands out the lowest free number, so the number
 * tells how many are in use. */
static inline bool may_hold_descriptor(int descriptor)
{
    struct rlimit limit;

    return descriptor >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)descriptor < limit.rlim_cur / 2;
}
