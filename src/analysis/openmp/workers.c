/* Puts a worker's stack under the call that had its region open. The evidence is the samples of the
 * thread that opened it: what that was doing at the time, or else where it was seen to run the same
 * body. Where two callers are possible, the stack gets only the frames that they share. */
#include "analysis/openmp/history.h"
#include "analysis/openmp/parts.h"
#include "analysis/tree.h"
#include "base/order.h"

#include <sys/param.h>

#define MOST_NESTED_REGIONS 4
#define USUAL_PERIOD_US 1000
/* A thread that has no sample for so many periods was off the CPU. */
#define ABSENT_PERIODS 8
/* A sampled sleep also stands for shorter ones, so its length overstates it as evidence. */
#define PERIODS_A_SIGHTING 4
#define MOST_SIGHTINGS_A_SLEEP 64
#define SEVERAL_THREADS UINT32_MAX

struct stack_facts {
    uint32_t root;
    uint32_t outermost_team; /* the node of its first [openmp: workers inferred] */
    uint32_t body;           /* the node of its innermost region's body */
    uint32_t depth;          /* how many regions it has opened */
};

/* What is known of one body in one process. */
struct region {
    struct history history;
    uint32_t shared_stack; /* that all of its callers have */
};

struct process_facts {
    uint32_t opener; /* the thread that opens regions, or SEVERAL_THREADS */
    struct history history;
};

struct joiner {
    struct profile *profile;
    const struct region_sites *sites;
    uint32_t clock; /* the metric whose samples tell what threads did when */
    uint64_t period_us;
    bool sees_sleeps;
    uint32_t *first_rows;
    struct process_facts *processes;
    VECTOR(struct stack_facts) stacks;
    VECTOR(struct region) regions;
    struct map region_ids;  /* by process and function */
    struct map known_sites; /* those that were seen to run some body */
    struct map grafts;
    id_vector path;
};

static bool ends_in(const struct joiner *joiner, uint32_t node, enum marker marker)
{
    return is_marker_location(joiner->profile, joiner->profile->nodes.items[node].location, marker);
}

static bool is_marker_node(const struct profile *profile, uint32_t node)
{
    return profile->locations.items[profile->nodes.items[node].location].kind == LOCATION_MARKER;
}

static struct stack_facts facts_of(struct joiner *joiner, uint32_t stack)
{
    while (joiner->stacks.count <= stack) {
        uint32_t node = joiner->stacks.count;
        uint32_t parent = joiner->profile->nodes.items[node].parent;
        struct stack_facts facts =
            parent ? joiner->stacks.items[parent] : (struct stack_facts){.root = node};
        if (ends_in(joiner, node, MARKER_OPENMP_TEAM)) {
            facts.outermost_team = facts.depth++ ? facts.outermost_team : node;
        } else if (!is_marker_node(joiner->profile, node) &&
                   (ends_in(joiner, parent, MARKER_OPENMP_TEAM) ||
                    ends_in(joiner, parent, MARKER_OPENMP_NO_CALLER))) {
            facts.body = node;
        }
        vector_push(&joiner->stacks, facts);
    }
    return joiner->stacks.items[stack];
}

static uint32_t parent_of(const struct joiner *joiner, uint32_t node)
{
    return joiner->profile->nodes.items[node].parent;
}

static uint32_t location_of(const struct joiner *joiner, uint32_t node)
{
    return joiner->profile->nodes.items[node].location;
}

static uint32_t function_of(const struct joiner *joiner, uint32_t node)
{
    return profile_outer_function(joiner->profile, location_of(joiner, node));
}

static uint32_t process_of(const struct joiner *joiner, const struct sample *sample)
{
    return joiner->profile->threads.items[sample->thread].process;
}

static bool is_idle(struct joiner *joiner, uint32_t stack)
{
    return ends_in(joiner, facts_of(joiner, stack).root, MARKER_OPENMP_IDLE);
}

static bool lacks_caller(struct joiner *joiner, uint32_t stack)
{
    return ends_in(joiner, facts_of(joiner, stack).root, MARKER_OPENMP_NO_CALLER);
}

static bool is_off_cpu(const struct joiner *joiner, const struct sample *sample)
{
    return joiner->profile->functions.items[function_of(joiner, sample->stack)].kind ==
           FUNCTION_OFF_CPU;
}

