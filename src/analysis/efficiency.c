#include "analysis/efficiency.h"

#include "analysis/activity.h"
#include "analysis/loss_causes.h"
#include "analysis/tree.h"
#include "base/order.h"
#include "base/text.h"

#include <math.h>
#include <sys/param.h>

#define MOST_SLICES (1 << 18)
#define SHORTEST_SLICE_US 1000
/* A thread outside a team counts if it has the CPU time of its run's busiest, divided by this.
 * Beside MPI or OpenMP it needs more, since libraries there start helpers that spin for a while. */
#define HELPER_DIVISOR 50
#define RUNTIME_HELPER_DIVISOR 4

/* What a stack means for the others. The first two are work, whether on a CPU or not. */
enum state {
    STATE_SERIAL,
    STATE_PARALLEL,
    STATE_IDLE,
    STATE_BARRIER,
    STATE_LOCK,
    STATE_MPI,
    STATE_YIELDING,
    STATE_OTHER, /* the runtime's own work, or time with no stack */
    STATE_COUNT,
};

/* One slice of one run. */
struct slice {
    float us[STATE_COUNT];
    float lost_us[LOSS_RANKS];
};

/* One slice of all the ranks. */
struct job_slice {
    double mpi_us;
    double work_us;
    double most_work_us; /* of any one rank */
};

struct judge {
    const struct selection *selection;
    const struct profile *profile;
    bool sees_sleeps;
    uint64_t slice_us;
    uint8_t *activities;
    uint8_t *states;
    bool *is_counted;  /* by thread */
    uint64_t *last_us; /* the time of each thread's last sample */
    VECTOR(struct slice) slices;
    VECTOR(struct job_slice) job_slices;
    double lost_us[LOSS_COUNT];
    struct step_losses *by_step;
    struct efficiency *result;
};

/* The samples of one run, and the threads that it had at hand. */
struct stretch {
    const struct sample *first;
    const struct sample *end;
    const struct run *run;
    struct span span;
    size_t width;
    bool has_regions;
    bool has_team;
};

/* Pools such as OpenBLAS's spin in this while they have no work. */
static bool is_yield(const struct profile *profile, uint32_t location)
{
    const struct function *function =
        &profile->functions.items[profile_outer_function(profile, location)];

    return profile->modules.items[function->module].role == ROLE_LIBC &&
           ends_with(profile_text(profile, function->name), "sched_yield");
}

static void find_states(struct judge *judge)
{
    static const uint8_t states[ACTIVITY_COUNT] = {
        [ACTIVITY_MPI] = STATE_MPI,
        [ACTIVITY_OPENMP_IDLE] = STATE_IDLE,
        [ACTIVITY_OPENMP_BARRIER] = STATE_BARRIER,
        [ACTIVITY_OPENMP_LOCK] = STATE_LOCK,
        [ACTIVITY_OPENMP_RUNTIME] = STATE_OTHER,
    };
    const struct profile *profile = judge->profile;
    AUTO_FREE bool *is_in_region = allocate(profile->nodes.count, sizeof *is_in_region);
    AUTO_FREE bool *has_code = allocate(profile->nodes.count, sizeof *has_code);

    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        struct node node = profile->nodes.items[id];
        is_in_region[id] = is_in_region[node.parent] ||
                           stack_ends_in(profile, id, MARKER_OPENMP_TEAM) ||
                           stack_ends_in(profile, id, MARKER_OPENMP_NO_CALLER);
        has_code[id] = has_code[node.parent] ||
                       profile->locations.items[node.location].kind != LOCATION_MARKER;
        if (judge->activities[id] != ACTIVITY_WORK)
            judge->states[id] = states[judge->activities[id]];
        else if (judge->states[node.parent] == STATE_YIELDING || is_yield(profile, node.location))
            judge->states[id] = STATE_YIELDING;
        else if (!has_code[id])
            judge->states[id] = STATE_OTHER;
        else
            judge->states[id] = is_in_region[id] ? STATE_PARALLEL : STATE_SERIAL;
    }
}

static bool is_kept(const struct judge *judge, const struct sample *sample)
{
    return sample->metric == judge->selection->metric && sample->thread &&
           judge->selection->thread_is_kept[sample->thread];
}

static bool is_off_cpu(const struct profile *profile, uint32_t stack)
{
    uint32_t function = profile_outer_function(profile, profile->nodes.items[stack].location);

    return profile->functions.items[function].kind == FUNCTION_OFF_CPU;
}

