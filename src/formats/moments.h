/* The samples of a selection's metric, for formats in which a sample has one time and no length. A
 * long wait becomes a series of them, so that a reader's timeline shows it where it was. */
#pragma once

#include "analysis/selection.h"

struct moment {
    uint64_t key; /* for the caller to sort by; at first, the time */
    uint64_t time_us;
    uint64_t weight;
    uint32_t thread;
    uint32_t step;
};

typedef VECTOR(struct moment) moment_list;

/* In order of time. */
moment_list list_moments(const struct selection *selection);