/* A wait for a CPU has the stack of a sample that came later, so it shows nothing more. */
static bool is_evidence(const struct joiner *joiner, const struct sample *sample)
{
    return (sample->metric == joiner->clock || !sample->thread) &&
           !ends_in(joiner, sample->stack, MARKER_OFF_CPU_RUNNABLE);
}

static void add_sighting(const struct joiner *joiner, struct history *history,
                         const struct sample *sample, uint32_t caller)
{
    uint64_t asleep_us = is_off_cpu(joiner, sample) ? MIN(sample->weight, sample->time_us) : 0;

    history_add(
        history, joiner->first_rows[sample->thread],
        (struct sighting){.time_us = sample->time_us,
                          .begin_us = sample->time_us - asleep_us,
                          .caller = caller,
                          .count = 1 + MIN(asleep_us / joiner->period_us / PERIODS_A_SIGHTING,
                                           MOST_SIGHTINGS_A_SLEEP)});
}

static void find_teams(struct joiner *joiner)
{
    struct profile *profile = joiner->profile;
    AUTO_FREE bool *is_worker = allocate(profile->threads.count, sizeof *is_worker);

    vector_each (sample, &profile->samples) {
        uint32_t thread = joiner->first_rows[sample->thread];
        uint32_t *opener = &joiner->processes[process_of(joiner, sample)].opener;
        if (is_idle(joiner, sample->stack) || lacks_caller(joiner, sample->stack))
            is_worker[thread] = true;
        else if (thread && facts_of(joiner, sample->stack).depth &&
                 !is_marker_node(profile, facts_of(joiner, sample->stack).root))
            *opener = !*opener || *opener == thread ? thread : SEVERAL_THREADS;
    }
    vector_resize(&profile->thread_teams, profile->threads.count);
    for (uint32_t id = 1; id < profile->threads.count; id++) {
        uint32_t opener = joiner->processes[profile->threads.items[id].process].opener;
        uint32_t thread = joiner->first_rows[id];
        if (opener != SEVERAL_THREADS && (is_worker[thread] || thread == opener))
            profile->thread_teams.items[id] = opener;
    }
}

static void follow_openers(struct joiner *joiner)
{
    vector_each (sample, &joiner->profile->samples) {
        struct process_facts *process = &joiner->processes[process_of(joiner, sample)];
        struct stack_facts facts = facts_of(joiner, sample->stack);
        if (sample->thread && process->opener == joiner->first_rows[sample->thread] &&
            is_evidence(joiner, sample) && !is_marker_node(joiner->profile, facts.root))
            add_sighting(joiner, &process->history, sample, facts.outermost_team);
    }
    for (size_t id = 0; id < joiner->profile->processes.count; id++)
        history_finish(&joiner->processes[id].history);
}

/* The frames that two stacks begin with, and one more if they part within a function. */
static uint32_t shared_stack(struct joiner *joiner, uint32_t first, uint32_t second)
{
    uint32_t first_child = 0;
    uint32_t second_child = 0;

    while (first != second) {
        if (first > second) {
            first_child = first;
            first = parent_of(joiner, first);
        } else {
            second_child = second;
            second = parent_of(joiner, second);
        }
    }
    if (!first_child || !second_child ||
        function_of(joiner, first_child) != function_of(joiner, second_child))
        return first;
    return profile_node(joiner->profile, first,
                        whole_function_location(joiner->profile, location_of(joiner, first_child)));
}

static void forget_regions(struct joiner *joiner)
{
    vector_each (region, &joiner->regions)
        history_deinit(&region->history);
    vector_deinit(&joiner->regions);
    map_deinit(&joiner->region_ids);
}

