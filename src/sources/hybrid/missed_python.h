/* Notices a Python whose CPU samples stay with perf, and so have no Python frames. */
#pragma once

#include "sources/stream.h"

/* All zeroes is empty. */
struct missed_python {
    struct map processes;  /* by pid: an enum python_state */
    struct map sampled_us; /* by tid, in those processes */
    bool was_told;
};

void missed_python_deinit(struct missed_python *missed);

/* The library has begun to sample in this process. */
void missed_python_hear_from(struct missed_python *missed, uint32_t pid);
/* Is shown each record that is taken from perf, but samples only if they are of CPU time. It may
 * deliver one RECORD_PYTHON_REFUSAL. */
void missed_python_observe(struct missed_python *missed, const struct record *record,
                           const struct sink *sink);
