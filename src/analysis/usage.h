/* What a profile's readings of resident memory and I/O come to. */
#pragma once

#include "profile/profile.h"

/* A peak of zero is not known. */
struct usage_totals {
    uint64_t peak_process_bytes; /* the most that any one process had resident */
    uint64_t peak_total_bytes;   /* the most that all had at once, as far as the readings show */
    uint64_t read_bytes;
    uint64_t written_bytes;
};

struct usage_totals add_up_usage(const struct profile *profile);

/* When each run began, on a clock that the ranks of a job share. The caller frees the result. */
uint64_t *run_offsets_us(const struct profile *profile);
