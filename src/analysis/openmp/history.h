/* Which call had a region open when, as far as the samples of the threads that opened it show. A
 * caller is the node of its [openmp: workers inferred], or none for code outside any region. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

/* One sample of an opening thread. */
struct sighting {
    uint64_t time_us;
    uint64_t begin_us; /* earlier, for a sleep */
    uint32_t caller;
    uint32_t count; /* how many samples it is as good as */
};

/* Sightings of one caller, with no other's between them. */
struct visit {
    uint64_t begin_us;
    uint64_t end_us;
    uint32_t caller;
    uint32_t count;
    /* Callers that take turns faster than samples come also make short visits, by chance. This one
     * is no such accident, so the caller held all through it. */
    bool is_steady;
};

/* All zeroes is empty. Add the sightings, then finish it. */
struct history {
    VECTOR(struct sighting) sightings;
    VECTOR(struct visit) visits;
    uint32_t thread;
    bool is_unordered; /* several threads were seen, or the samples have no times */
};

void history_add(struct history *history, uint32_t thread, struct sighting sighting);
void history_finish(struct history *history);
void history_deinit(struct history *history);

/* The visits on each side of a time, which are the same if it falls in one. Either may be NULL. */
struct visits_around {
    const struct visit *before;
    const struct visit *after;
};

struct visits_around history_at(const struct history *history, uint64_t time_us);

/* How long it is from the sighting before a time to the one after. */
uint64_t history_gap_us(const struct history *history, uint64_t time_us);