/* Gathers where the regions that are nested so deep were opened from. */
static void follow_regions(struct joiner *joiner, uint32_t depth)
{
    vector_each (sample, &joiner->profile->samples) {
        uint32_t body = facts_of(joiner, sample->stack).body;
        while (body && facts_of(joiner, body).depth > depth)
            body = facts_of(joiner, parent_of(joiner, body)).body;
        uint32_t caller = parent_of(joiner, body);
        if (!ends_in(joiner, caller, MARKER_OPENMP_TEAM) || facts_of(joiner, body).depth != depth ||
            lacks_caller(joiner, body) || !is_evidence(joiner, sample))
            continue;
        uint32_t id = map_get_or_put(
            &joiner->region_ids, pair_key(process_of(joiner, sample), function_of(joiner, body)),
            joiner->regions.count + 1);
        add_sighting(joiner, &vector_slot(&joiner->regions, id - 1)->history, sample, caller);
        map_put(&joiner->known_sites, location_of(joiner, parent_of(joiner, caller)), true);
    }
    vector_each (region, &joiner->regions) {
        history_finish(&region->history);
        region->shared_stack = region->history.visits.items[0].caller;
        vector_each (visit, &region->history.visits)
            region->shared_stack = shared_stack(joiner, region->shared_stack, visit->caller);
    }
}

/* A stack with `anchor` in place of its outermost frame. */
static uint32_t graft(struct joiner *joiner, uint32_t anchor, uint32_t stack)
{
    uint32_t grafted = 0;

    joiner->path.count = 0;
    for (; parent_of(joiner, stack) && !grafted; stack = parent_of(joiner, stack)) {
        grafted = map_get(&joiner->grafts, pair_key(anchor, stack));
        if (!grafted)
            vector_push(&joiner->path, stack);
    }
    grafted = grafted ? grafted : anchor;
    while (joiner->path.count) {
        uint32_t node = joiner->path.items[--joiner->path.count];
        grafted = profile_node(joiner->profile, grafted, location_of(joiner, node));
        map_put(&joiner->grafts, pair_key(anchor, node), grafted);
    }
    return grafted;
}

/* A caller with the frame of its region below, if that is known. */
static uint32_t in_region(struct joiner *joiner, uint32_t caller)
{
    uint32_t region =
        map_get(&joiner->sites->regions, location_of(joiner, parent_of(joiner, caller)));

    return region && region != SEVERAL_REGIONS ? profile_node(joiner->profile, caller, region)
                                               : caller;
}

/* Whether a visit can be to a region with this body; with none, to any region. */
static bool may_run(const struct joiner *joiner, const struct visit *visit, uint32_t body)
{
    if (!visit || !visit->caller)
        return false;
    uint32_t site = location_of(joiner, parent_of(joiner, visit->caller));
    return !body || !map_get(&joiner->known_sites, site) ||
           map_get(&joiner->sites->is_seen, pair_key(site, body));
}

/* By what the opening thread was doing. None if that does not settle it. */
static uint32_t caller_by_time(const struct joiner *joiner, const struct history *opener,
                               uint64_t time_us, uint32_t body)
{
    struct visits_around around = history_at(opener, time_us);
    const struct visit *before = may_run(joiner, around.before, body) ? around.before : NULL;
    const struct visit *after = may_run(joiner, around.after, body) ? around.after : NULL;

    if (before && after && before != after) {
        /* Where sleeps are not sampled, a long gap is one at the end of the earlier region. */
        bool is_asleep =
            !joiner->sees_sleeps && after->begin_us - time_us > ABSENT_PERIODS * joiner->period_us;
        return is_asleep && before->is_steady ? before->caller : 0;
    }
    const struct visit *visit = before ? before : after;
    return visit && visit->is_steady ? visit->caller : 0;
}

/* By where the same body was seen to be run. */
static uint32_t anchor_by_region(struct joiner *joiner, const struct region *region,
                                 const struct history *opener, uint64_t time_us)
{
    struct visits_around around = history_at(&region->history, time_us);
    bool is_within = around.before == around.after;

    if (region->history.visits.count > 1)
        return is_within && around.before->is_steady
                   ? around.before->caller
                   : profile_marker_node(joiner->profile, region->shared_stack,
                                         MARKER_OPENMP_NO_CALLER);
    /* The opener may have slept through this region, after a call that was never sampled. */
    uint32_t caller = region->shared_stack;
    struct visits_around seen = history_at(opener, time_us);
    bool is_unwatched = !is_within && opener->visits.count &&
                        history_gap_us(opener, time_us) > ABSENT_PERIODS * joiner->period_us &&
                        !(seen.before && seen.before->caller == caller) &&
                        !(seen.after && seen.after->caller == caller);
    return is_unwatched ? profile_marker_node(joiner->profile, 0, MARKER_OPENMP_NO_CALLER) : caller;
}

