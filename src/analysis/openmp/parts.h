/* What the steps of put_openmp_in_context share. */
#pragma once

#include "analysis/openmp/openmp.h"

/* What a function of a runtime is for. */
enum runtime_call {
    CALL_OTHER,
    CALL_FORK,    /* opens a region, and may call its body */
    CALL_LAUNCH,  /* libomp's way from there to the body */
    CALL_INVOKE,  /* libomp's caller of the body, on any thread */
    CALL_JOIN,    /* ends a region, on the thread that opened it */
    CALL_BARRIER, /* waits for the team or for tasks */
    CALL_LOCK,    /* waits for a lock, or for its turn */
};

/* The enum runtime_call of each function. The caller frees the result. `*knows_libgomp` is set if
 * that runtime's file could be read. */
uint8_t *find_runtime_calls(const struct profile *profile, struct search *search,
                            bool *knows_libgomp);

/* A place where the runtime was seen to call the program. */
struct outlined_call {
    uint32_t location; /* in the function that was called */
    uint32_t site;     /* the program's call that opened the region; none on a worker */
    bool is_task;
};

typedef VECTOR(struct outlined_call) outlined_calls;

/* Gives the functions that were outlined names such as "region in solve at solve.c:12". */
void name_regions(struct profile *profile, const outlined_calls *calls, struct search *search);

/* Which bodies the program's calls of the runtime were seen to run. A site has several if it, or
 * the body, ends in a tail call. */
struct region_sites {
    struct map is_seen;           /* by site, which is none for a worker, and function */
    struct map regions;           /* by site: a location of its region, or SEVERAL_REGIONS */
    bool tells_barrier_from_idle; /* a worker's own stack does, as in libgomp */
};

#define SEVERAL_REGIONS UINT32_MAX

/* Replaces the runtime's frames. A worker's stacks then begin with [openmp: unknown caller] or
 * [openmp: idle]. */
void rewrite_stacks(struct profile *profile, struct region_sites *sites, struct search *search);

/* Puts the workers' stacks under their callers, and fills in the profile's teams. */
void join_workers(struct profile *profile, const struct region_sites *sites);

/* A location that stands for the whole of the function that another is in. */
uint32_t whole_function_location(struct profile *profile, uint32_t location);

static inline bool is_marker_location(const struct profile *profile, uint32_t id,
                                      enum marker marker)
{
    const struct location *location = &profile->locations.items[id];

    return location->kind == LOCATION_MARKER && location->address == marker;
}

static inline bool is_gnu_runtime(const char *module_name)
{
    return strstr(module_name, "libgomp") != NULL;
}
