/* Two profiles side by side. Scopes are matched by name, so the binaries may have been rebuilt or
 * renamed. Each side's cost is the mean of its runs; the ranks of a job are one run. */
#pragma once

#include "analysis/statistics.h"
#include "analysis/tree.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

struct comparison_options {
    unsigned grouping;
    bool by_path;    /* a tree of call paths, not a flat list */
    bool uses_total; /* inclusive cost, as a tree always does */
    double least_share;
    /* Optional: a function whose cost in each run is the yardstick for that run. */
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
    bool has_namesake; /* in another file */
    struct series costs[SIDE_COUNT];
    struct change change;
};

struct comparison {
    struct tree trees[SIDE_COUNT];
    size_t runs[SIDE_COUNT];
    /* Both sides have several runs; otherwise only the sampling error is known. */
    bool knows_spread;
    struct change elapsed;
    struct change cpu;
    VECTOR(struct compared_row) rows;
};

/* Deinitialize the comparison even if this fails. */
bool comparison_init(struct comparison *comparison, const struct selection *const sides[SIDE_COUNT],
                     const struct comparison_options *options, struct error *error);
void comparison_deinit(struct comparison *comparison);

static inline double change_size(const struct change *change)
{
    return change->sides[AFTER].mean - change->sides[BEFORE].mean;
}

static inline bool change_is_significant(const struct change *change)
{
    return change_size(change) > change->margin || -change_size(change) > change->margin;
}

/* Whether a row has at least a share of either side's whole. */
bool row_is_notable(const struct comparison *comparison, const struct compared_row *row,
                    double least_share);

/* The text by which a scope is matched across profiles. The caller frees it. */
char *matching_key(const struct tree *tree, const struct scope *scope,
                   const struct selection *other);