/* The node below a stack's outermost one. */
static uint32_t second_node(struct joiner *joiner, uint32_t stack)
{
    uint32_t body = facts_of(joiner, stack).body;

    while (body && facts_of(joiner, body).depth)
        body = facts_of(joiner, parent_of(joiner, body)).body;
    return body;
}

/* What stands in place of a worker's [openmp: unknown caller], or none if nothing is known yet. */
static uint32_t find_anchor(struct joiner *joiner, const struct sample *sample, bool is_outermost)
{
    const struct profile *profile = joiner->profile;
    const struct history *opener = &joiner->processes[process_of(joiner, sample)].history;
    uint32_t function = function_of(joiner, second_node(joiner, sample->stack));
    uint32_t body = map_get(&joiner->sites->is_seen, pair_key(0, function)) ? function : 0;
    uint32_t id = map_get(&joiner->region_ids, pair_key(process_of(joiner, sample), body));
    bool is_sleep =
        is_off_cpu(joiner, sample) && !ends_in(joiner, sample->stack, MARKER_OFF_CPU_RUNNABLE);
    uint64_t time_us = saturating_sub(sample->time_us, is_sleep ? sample->weight / 2 : 0);
    const struct region *region = id ? &joiner->regions.items[id - 1] : NULL;

    if (metric_is_timeless(profile, sample->metric))
        return region && region->history.visits.count == 1 ? region->shared_stack : 0;
    uint32_t caller = is_outermost ? caller_by_time(joiner, opener, time_us, body) : 0;
    if (caller)
        return body ? caller : in_region(joiner, caller);
    return region ? anchor_by_region(joiner, region, opener, time_us) : 0;
}

/* A wait for a CPU is given the stack of the thread's next sample. A worker that spins by yielding
 * hardly runs, so that may be from a later region, which the opener shows not to have begun. */
static bool correct_early_wait(struct joiner *joiner, struct sample *sample)
{
    uint32_t process = process_of(joiner, sample);
    uint32_t body = function_of(joiner, second_node(joiner, sample->stack));
    struct visits_around around = history_at(&joiner->processes[process].history,
                                             saturating_sub(sample->time_us, sample->weight / 2));

    if (!ends_in(joiner, sample->stack, MARKER_OFF_CPU_RUNNABLE) ||
        !map_get(&joiner->region_ids, pair_key(process, body)) || !around.before ||
        around.before != around.after || !around.before->is_steady ||
        may_run(joiner, around.before, body))
        return false;
    uint32_t root = profile_marker_node(
        joiner->profile, 0, around.before->caller ? MARKER_UNSAMPLED : MARKER_OPENMP_IDLE);
    sample->stack = profile_node(joiner->profile, root, location_of(joiner, sample->stack));
    return true;
}

static void place_work(struct joiner *joiner)
{
    sample_list *samples = &joiner->profile->samples;
    AUTO_VECTOR VECTOR(size_t) unplaced = {0};

    for (size_t i = 0; i < samples->count; i++) {
        if (lacks_caller(joiner, samples->items[i].stack))
            vector_push(&unplaced, i);
    }
    for (uint32_t depth = 1; unplaced.count && depth <= MOST_NESTED_REGIONS; depth++) {
        size_t left = 0;
        follow_regions(joiner, depth);
        vector_each (index, &unplaced) {
            struct sample *sample = &samples->items[*index];
            if (depth == 1 && correct_early_wait(joiner, sample))
                continue;
            uint32_t anchor = find_anchor(joiner, sample, depth == 1);
            if (anchor)
                sample->stack = graft(joiner, anchor, sample->stack);
            else
                unplaced.items[left++] = *index;
        }
        unplaced.count = joiner->regions.count ? left : 0;
        forget_regions(joiner);
    }
}

static uint32_t at_barrier(struct joiner *joiner, uint32_t caller, uint32_t idle_stack)
{
    return graft(
        joiner,
        profile_marker_node(joiner->profile, in_region(joiner, caller), MARKER_OPENMP_BARRIER),
        idle_stack);
}

