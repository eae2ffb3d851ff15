/* The lines that say what a profile is and how far to trust it, for the summary and for reports. */
#pragma once

#include "analysis/census.h"
#include "analysis/tree.h"

#include <stdio.h>

#define UNSAMPLED_CAUSES "static, setuid, sandboxed, another ABI or user, or out of timers"

/* "./app exited 0 after 2.61 s, 5 threads" */
void print_run_line(FILE *stream, const struct profile *profile, const struct census *census);
/* User, system, blocked and runnable time, if they were measured. */
void print_times_line(FILE *stream, const struct census *census);
/* "2,473 samples, none lost, 99.9% complete stacks" */
void print_samples_line(FILE *stream, const struct census *census);
/* What is said in place of a table when there is no sample. */
void print_no_samples(FILE *stream, const struct profile *profile, const struct census *census);

/* The blind spots that matter in this profile, each with what would cure it. `flat` is by function.
 */
void print_advice(FILE *stream, const struct tree *flat, const struct census *census);
