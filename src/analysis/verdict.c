#include "analysis/verdict.h"

#include "analysis/census.h"
#include "profile/figures.h"

#include <math.h>
#include <sys/param.h>
#include <sys/wait.h>

/* The gate cannot pass while a row with this share might have slowed by any amount. It is a share
 * of the cost before, since after a large gain any fragment has a large share. */
#define MAJOR_SHARE 0.1
/* From here up, an exit status is how a shell says that a command did not start or was killed. */
#define FIRST_SHELL_STATUS 126

enum verdict judge_row(const struct comparison *comparison, const struct compared_row *row,
                       double limit)
{
    const struct change *change = &row->change;
    double allowed = limit * change->sides[BEFORE].mean;

    if (change_size(change) > allowed && change_is_significant(change))
        return VERDICT_REGRESSION;
    bool is_undecided = change_size(change) + change->margin > allowed && change->margin > allowed;
    double major_share = fmax(MAJOR_SHARE, comparison->options.least_share);
    bool is_major = fmax(change->sides[BEFORE].mean, change->sides[AFTER].mean) >=
                    major_share * whole_change(comparison)->sides[BEFORE].mean;
    return is_undecided && is_major ? VERDICT_TOO_NOISY : VERDICT_PASSED;
}

static const struct profile *profile_of(const struct comparison *comparison, enum side side)
{
    return comparison->trees[side].selection->profile;
}

/* The subject of a sentence about a run. The caller frees it. */
static char *run_name(const struct profile *profile, const struct run *run)
{
    if (run->flags & RUN_HAS_RANK)
        return format_text("rank %u", run->rank);
    return profile->runs.count > 1 ? format_text("run %td", run - profile->runs.items + 1)
                                   : copy_text("the run");
}

bool check_run_count(const struct profile *profile, struct error *flaw)
{
    CLEANUP(map_deinit) struct map ranks = {0};
    uint32_t rank_count = 0;

    vector_each (run, &profile->runs) {
        if (run->series_length > profile->runs.count)
            return fail(flaw, "it has only %zu of the series' %u runs", profile->runs.count,
                        run->series_length);
        if (run->flags & RUN_HAS_RANK)
            map_put(&ranks, run->rank, true);
        rank_count = MAX(rank_count, run->flags & RUN_HAS_RANK ? run->rank + 1 : 0);
        rank_count = MAX(rank_count, run->rank_count);
    }
    return ranks.count >= rank_count ||
           fail(flaw, "it has only %zu of the job's %u ranks", ranks.count, rank_count);
}

static bool is_ending_shared(const struct comparison *comparison, uint32_t wait_status)
{
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        vector_each (run, &profile_of(comparison, side)->runs) {
            if (!(run->flags & RUN_HAS_STATUS) || run->wait_status != wait_status)
                return false;
        }
    }
    return true;
}

/* Some programs, such as linters, exit non-zero after all of their work. That is believed if every
 * run exits alike and the cost has not fallen, as it would after an early failure. */
static bool is_usual_failure(const struct comparison *comparison, uint32_t wait_status,
                             double limit)
{
    const struct change *whole = whole_change(comparison);

    return WIFEXITED(wait_status) && WEXITSTATUS(wait_status) < FIRST_SHELL_STATUS &&
           is_ending_shared(comparison, wait_status) &&
           -change_size(whole) <= fmax(limit * whole->sides[BEFORE].mean, whole->margin);
}

static bool check_ending(const struct comparison *comparison, enum side side, const struct run *run,
                         double limit, struct error *flaw)
{
    AUTO_FREE char *name = run_name(profile_of(comparison, side), run);
    bool others_ended = profile_of(comparison, !side)->runs.items[0].flags & RUN_HAS_STATUS;

    if (!(run->flags & RUN_FINISHED))
        return fail(flaw, "%s is unfinished", name);
    /* An imported run has no times, and does not say how it ended. */
    if (!(run->flags & RUN_HAS_STATUS))
        return !others_ended || !(run->flags & RUN_HAS_TIMES) ||
               fail(flaw, "%s was not recorded to its end, as the other profile was", name);
    return !run->wait_status || is_usual_failure(comparison, run->wait_status, limit) ||
           fail(flaw, "%s %s", name, outcome_figure((int)run->wait_status).text);
}

