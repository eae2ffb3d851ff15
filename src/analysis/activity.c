#include "analysis/activity.h"

#include "base/text.h"

#include <strings.h>

/* MPI reserves the upper-case names, but an application may have an mpi_setup of its own.
 * Some of Open MPI's calls end in a jump to a function of its own. */
static bool is_mpi_call(const char *name, enum module_role role)
{
    if (role == ROLE_MPI)
        return !strncasecmp(name, "MPI_", 4) || !strncasecmp(name, "PMPI_", 5) ||
               starts_with(name, "ompi_");
    return starts_with(name, "MPI_") || starts_with(name, "PMPI_");
}

enum activity activity_in(const struct profile *profile, const struct function *function,
                          enum activity callers)
{
    enum module_role role = profile->modules.items[function->module].role;

    if (callers == ACTIVITY_MPI || is_mpi_call(profile_text(profile, function->name), role))
        return ACTIVITY_MPI;
    if (function_is_marker(function, MARKER_OPENMP_IDLE))
        return ACTIVITY_OPENMP_IDLE;
    if (function_is_marker(function, MARKER_OPENMP_BARRIER))
        return ACTIVITY_OPENMP_BARRIER;
    if (function_is_marker(function, MARKER_OPENMP_LOCK))
        return ACTIVITY_OPENMP_LOCK;
    if (role == ROLE_OPENMP)
        return ACTIVITY_OPENMP_RUNTIME;
    return serves_its_caller(profile, function->module) ? callers : ACTIVITY_WORK;
}

uint8_t *find_activities(const struct profile *profile)
{
    uint8_t *activities = allocate(profile->nodes.count, sizeof *activities);

    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        struct node node = profile->nodes.items[id];
        activities[id] = activity_in(
            profile, &profile->functions.items[profile_outer_function(profile, node.location)],
            activities[node.parent]);
    }
    return activities;
}