static size_t run_index(const struct profile *profile, uint32_t thread)
{
    return (size_t)(run_of_thread(profile, thread) - profile->runs.items);
}

static void choose_threads(struct judge *judge)
{
    const struct profile *profile = judge->profile;
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, true);
    AUTO_FREE uint64_t *cpu_us = allocate(profile->threads.count, sizeof *cpu_us);
    AUTO_FREE uint64_t *busiest_us = allocate(profile->runs.count, sizeof *busiest_us);
    bool has_teams = false;

    vector_each (sample, &profile->samples) {
        if (!is_kept(judge, sample))
            continue;
        judge->last_us[sample->thread] = MAX(judge->last_us[sample->thread], sample->time_us);
        if (judge->activities[sample->stack] == ACTIVITY_MPI || !is_off_cpu(profile, sample->stack))
            cpu_us[first_rows[sample->thread]] += sample->weight;
    }
    for (uint32_t id = 1; id < profile->threads.count; id++) {
        busiest_us[run_index(profile, id)] = MAX(busiest_us[run_index(profile, id)], cpu_us[id]);
        has_teams |= team_of_thread(profile, id) != 0;
    }
    for (uint32_t id = 1; id < profile->threads.count; id++) {
        bool has_runtime = has_teams || (run_of_thread(profile, id)->flags & RUN_HAS_RANK);
        bool is_busy =
            cpu_us[first_rows[id]] > busiest_us[run_index(profile, id)] /
                                         (has_runtime ? RUNTIME_HELPER_DIVISOR : HELPER_DIVISOR);
        judge->is_counted[id] =
            judge->selection->thread_is_kept[id] && (is_busy || team_of_thread(profile, id));
    }
}

/* Gives each run the time that its threads span, and the most that lived at once. */
static void measure_runs(const struct judge *judge, struct stretch *stretches)
{
    const struct selection *selection = judge->selection;
    const struct profile *profile = judge->profile;
    AUTO_VECTOR VECTOR(struct ranked) changes = {0};
    AUTO_FREE size_t *alive = allocate(profile->runs.count, sizeof *alive);

    for (uint32_t id = 1; id < profile->threads.count; id++) {
        const struct thread *thread = &profile->threads.items[id];
        uint64_t offset_us = selection->clock_offsets_us[id];
        uint64_t begin_us = MAX(thread->start_us + offset_us, selection->kept_span.begin_us);
        uint64_t end_us = MIN((thread->end_us ? thread->end_us : judge->last_us[id]) + offset_us,
                              selection->kept_span.end_us);
        if (!judge->is_counted[id] || begin_us >= end_us || end_us > UINT64_MAX / 2)
            continue;
        /* The low bit puts an end before a start at the same time. */
        vector_push(&changes, {.key = 2 * begin_us + 1, .index = run_index(profile, id)});
        vector_push(&changes, {.key = 2 * end_us, .index = run_index(profile, id)});
    }
    vector_sort_by_key(&changes);
    vector_each (change, &changes) {
        struct stretch *stretch = &stretches[change->index];
        if (!stretch->width)
            stretch->span.begin_us = change->key / 2;
        stretch->span.end_us = change->key / 2;
        alive[change->index] += change->key % 2 ? 1 : -1;
        stretch->width = MAX(stretch->width, alive[change->index]);
    }
    vector_each (sample, &profile->samples) {
        if (!sample->thread)
            continue;
        struct stretch *stretch = &stretches[run_index(profile, sample->thread)];
        stretch->run = run_of_thread(profile, sample->thread);
        stretch->has_regions |= judge->states[sample->stack] == STATE_PARALLEL;
        stretch->has_team |= team_of_thread(profile, sample->thread) != 0;
        /* Derived samples, such as the heap's, come after those of all the runs. */
        if (sample->metric != judge->selection->metric)
            continue;
        stretch->first = stretch->first ? stretch->first : sample;
        stretch->end = sample + 1;
    }
}

/* The slices that a sample covers. */
struct coverage {
    struct span span;
    size_t first;
    size_t end;
};

