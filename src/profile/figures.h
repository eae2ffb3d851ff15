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
/* In the unit that suits `scale_us`, so that a column has one unit. */
struct figure time_figure(uint64_t time_us, uint64_t scale_us);
/* A time, a size or a count, as the metric's unit has it. `scale` is the column's largest cost. */
struct figure cost_figure(const struct profile *profile, uint32_t metric, uint64_t cost,
                          uint64_t scale);
/* The same, unrounded: "1,003 us" */
struct figure exact_cost_figure(const struct profile *profile, uint32_t metric, uint64_t cost);
/* Never rounds up to 100.0%. */
struct figure share_figure(uint64_t part, uint64_t whole);
/* Three significant digits; "-" if it is not a number. */
struct figure ratio_figure(double ratio);
/* "12 KB", in powers of 1000 */
struct figure size_figure(uint64_t bytes);
/* "exited 0", "was killed by SIGSEGV" */
struct figure outcome_figure(int wait_status);
