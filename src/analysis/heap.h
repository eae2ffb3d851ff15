/* The metrics of --memory, which a file holds only as blocks with lifetimes. Each selection turns
 * those into samples afresh, since what is live depends on its span of time:
 *
 * - Allocated bytes and allocations are sums.
 * - Peak bytes are those that were live when a run's heap was largest within the span. With a
 * filter on processes, it is their heap that decides the moment.
 * - Unfreed bytes were allocated within the span, and not freed by its end. */
#pragma once

#include "analysis/selection.h"

enum heap_measure {
    HEAP_ALLOCATED_BYTES,
    HEAP_ALLOCATIONS,
    HEAP_PEAK_BYTES,
    HEAP_UNFREED_BYTES,
    HEAP_UNFREED_BLOCKS,
    HEAP_MEASURE_COUNT,
    NOT_OF_HEAP = HEAP_MEASURE_COUNT,
};

enum heap_measure heap_measure_of(const struct profile *profile, uint32_t metric);
/* False if the profile was not recorded with --memory. */
bool find_heap_metric(const struct profile *profile, enum heap_measure measure, uint32_t *metric);

/* For selection_init, once it has applied the filters on processes and ranks. */
void derive_heap_samples(struct selection *selection);
/* Adds the metric that counts unfreed blocks, which only some formats want. */
void derive_unfreed_blocks(const struct selection *selection);

/* Around a step that moves samples to other stacks, so that it moves the blocks too. In between,
 * each block is a sample whose weight is its row. */
void lend_block_stacks(struct profile *profile);
void take_back_block_stacks(struct profile *profile);

/* When a block came and went, on the selection's clock. */
struct span block_lifetime(const struct selection *selection, const struct heap_block *block);

static inline bool span_holds(struct span span, uint64_t time_us)
{
    return span.begin_us <= time_us && time_us < span.end_us;
}

/* A stretch of time in which no pilot block came or went. */
struct heap_plateau {
    struct span span;
    double score;   /* the bytes that were surely live, by the pilots */
    bool only_grew; /* since the plateau before */
};

typedef VECTOR(struct heap_plateau) plateau_list;

/* In order of time, for the threads that `counts` marks. */
plateau_list find_plateaus(const struct selection *selection, const bool *counts);
/* The moment at which the heap was largest, by the pilots, among these plateaus and within a span.
 * `*score` is negative if there is none. */
uint64_t choose_peak(const struct heap_plateau *plateaus, size_t count, struct span within,
                     double *score);

/* A copy of a selection with one more metric, from which a cost's margin follows. A tree of the
 * copy has the same nodes as the same tree of the original. */
struct heap_margins {
    struct profile profile;
    struct selection selection;
    uint32_t variance_metric; /* in units of `unseen` */
    double unseen; /* the most that one sample stood for beyond itself; zero if all were exact */
};

/* False, with nothing to deinitialize, unless the selection's metric is the heap's. */
bool heap_margins_init(struct heap_margins *margins, const struct selection *selection);
void heap_margins_deinit(struct heap_margins *margins);

/* These two take a cost of the variance metric. */
double heap_variance(const struct heap_margins *margins, double cost);
/* The true cost is within so much of the estimate, 95 times in 100 or more. */
uint64_t heap_margin(const struct heap_margins *margins, uint64_t cost);