static struct coverage coverage_of(const struct judge *judge, const struct stretch *stretch,
                                   const struct sample *sample)
{
    if (!is_kept(judge, sample) || !judge->is_counted[sample->thread] ||
        run_of_thread(judge->profile, sample->thread) != stretch->run)
        return (struct coverage){0};
    struct span span = sample_span(judge->selection, sample);
    span.begin_us = MAX(span.begin_us, stretch->span.begin_us);
    span.end_us = MIN(span.end_us, stretch->span.end_us);
    if (span.begin_us >= span.end_us)
        return (struct coverage){0};
    return (struct coverage){.span = span,
                             .first = span.begin_us / judge->slice_us,
                             .end = (span.end_us - 1) / judge->slice_us + 1};
}

static double overlap_us(const struct judge *judge, struct span span, size_t slice)
{
    return (double)(MIN(span.end_us, (slice + 1) * judge->slice_us) -
                    MAX(span.begin_us, slice * judge->slice_us));
}

/* What a sample's own time is lost to, if the others do not decide that. */
static void count_own_time(struct judge *judge, uint32_t stack, uint64_t time_us)
{
    if (judge->activities[stack] == ACTIVITY_OPENMP_RUNTIME)
        judge->lost_us[LOSS_RUNTIME] += (double)time_us;
    else if (judge->activities[stack] != ACTIVITY_WORK)
        return;
    else if (judge->states[stack] == STATE_YIELDING)
        judge->lost_us[LOSS_YIELDING] += (double)time_us;
    else if (stack_ends_in(judge->profile, stack, MARKER_OFF_CPU_RUNNABLE))
        judge->lost_us[LOSS_NO_CPU] += (double)time_us;
    else if (is_off_cpu(judge->profile, stack))
        judge->lost_us[LOSS_BLOCKED] += (double)time_us;
    else
        judge->result->computing_us += time_us;
}

/* Without regions, all work is parallel. A team does not wait for a thread outside it. */
static enum state state_of(const struct judge *judge, const struct stretch *stretch,
                           const struct sample *sample)
{
    enum state state = judge->states[sample->stack];

    if (state != STATE_SERIAL)
        return state;
    if (!stretch->has_regions)
        return STATE_PARALLEL;
    return stretch->has_team && !team_of_thread(judge->profile, sample->thread) ? STATE_OTHER
                                                                                : STATE_SERIAL;
}

/* Gives the time that the samples cover. */
static uint64_t fill_slices(struct judge *judge, const struct stretch *stretch)
{
    uint64_t seen_us = 0;

    for (const struct sample *sample = stretch->first; sample != stretch->end; sample++) {
        struct coverage covered = coverage_of(judge, stretch, sample);
        enum state state = state_of(judge, stretch, sample);
        for (size_t at = covered.first; at < covered.end; at++)
            judge->slices.items[at].us[state] += (float)overlap_us(judge, covered.span, at);
        count_own_time(judge, sample->stack, covered.span.end_us - covered.span.begin_us);
        seen_us += covered.span.end_us - covered.span.begin_us;
    }
    return seen_us;
}

static double unseen_in(const struct judge *judge, const struct stretch *stretch, size_t at)
{
    double unseen_us = (double)stretch->width * overlap_us(judge, stretch->span, at);

    for (int state = 0; state < STATE_COUNT; state++)
        unseen_us -= judge->slices.items[at].us[state];
    return fmax(unseen_us, 0);
}

/* The time of those that others may be waiting for. */
static double busy_in(const struct judge *judge, size_t at)
{
    const struct slice *slice = &judge->slices.items[at];

    return slice->us[STATE_SERIAL] + slice->us[STATE_PARALLEL] + slice->us[STATE_MPI];
}

/* Shares a wait among what the run's other threads do in its slice. Gives what is left, which is
 * all of it if they do nothing. */
static double share_wait(struct judge *judge, size_t at, double wait_us, enum loss in_parallel)
{
    struct slice *slice = &judge->slices.items[at];
    double busy_us = busy_in(judge, at);

    if (busy_us <= 0)
        return wait_us;
    slice->lost_us[LOSS_SERIAL] += (float)(wait_us * slice->us[STATE_SERIAL] / busy_us);
    slice->lost_us[in_parallel] += (float)(wait_us * slice->us[STATE_PARALLEL] / busy_us);
    judge->job_slices.items[at].mpi_us += wait_us * slice->us[STATE_MPI] / busy_us;
    return 0;
}

/* Time with no sample is time off the CPU, or before a thread began. The kernel has counted how
 * much of it went in waiting for a CPU, but not when. That is taken first from the time in which
 * nobody ran, and then from that beside parallel work. */
