/* This process's place in a parallel job, as its launcher tells it in environment variables. Sonde
 * links no MPI library for this, so it works under any of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct job_place {
    bool is_rank;
    uint32_t rank;
    uint32_t rank_count;    /* zero if unknown */
    uint32_t ranks_on_node; /* an estimate if the launcher does not say */
    /* The same on every rank and different for each launch, and fit for a file name; "" if the
     * launcher gives nothing to go by. */
    char name[64];
};

struct job_place find_job_place(void);
