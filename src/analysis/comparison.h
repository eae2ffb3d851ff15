/* Two profiles side by side: the cost of each scope before and after, and how sure the difference
 * is. Each side's cost is the mean of its runs; the ranks of a job are one run. */
#pragma once

#include "analysis/heap.h"
#include "analysis/matching.h"
#include "analysis/statistics.h"
#include "analysis/tree.h"

struct comparison_options {
    unsigned grouping;
    bool by_path;       /* a tree of call paths, not a flat list */
    bool uses_total;    /* inclusive cost, as a tree always does */
    double least_share; /* rows with less of both sides are left out */
    /* Optional: the reference function. Runs are scaled so that it costs the same in each. */
    const char *relative_to;
    bool divides_by_ranks;
};

struct change {
    struct estimate sides[SIDE_COUNT];
    double margin; /* the difference is after - before, give or take this */
};

/* Row 0 is the whole profile. In a tree, a row comes after its parent. */
struct compared_row {
    uint32_t parent;
    uint32_t depth;
    const struct tree *tree; /* that of a side which has it, for its name */
    uint32_t node;
    struct match match;
    struct series costs[SIDE_COUNT];
    double heap_variances[SIDE_COUNT]; /* of those costs' sum, for a metric of the heap */
    struct change change;              /* with a margin only in row 0 and the notable rows */
};

struct comparison {
    struct comparison_options options;
    struct matching matching;
    bool is_borrower; /* the matching, margins and trees belong to another comparison */
    struct heap_margins margins[SIDE_COUNT]; /* all zeroes for any other metric */
    struct tree trees[SIDE_COUNT];
    size_t runs[SIDE_COUNT];
    double sample_weights[SIDE_COUNT]; /* the cost that one sample stands for */
    /* Both sides have several runs; otherwise only the sampling error is known. */
    bool knows_spread;
    struct change elapsed_us;
    struct change cpu_us;
    VECTOR(struct compared_row) rows;
    /* The rows with the least share or more. Siblings go by the size of their change, each followed
     * by the rows under it. */
    id_vector notable;
};

/* The selections must outlive the comparison. Deinitialize it even if this fails. */
bool comparison_init(struct comparison *comparison, const struct selection *const sides[SIDE_COUNT],
                     const struct comparison_options *options, struct error *error);
/* The same sides by call path, apart from paths too small to be notable. `paths` borrows the trees
 * and names of `comparison`, which must outlive it. */
void comparison_init_paths(struct comparison *paths, struct comparison *comparison);
void comparison_deinit(struct comparison *comparison);

static inline const struct change *whole_change(const struct comparison *comparison)
{
    return &comparison->rows.items[0].change;
}

static inline double change_size(const struct change *change)
{
    return change->sides[AFTER].mean - change->sides[BEFORE].mean;
}

static inline bool change_is_significant(const struct change *change)
{
    return change_size(change) > change->margin || -change_size(change) > change->margin;
}