static void share_unseen(struct judge *judge, const struct stretch *stretch, size_t first,
                         size_t end, uint64_t unseen_us)
{
    enum loss in_parallel = stretch->has_regions && !judge->sees_sleeps ? LOSS_ASLEEP : LOSS_UNEVEN;
    bool is_whole = !judge->selection->has_time_filter;
    double gaps_us = 0;
    double still_us = 0;
    double beside_us = 0;

    /* Samples' times are inexact, so the gaps between them add up to more than there was. */
    for (size_t at = first; at < end; at++)
        gaps_us += unseen_in(judge, stretch, at);
    for (size_t at = first; gaps_us > 0 && at < end; at++) {
        double gap_us = unseen_in(judge, stretch, at) * (double)unseen_us / gaps_us;
        /* A thread that runs for part of a slice does not wait for itself in the rest. */
        double others_us = fmin(gap_us, (double)(stretch->width - 1) * busy_in(judge, at));
        still_us += gap_us - others_us + share_wait(judge, at, others_us, in_parallel);
        beside_us += judge->slices.items[at].lost_us[in_parallel];
    }
    double paused_us =
        fmin(is_whole ? (double)(stretch->run->paused_us * stretch->width) : 0, still_us);
    double runnable_us = is_whole && !judge->sees_sleeps ? (double)stretch->run->runnable_us : 0;
    double from_still_us = fmin(runnable_us, still_us - paused_us);
    double from_beside_us = fmin(runnable_us - from_still_us, beside_us);

    judge->result->capacity_us -= (uint64_t)paused_us;
    judge->lost_us[LOSS_NO_CPU] += from_still_us + from_beside_us;
    judge->lost_us[LOSS_BLOCKED] += still_us - paused_us - from_still_us;
    for (size_t at = first; from_beside_us > 0 && at < end; at++)
        judge->slices.items[at].lost_us[in_parallel] *= (float)(1 - from_beside_us / beside_us);
}

static void judge_slice(struct judge *judge, size_t at)
{
    struct slice *slice = &judge->slices.items[at];
    struct job_slice *job = &judge->job_slices.items[at];
    double work_us = slice->us[STATE_SERIAL] + slice->us[STATE_PARALLEL];

    judge->lost_us[LOSS_RUNTIME] += share_wait(judge, at, slice->us[STATE_IDLE], LOSS_UNEVEN);
    if (work_us > 0 || !judge->sees_sleeps)
        slice->lost_us[LOSS_UNEVEN] += slice->us[STATE_BARRIER];
    else
        judge->lost_us[LOSS_RUNTIME] +=
            share_wait(judge, at, slice->us[STATE_BARRIER], LOSS_UNEVEN);
    slice->lost_us[LOSS_LOCKS] = slice->us[STATE_LOCK];
    for (int loss = 0; loss < LOSS_RANKS; loss++)
        judge->lost_us[loss] += slice->lost_us[loss];
    job->mpi_us += slice->us[STATE_MPI];
    job->work_us += work_us;
    job->most_work_us = fmax(job->most_work_us, work_us);
}

static void charge_run(struct judge *judge, const struct stretch *stretch)
{
    for (const struct sample *sample = stretch->first; sample != stretch->end; sample++) {
        enum state state = state_of(judge, stretch, sample);
        uint32_t step = judge->selection->step_of_stack[sample->stack];
        if (state > STATE_PARALLEL || step == DROPPED_STACK)
            continue;
        struct coverage covered = coverage_of(judge, stretch, sample);
        for (size_t at = covered.first; at < covered.end; at++) {
            const struct slice *slice = &judge->slices.items[at];
            double share = overlap_us(judge, covered.span, at) / slice->us[state];
            for (int loss = 0; loss < LOSS_RANKS; loss++) {
                if ((loss == LOSS_SERIAL) == (state == STATE_SERIAL))
                    judge->by_step[step].us[loss] += share * slice->lost_us[loss];
            }
        }
    }
}

static void judge_run(struct judge *judge, const struct stretch *stretch)
{
    size_t first = stretch->span.begin_us / judge->slice_us;
    size_t end = (stretch->span.end_us - 1) / judge->slice_us + 1;
    uint64_t capacity_us = stretch->width * (stretch->span.end_us - stretch->span.begin_us);

    memset(judge->slices.items + first, 0, (end - first) * sizeof *judge->slices.items);
    uint64_t seen_us = fill_slices(judge, stretch);
    judge->result->capacity_us += MAX(capacity_us, seen_us);
    judge->result->threads = judge->result->is_job ? judge->result->threads + stretch->width
                                                   : MAX(judge->result->threads, stretch->width);
    share_unseen(judge, stretch, first, end, saturating_sub(capacity_us, seen_us));
    for (size_t at = first; at < end; at++)
        judge_slice(judge, at);
    charge_run(judge, stretch);
}

