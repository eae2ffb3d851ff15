/* Parallel efficiency: the share of its threads' time that a job spent computing, what the rest was
 * lost to, and in whose code. Time is cut into slices as long as a sample, and what threads lose in
 * a slice is put down to those that work in it. So a thread that is late in one phase and early in
 * the next is seen to be both, which totals would hide. */
#pragma once

#include "analysis/selection.h"

enum loss {
    /* These arise in the code that others wait for. */
    LOSS_SERIAL, /* a team has nothing to do while its opener is outside any region */
    LOSS_UNEVEN, /* threads have finished while others still work */
    LOSS_LOCKS,  /* they wait for OpenMP's locks */
    LOSS_ASLEEP, /* they sleep in a region, for one of those two reasons; only --wall shows which */
    LOSS_RANKS,  /* a rank is in MPI while others work */
    LOSSES_WITH_CAUSE,
    LOSS_MPI = LOSSES_WITH_CAUSE, /* all the ranks that are judged are in MPI */
    LOSS_RUNTIME,                 /* OpenMP's own work, and its waits when nobody works */
    LOSS_YIELDING,                /* spinning in sched_yield, outside MPI and OpenMP */
    LOSS_NO_CPU,                  /* ready to run, and waiting for a CPU */
    LOSS_BLOCKED,                 /* asleep for any other reason */
    LOSS_COUNT,
};

/* A function in which a loss arises. */
struct loss_cause {
    uint64_t lost_us;
    enum loss loss;
    uint32_t step;   /* one in the function */
    uint32_t caller; /* the function that it was mostly called by, or none */
};

struct efficiency {
    bool has_times;       /* otherwise sleeping cannot be told from waiting for a CPU */
    bool is_job;          /* several ranks were judged together */
    size_t threads;       /* how many were at hand; helpers that hardly run are not counted */
    uint64_t capacity_us; /* their time, from start to end; zero if the metric is not time */
    uint64_t computing_us;
    uint64_t lost_us[LOSS_COUNT];
    VECTOR(struct loss_cause) causes; /* the greatest first */
};

/* Filters on stacks only leave causes out. */
void efficiency_init(struct efficiency *efficiency, const struct selection *selection);
void efficiency_deinit(struct efficiency *efficiency);