struct coverage {
    uint64_t cost;
    uint64_t unseen; /* the part that is under [lost] or [unsampled] */
    uint64_t samples;
};

/* For each of a side's runs, whatever the filters. The caller frees the result. */
static struct coverage *measure_coverage(const struct comparison *comparison, enum side side)
{
    const struct profile *profile = profile_of(comparison, side);
    struct coverage *runs = allocate(comparison->runs[side], sizeof *runs);
    AUTO_FREE bool *is_unseen = allocate(profile->nodes.count, sizeof *is_unseen);
    uint32_t thread = 0;

    /* Waiting for a CPU often has no stack, and hides no work. */
    for (uint32_t id = 1; id < profile->nodes.count; id++)
        is_unseen[id] = stack_ends_in(profile, id, MARKER_LOST) ||
                        stack_ends_in(profile, id, MARKER_UNSAMPLED) ||
                        (is_unseen[profile->nodes.items[id].parent] &&
                         !stack_ends_in(profile, id, MARKER_OFF_CPU_RUNNABLE));
    vector_each (sample, &profile->samples) {
        thread = thread_for_run(sample, thread);
        struct coverage *run =
            &runs[comparison->runs[side] > 1 ? run_of_thread(profile, thread) - profile->runs.items
                                             : 0];
        run->samples += sample->quality != QUALITY_NOT_A_SAMPLE;
        if (sample->metric != comparison->trees[side].selection->metric)
            continue;
        run->cost += sample->weight;
        run->unseen += is_unseen[sample->stack] ? sample->weight : 0;
    }
    return runs;
}

static bool check_coverage(const struct comparison *comparison, enum side side, struct error *flaw)
{
    const struct profile *profile = profile_of(comparison, side);
    uint32_t metric = comparison->trees[side].selection->metric;
    AUTO_FREE struct coverage *runs = measure_coverage(comparison, side);
    bool is_job = comparison->runs[side] < profile->runs.count;

    for (size_t i = 0; i < comparison->runs[side]; i++) {
        const struct run *run = &profile->runs.items[i];
        AUTO_FREE char *name = is_job ? copy_text("the job") : run_name(profile, run);
        uint64_t lost = is_job ? add_up_runs(profile).lost : run->lost;
        if (!runs[i].cost)
            return fail(flaw, "%s has no %s", name,
                        profile_text(profile, profile->metrics.items[metric].name));
        if (runs[i].unseen > runs[i].cost / 2)
            return fail(flaw, "%s of %s is [lost] or [unsampled]",
                        share_figure(runs[i].unseen, runs[i].cost).text, name);
        /* Only lost time leaves a marker. Lost events leave nothing but their count. */
        if (!metric_is_time(profile, metric) && lost > runs[i].samples)
            return fail(flaw, "most samples of %s were lost", name);
    }
    return whole_change(comparison)->sides[side].mean > 0 ||
           fail(flaw, "the filters keep nothing of it");
}

/* Unlike time, none is a likely amount of the heap: a program may leak nothing. */
static bool check_heap(const struct profile *profile, struct error *flaw)
{
    vector_each (run, &profile->runs) {
        AUTO_FREE char *name = run_name(profile, run);
        if (run->unseen_allocator)
            return fail(flaw, "%s uses the allocator in %s, which cannot be seen", name,
                        profile_text(profile, run->unseen_allocator));
        if (run->lost_calls)
            return fail(flaw, "%s lost %s", name, counted(run->lost_calls, "call", "calls").text);
    }
    return profile->heap_blocks.count > 1 || fail(flaw, "it has no allocations");
}

bool check_side(const struct comparison *comparison, enum side side, double limit,
                struct error *flaw)
{
    vector_each (run, &profile_of(comparison, side)->runs) {
        if (!check_ending(comparison, side, run, limit, flaw))
            return false;
    }
    if (comparison->margins[side].variance_metric)
        return check_heap(profile_of(comparison, side), flaw);
    return check_coverage(comparison, side, flaw);
}
