#include "analysis/census.h"

#include <sys/param.h>

struct run add_up_runs(const struct profile *profile)
{
    struct run sums = {.flags = UINT32_MAX};

    vector_each (run, &profile->runs) {
        /* A job's ranks run at the same time, and other runs one after another. */
        bool is_rank = run->flags & RUN_HAS_RANK;
        sums.flags &= run->flags;
        sums.elapsed_us =
            is_rank ? MAX(sums.elapsed_us, run->elapsed_us) : sums.elapsed_us + run->elapsed_us;
        sums.busiest_us =
            is_rank ? MAX(sums.busiest_us, run->busiest_us) : sums.busiest_us + run->busiest_us;
        sums.user_us += run->user_us;
        sums.system_us += run->system_us;
        sums.blocked_us += run->blocked_us;
        sums.runnable_us += run->runnable_us;
        sums.paused_us += run->paused_us;
        sums.lost += run->lost;
        sums.throttled += run->throttled;
        sums.unsampled_programs += run->unsampled_programs;
        sums.python_refusal = sums.python_refusal ? sums.python_refusal : run->python_refusal;
    }
    return sums;
}

struct census take_census(const struct profile *profile)
{
    struct census census = {.sums = add_up_runs(profile), .usage = add_up_usage(profile)};

    census.is_finished = census.sums.flags & RUN_FINISHED;
    vector_each (run, &profile->runs)
        census.ranks += (run->flags & RUN_HAS_RANK) != 0;
    for (size_t i = 1; i < profile->processes.count; i++)
        census.processes += !profile->processes.items[i].continues;
    for (size_t i = 1; i < profile->threads.count; i++)
        census.threads += !profile->threads.items[i].continues;
    memcpy(census.by_quality, profile->summed, sizeof census.by_quality);
    vector_each (sample, &profile->samples)
        census.by_quality[sample->quality]++;
    return census;
}

uint64_t census_truncated(const struct census *census)
{
    uint64_t count = 0;

    for (int quality = QUALITY_FIRST_TRUNCATED; quality < QUALITY_COUNT; quality++)
        count += census->by_quality[quality];
    return count;
}

uint64_t census_samples(const struct census *census)
{
    return census->by_quality[QUALITY_COMPLETE] + census->by_quality[QUALITY_INFERRED] +
           census->by_quality[QUALITY_IMPORTED] + census_truncated(census);
}

uint64_t metric_total(const struct profile *profile, uint32_t metric)
{
    uint64_t total = 0;

    vector_each (sample, &profile->samples)
        total += sample->metric == metric ? sample->weight : 0;
    return total;
}

static const struct {
    const char *key;
    const char *words;
} truncations[QUALITY_COUNT] = {
    [QUALITY_STACK_CUT] = {.key = "stack_cut",
                           .words = "went beyond the part of the stack that was copied"},
    [QUALITY_NO_RULE] = {.key = "no_rule",
                         .words = "met code whose frame neither tables nor instructions describe"},
    [QUALITY_UNKNOWN_CODE] = {.key = "unknown_code",
                              .words = "led to an address in no readable code"},
    [QUALITY_BAD_FRAME] = {.key = "bad_frame", .words = "led to something that cannot be a caller"},
    [QUALITY_UNKNOWN_REGISTER] = {.key = "unknown_register",
                                  .words = "needed a register that was not known"},
    [QUALITY_NO_STACK] = {.key = "no_stack", .words = "were recorded without a stack"},
};

const char *truncation_key(enum quality quality)
{
    return truncations[quality].key;
}

const char *truncation_words(enum quality quality)
{
    return truncations[quality].words;
}
