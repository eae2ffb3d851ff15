#include "report/hints/hybrid_gain.h"

#include "analysis/selection.h"
#include "base/order.h"
#include "channel/loadable.h"

#include <sys/param.h>

/* System time that gets no caller under any engine: what comes before the library's start and after
 * its end, and about one tick, which may never find the task in the kernel. */
#define UNPLACED_US_OF_PROCESS 3000
#define UNPLACED_US_OF_THREAD 200
#define FIRST_STEPS 3

/* Where a stack began. */
enum origin {
    ORIGIN_ELSEWHERE, /* in a static program, or on one of Go's stacks */
    ORIGIN_LIBC,      /* in the dynamic C library, through which the library gets in */
    ORIGIN_UNKNOWN,   /* it was cut short, or is only a marker */
    ORIGIN_COUNT,
};

double share_on_libc(const struct profile *profile, uint32_t metric)
{
    AUTO_FREE uint8_t *origins = allocate(profile->nodes.count, 1);
    uint64_t costs[ORIGIN_COUNT] = {0};
    bool has_libc = false;

    vector_each (module, &profile->modules)
        has_libc |= module->role == ROLE_LIBC;
    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        struct node node = profile->nodes.items[id];
        const struct location *location = &profile->locations.items[node.location];
        if (profile->modules.items[location->module].role == ROLE_LIBC)
            origins[id] = ORIGIN_LIBC;
        else if (!node.parent && location->kind == LOCATION_MARKER)
            origins[id] = ORIGIN_UNKNOWN;
        else
            origins[id] = origins[node.parent];
    }
    vector_each (sample, &profile->samples)
        costs[origins[sample->stack]] += sample->metric == metric ? sample->weight : 0;
    if (!has_libc || !costs[ORIGIN_ELSEWHERE])
        return has_libc ? 1 : 0;
    return (double)costs[ORIGIN_LIBC] / (double)(costs[ORIGIN_LIBC] + costs[ORIGIN_ELSEWHERE]);
}

uint64_t bare_marker_cost(const struct profile *profile, uint32_t metric, enum marker marker)
{
    uint64_t cost = 0;

    vector_each (sample, &profile->samples) {
        struct node node = profile->nodes.items[sample->stack];
        const struct location *location = &profile->locations.items[node.location];
        if (sample->metric == metric && !node.parent && location->kind == LOCATION_MARKER &&
            location->address == marker)
            cost += sample->weight;
    }
    return cost;
}

/* A walk that fails within its first steps from JIT code followed a register that was no frame
 * pointer. That looks like a deep stack, but more of the stack would not help. */
static bool was_lost_in_jit_code(const struct profile *profile, uint32_t stack)
{
    const struct node *nodes = profile->nodes.items;
    uint32_t module = profile->locations.items[nodes[stack].location].module;

    if (profile->modules.items[module].kind != MODULE_JIT)
        return false;
    for (int step = 0; step < FIRST_STEPS && (stack = nodes[stack].parent); step++) {
        if (stack_ends_in(profile, stack, MARKER_TRUNCATED) ||
            stack_ends_in(profile, stack, MARKER_FRAMES_OMITTED))
            return true;
    }
    return false;
}

uint64_t count_deep_stacks(const struct profile *profile, const struct census *census,
                           uint32_t metric)
{
    uint64_t cut = census->by_quality[QUALITY_STACK_CUT];
    uint64_t lost_cost = 0;

    for (size_t i = 0; i < profile->samples.count && cut; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (sample->metric == metric && was_lost_in_jit_code(profile, sample->stack))
            lost_cost += sample->weight;
    }
    return saturating_sub(cut, lost_cost / MAX(profile->metrics.items[metric].period, 1));
}

static struct hybrid_gain gain_over_perf(const struct profile *profile, const struct census *census,
                                         uint32_t metric)
{
    uint64_t unplaced_us =
        census->processes * UNPLACED_US_OF_PROCESS + census->threads * UNPLACED_US_OF_THREAD;
    uint64_t system_us =
        saturating_sub(bare_marker_cost(profile, metric, MARKER_KERNEL), unplaced_us);
    double cut_us = (double)census->sums.user_us *
                    (double)count_deep_stacks(profile, census, metric) /
                    (double)MAX(census_samples(census), 1);

    if (!system_us && !census->by_quality[QUALITY_STACK_CUT])
        return (struct hybrid_gain){0};
    double share = share_on_libc(profile, metric);
    return (struct hybrid_gain){.system_time = (uint64_t)((double)system_us * share),
                                .cut_stacks = (uint64_t)(cut_us * share)};
}

static struct hybrid_gain gain_over_preload(const struct profile *profile,
                                            const struct census *census, uint32_t metric)
{
    bool perf_could_follow = false;

    vector_each (program, &profile->skipped_programs)
        perf_could_follow |=
            strcmp(profile_text(profile, program->reason), skip_reason(SKIP_PRIVILEGED)) != 0;
    if (!perf_could_follow)
        return (struct hybrid_gain){0};
    /* Their system time would have no callers either. */
    uint64_t unsampled_us =
        saturating_sub(bare_marker_cost(profile, metric, MARKER_UNSAMPLED),
                       census->sums.system_us + census->processes * UNPLACED_US_OF_PROCESS);
    return (struct hybrid_gain){.unsampled = unsampled_us};
}

struct hybrid_gain estimate_hybrid_gain(const struct profile *profile, const struct census *census,
                                        uint32_t metric)
{
    const char *engine = profile_text(profile, profile->runs.items[0].engine);

    /* Beside perf, the library takes only the samples of CPU time. */
    if (!(census->sums.flags & RUN_ALLOWS_HYBRID) || !metric_is_time(profile, metric))
        return (struct hybrid_gain){0};
    if (strcmp(engine, "perf") == 0)
        return gain_over_perf(profile, census, metric);
    if (strcmp(engine, "preload") == 0)
        return gain_over_preload(profile, census, metric);
    return (struct hybrid_gain){0};
}
