/* The lines that say what a profile is and how far to trust it, for the summary and for reports. */
#pragma once

#include "analysis/census.h"
#include "analysis/tree.h"

#include <stdio.h>

/* A longer command line is cut short. */
#define LONGEST_COMMAND 60
#define UNSAMPLED_CAUSES "static, setuid, sandboxed, another ABI or user, or out of timers"

/* "./app exited 0 after 2.61 s, 5 threads" */
void print_run_line(FILE *stream, const struct profile *profile, const struct census *census);
/* User, system, blocked and runnable time, if they were measured. */
void print_times_line(FILE *stream, const struct census *census);
/* Peak resident memory and bytes read and written, if they were measured. */
void print_usage_line(FILE *stream, const struct census *census);
/* "2,473 samples, none lost, 99.9% complete stacks" */
void print_samples_line(FILE *stream, const struct census *census);
/* "cpu-time: 2.48 s". The caller frees it. */
char *describe_total(const struct profile *profile, uint32_t metric, uint64_t total);
/* "busybox (pid 4711): statically linked". The caller frees it. */
char *describe_skipped_program(const struct profile *profile,
                               const struct skipped_program *program);
