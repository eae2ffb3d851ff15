/* How evenly cost falls on the members of a job: its ranks, or if it has none or one, its threads.
 * MPI and OpenMP wait by spinning, so their time is told from computing by the stack. */
#pragma once

#include "analysis/tree.h"

enum occupation {
    OCCUPATION_COMPUTING, /* none of the others */
    OCCUPATION_MPI,       /* in a call to MPI, whatever that does */
    OCCUPATION_OPENMP,    /* in the runtime itself, which is nearly all waiting */
    OCCUPATION_BLOCKED,   /* off the CPU, outside MPI and OpenMP */
    OCCUPATION_COUNT,
};

struct member {
    uint64_t id; /* a rank, or a thread's first row */
    uint64_t costs[OCCUPATION_COUNT];
};

/* A cost over all members, those without it too. */
struct spread {
    uint64_t least;
    uint64_t most;
    uint64_t sum;
    uint32_t slowest; /* an index into the members */
    uint32_t member_count;
    uint64_t current; /* of the member that is being added up */
};

struct function_spread {
    struct spread total;
    struct spread computing; /* the same without the waits */
    uint64_t self;
    bool is_application; /* seen outside MPI and OpenMP */
};

/* A line of the application that calls MPI. */
struct waiting_site {
    uint32_t caller; /* a frame */
    uint32_t call;   /* a function */
    struct spread cost;
};

struct balance {
    bool is_by_rank;
    VECTOR(struct member) members;
    VECTOR(struct function_spread) functions; /* by the tree's scopes */
    VECTOR(struct waiting_site) sites;
};

/* The tree is from tree_init, by function. */
void balance_init(struct balance *balance, const struct tree *tree);
void balance_deinit(struct balance *balance);