static double lost_to_ranks(const struct judge *judge, size_t at)
{
    const struct job_slice *slice = &judge->job_slices.items[at];

    return judge->result->is_job
               ? slice->mpi_us * fmin(slice->most_work_us / (double)judge->slice_us, 1)
               : 0;
}

static void charge_ranks(struct judge *judge, const struct stretch *stretch)
{
    for (const struct sample *sample = stretch->first; sample != stretch->end; sample++) {
        uint32_t step = judge->selection->step_of_stack[sample->stack];
        if (state_of(judge, stretch, sample) > STATE_PARALLEL || step == DROPPED_STACK)
            continue;
        struct coverage covered = coverage_of(judge, stretch, sample);
        for (size_t at = covered.first; at < covered.end; at++)
            judge->by_step[step].us[LOSS_RANKS] += lost_to_ranks(judge, at) *
                                                   overlap_us(judge, covered.span, at) /
                                                   judge->job_slices.items[at].work_us;
    }
}

static void judge_runs(struct judge *judge)
{
    const struct profile *profile = judge->profile;
    AUTO_FREE struct stretch *stretches = allocate(profile->runs.count, sizeof *stretches);
    uint64_t end_us = 0;
    size_t ranks = 0;

    measure_runs(judge, stretches);
    for (size_t run = 0; run < profile->runs.count; run++) {
        stretches[run].width = stretches[run].run ? stretches[run].width : 0;
        end_us = MAX(end_us, stretches[run].span.end_us);
        ranks += stretches[run].width && (profile->runs.items[run].flags & RUN_HAS_RANK);
    }
    judge->result->is_job = ranks > 1;
    judge->result->has_times = profile->runs.items[0].flags & RUN_HAS_TIMES;
    judge->slice_us = MAX(SHORTEST_SLICE_US, end_us / MOST_SLICES);
    vector_resize(&judge->slices, end_us / judge->slice_us + 1);
    vector_resize(&judge->job_slices, judge->slices.count);
    for (size_t run = 0; run < profile->runs.count; run++) {
        if (stretches[run].width)
            judge_run(judge, &stretches[run]);
    }
    for (size_t run = 0; judge->result->is_job && run < profile->runs.count; run++)
        charge_ranks(judge, &stretches[run]);
    for (size_t at = 0; at < judge->job_slices.count; at++) {
        judge->lost_us[LOSS_RANKS] += lost_to_ranks(judge, at);
        judge->lost_us[LOSS_MPI] += judge->job_slices.items[at].mpi_us - lost_to_ranks(judge, at);
    }
}

void efficiency_init(struct efficiency *efficiency, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    const char *metric = profile_text(profile, profile->metrics.items[selection->metric].name);
    struct judge judge = {.selection = selection,
                          .profile = profile,
                          .sees_sleeps = strcmp(metric, WALL_TIME_METRIC) == 0,
                          .result = efficiency};

    *efficiency = (struct efficiency){0};
    if (!judge.sees_sleeps && strcmp(metric, CPU_TIME_METRIC) != 0)
        return;
    judge.activities = find_activities(profile);
    judge.states = allocate(profile->nodes.count, sizeof *judge.states);
    judge.is_counted = allocate(profile->threads.count, sizeof *judge.is_counted);
    judge.last_us = allocate(profile->threads.count, sizeof *judge.last_us);
    judge.by_step = allocate(selection->steps.count, sizeof *judge.by_step);
    find_states(&judge);
    choose_threads(&judge);
    judge_runs(&judge);
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        efficiency->lost_us[loss] = (uint64_t)llround(judge.lost_us[loss]);
    list_loss_causes(efficiency, selection, judge.by_step);
    free(judge.activities);
    free(judge.states);
    free(judge.is_counted);
    free(judge.last_us);
    free(judge.by_step);
    vector_deinit(&judge.slices);
    vector_deinit(&judge.job_slices);
}

void efficiency_deinit(struct efficiency *efficiency)
{
    vector_deinit(&efficiency->causes);
}
