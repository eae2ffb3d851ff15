/* Numbers as people read them. A figure lasts to the end of the expression that made it. */
#pragma once

#include "profile/profile.h"

struct figure {
    char text[48];
};

/* 1,234,567 */
struct figure count_figure(uint64_t count);
/* "1 thread", "2 threads" */
struct figure counted(uint64_t count, const char *one, const char *many);
/* Microseconds, in the unit that suits `scale`, so that a column has one unit. */
struct figure time_figure(uint64_t microseconds, uint64_t scale);
struct figure cost_figure(const struct profile *profile, uint32_t metric, uint64_t cost,
                          uint64_t scale);
/* Never rounds up to 100.0%. */
struct figure share_figure(uint64_t part, uint64_t whole);
/* Three significant digits; "-" if it is not a number. */
struct figure ratio_figure(double ratio);
struct figure size_figure(uint64_t bytes);
/* "exited 0", "was killed by SIGSEGV" */
struct figure outcome_figure(int wait_status);
