/* A database on its way out: a selection's samples, arranged by HPCToolkit's threads and contexts.
 * Each of the files is written from it. */
#pragma once

#include "analysis/selection.h"
#include "formats/hpctoolkit/conventions.h"
#include "formats/hpctoolkit/layout.h"

/* hpcprof's scopes, in its order. A value's ID is its metric's place times their number, plus one
 * of these. */
enum value_scope {
    SCOPE_POINT,     /* the context's own cost */
    SCOPE_FUNCTION,  /* with that of the loops and lines in it */
    SCOPE_LEX_AWARE, /* the same, but a loop leaves out its inner loops: hpcviewer's "exclusive" */
    SCOPE_EXECUTION, /* with everything below it */
    SCOPE_COUNT,
};

/* A context's index is its ID, and is above its parent's. One whose parent is 0 is an entry. */
struct context {
    uint32_t parent;
    uint16_t type;     /* enum db_context_type */
    uint16_t relation; /* enum db_relation */
    uint32_t
        subject; /* a line's file; an entry's type; or a function, which may stand for a loop */
    uint32_t line;
};

/* All that is needed of a sample, so that one thread's lie together in memory. */
struct placed_sample {
    uint64_t end_us; /* both are on the selection's clock */
    uint64_t begin_us;
    uint64_t weight;
    uint32_t metric;
    uint32_t context;
};

/* One thread's cost in one context and metric, in each scope. */
struct cell {
    uint64_t key; /* the context, and then the metric's place */
    uint64_t costs[SCOPE_COUNT];
};

typedef VECTOR(struct cell) cell_list;

static inline uint32_t cell_context(const struct cell *cell)
{
    return cell->key >> 32;
}

static inline uint32_t cell_place(const struct cell *cell)
{
    return (uint32_t)cell->key;
}

struct draft_thread {
    uint32_t thread; /* its last row; zero for time that no thread is known to have used */
    uint32_t run;
    uint32_t number; /* within its rank */

    VECTOR(struct placed_sample) samples; /* in order of time */
    cell_list cells;                      /* in order of their keys */
};

struct draft {
    const struct selection *selection;
    VECTOR(struct context) contexts;
    VECTOR(struct draft_thread) threads; /* each is the profile with the next index */
};

void draft_init(struct draft *draft, const struct selection *selection);
void draft_deinit(struct draft *draft);
/* A part of draft_init: gives each thread the cells that follow from its samples. */
void add_up_cells(struct draft *draft);

/* The chosen metric trades places with the first, which readers show by default. So this goes from
 * a metric to its place and back. */
static inline uint32_t metric_place(const struct draft *draft, uint32_t metric)
{
    if (metric == draft->selection->metric)
        return 0;
    return metric ? metric : draft->selection->metric;
}

/* Each of these fills an empty vector with a file. */
void write_meta_db(byte_vector *file, const struct draft *draft);
void write_profile_db(byte_vector *file, const struct draft *draft);
void write_cct_db(byte_vector *file, const struct draft *draft);
/* This leaves it empty if the chosen metric's samples have no times. */
void write_trace_db(byte_vector *file, const struct draft *draft);
/* How hpcviewer and Hatchet are to present the metrics. */
void write_taxonomy(byte_vector *file, const struct draft *draft);

/* A part of write_meta_db. */
void write_metrics_section(byte_vector *file, const struct draft *draft);
