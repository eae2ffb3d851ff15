/* One run of `sonde record`, from opening its file to its summary. */
#pragma once

#include "cli/sampling.h"
#include "target/job.h"

struct record_options {
    struct sampling_options sampling;
    const char *path;
    struct job_place job;
    uint64_t runs; /* zero without --repeat */
};

/* Gives zero, or the exit status of a failure. */
int record_once(struct record_options *chosen, struct supervisor *supervisor, struct error *error);
