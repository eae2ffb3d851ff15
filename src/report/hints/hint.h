/* A hint is a line of advice with the test of whether it applies. Each file of this folder has the
 * hints on one subject, and this is what they share. */
#pragma once

#include "analysis/census.h"
#include "analysis/tree.h"
#include "report/hints/hybrid_gain.h"

#include <stdio.h>

/* A blind spot is worth a line if it has both this share and this much time. */
#define NOTABLE_SHARE 0.05
#define NOTABLE_US 20000
/* How many more periods than its due a thread may go without a sample. */
#define SPARE_PERIODS 5
#define MOST_NAMED 3

struct situation {
    const struct profile *profile;
    const struct census *census;
    const struct run *sums;
    const struct tree *flat; /* NULL for the hints on having no samples */
    uint32_t metric;
    uint32_t module; /* for the hints on names: the module at hand */
    uint64_t unnamed_cost;
    struct hybrid_gain hybrid_gain;
};

struct hint {
    bool (*applies)(const struct situation *);
    const char *text;
    /* Optional: makes the text for a %s. */
    char *(*detail)(const struct situation *);
};

/* Prints the hint if it applies, and tells whether it did. */
bool offer(FILE *stream, const struct hint *hint, const struct situation *situation);
void offer_first(FILE *stream, const struct hint *hints, size_t count,
                 const struct situation *situation);

bool has_engine(const struct situation *situation, const char *name);
bool has_perf(const struct situation *situation);
bool is_timed(const struct situation *situation);
/* Only then can the user start it again with other options. */
bool is_command(const struct situation *situation);
bool skipped_programs(const struct situation *situation);
uint64_t period_of(const struct situation *situation);
bool has_share(const struct situation *situation, uint64_t cost, double share);
/* Whether this is more CPU time than the threads could have spent between two samples. */
bool is_beyond_short_threads(const struct situation *situation, uint64_t time_us);

bool may_raise_rate(const struct situation *situation);
char *high_rate_option(const struct situation *situation);
/* The option that multiplies the number of samples by `factor`. */
char *rate_option(const struct situation *situation, double factor);

void advise_on_blind_spots(FILE *stream, const struct situation *situation);
void advise_on_names(FILE *stream, struct situation situation);
void advise_on_no_samples(FILE *stream, const struct situation *situation);
