/* What a stack is doing for a parallel runtime. MPI and OpenMP often wait by spinning, so only the
 * stack tells their waiting from work. */
#pragma once

#include "profile/profile.h"

enum activity {
    ACTIVITY_WORK,           /* none of the others, whether on a CPU or off it */
    ACTIVITY_MPI,            /* in a call to MPI, whatever that does */
    ACTIVITY_OPENMP_IDLE,    /* a worker waits for the next region */
    ACTIVITY_OPENMP_BARRIER, /* a thread waits for the rest of its team, or for tasks */
    ACTIVITY_OPENMP_LOCK,    /* it waits to enter a critical or ordered section, or for a lock */
    ACTIVITY_OPENMP_RUNTIME, /* anything else in the runtime, such as handing out iterations */
    ACTIVITY_COUNT,
};

/* The activity of a stack that ends in a function, given that of the stack which called it. */
enum activity activity_in(const struct profile *profile, const struct function *function,
                          enum activity callers);

/* The enum activity of each stack, by its node. Every location must have a name, and OpenMP's
 * waits are told apart only after put_openmp_in_context. The caller frees the result. */
uint8_t *find_activities(const struct profile *profile);

/* Threads with the same number form an OpenMP team: one that opens regions, and its workers. It is
 * zero for any other thread, and where several threads open regions and the workers could be
 * anyone's. It is known after put_openmp_in_context. */
static inline uint32_t team_of_thread(const struct profile *profile, uint32_t thread)
{
    return thread < profile->thread_teams.count ? profile->thread_teams.items[thread] : 0;
}

/* Whether time in a module belongs to whoever called it. That holds for a marker too. */
static inline bool serves_its_caller(const struct profile *profile, uint32_t module)
{
    enum module_role role = profile->modules.items[module].role;

    return !module || role == ROLE_KERNEL || role == ROLE_LIBC || role == ROLE_SONDE;
}