/* Moves the start of a wait, up to a time, into a sample of its own. */
static void cut_wait(sample_list *samples, struct sample *rest, uint64_t end_us, uint32_t stack)
{
    struct sample part = *rest;

    part.time_us = end_us;
    part.weight = saturating_sub(end_us, rest->time_us - rest->weight);
    part.stack = stack;
    if (!part.weight)
        return;
    vector_push(samples, part);
    rest->weight -= part.weight;
    rest->quality = QUALITY_NOT_A_SAMPLE;
}

/* Adds a wait of a worker, with the parts of it that fall in a region at that region's barrier. */
static void add_wait(struct joiner *joiner, sample_list *samples, struct sample wait)
{
    const struct history *opener = &joiner->processes[process_of(joiner, &wait)].history;
    bool is_span = is_off_cpu(joiner, &wait) && wait.weight && wait.weight <= wait.time_us;
    struct visits_around around = history_at(opener, wait.time_us - (is_span ? wait.weight : 0));

    if (!is_span) {
        if (around.after && around.before == around.after && around.after->caller &&
            around.after->is_steady)
            wait.stack = at_barrier(joiner, around.after->caller, wait.stack);
        vector_push(samples, wait);
        return;
    }
    for (const struct visit *visit = around.after;
         visit && visit <= vector_last(&opener->visits) && visit->begin_us < wait.time_us;
         visit++) {
        if (!visit->caller || !visit->is_steady)
            continue;
        cut_wait(samples, &wait, visit->begin_us, wait.stack);
        cut_wait(samples, &wait, MIN(visit->end_us, wait.time_us),
                 at_barrier(joiner, visit->caller, wait.stack));
    }
    cut_wait(samples, &wait, wait.time_us, wait.stack);
}

struct insertion {
    size_t before; /* an index into the samples */
    struct sample sample;
};

/* A worker of libomp waits in one place both for its team and for the next region. */
static void place_waits(struct joiner *joiner)
{
    sample_list *samples = &joiner->profile->samples;
    AUTO_VECTOR VECTOR(struct insertion) insertions = {0};
    AUTO_VECTOR sample_list parts = {0};
    size_t unmoved = samples->count;

    for (size_t i = 0; i < samples->count; i++) {
        if (!is_idle(joiner, samples->items[i].stack))
            continue;
        parts.count = 0;
        add_wait(joiner, &parts, samples->items[i]);
        for (size_t part = 0; part + 1 < parts.count; part++)
            vector_push(&insertions, {.before = i, .sample = parts.items[part]});
        samples->items[i] = *vector_last(&parts);
    }
    vector_resize(samples, samples->count + insertions.count);
    for (size_t left = insertions.count; left > 0; left--) {
        const struct insertion *insertion = &insertions.items[left - 1];
        struct sample *moved = samples->items + insertion->before;
        memmove(moved + left, moved, (unmoved - insertion->before) * sizeof *moved);
        moved[left - 1] = insertion->sample;
        unmoved = insertion->before;
    }
}

static void choose_clock(struct joiner *joiner)
{
    const struct profile *profile = joiner->profile;
    struct error unneeded;

    joiner->sees_sleeps = find_metric(profile, WALL_TIME_METRIC, &joiner->clock, &unneeded);
    if (!joiner->sees_sleeps && !find_metric(profile, CPU_TIME_METRIC, &joiner->clock, &unneeded))
        joiner->clock = 0;
    uint64_t period = profile->metrics.items[joiner->clock].period;
    joiner->period_us = period && metric_is_time(profile, joiner->clock) ? period : USUAL_PERIOD_US;
}

void join_workers(struct profile *profile, const struct region_sites *sites)
{
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, false);
    AUTO_FREE struct process_facts *processes =
        allocate(profile->processes.count, sizeof *processes);
    struct joiner joiner = {
        .profile = profile, .sites = sites, .first_rows = first_rows, .processes = processes};

    choose_clock(&joiner);
    find_teams(&joiner);
    follow_openers(&joiner);
    place_work(&joiner);
    if (!sites->tells_barrier_from_idle)
        place_waits(&joiner);
    for (size_t id = 0; id < profile->processes.count; id++)
        history_deinit(&processes[id].history);
    vector_deinit(&joiner.stacks);
    vector_deinit(&joiner.path);
    map_deinit(&joiner.known_sites);
    map_deinit(&joiner.grafts);
}
