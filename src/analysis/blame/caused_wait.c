#include "analysis/activity.h"
#include "analysis/blame/blame.h"

/* A thread that sleeps for all but this part of its life is a timer, which waits for work too. */
#define TIMER_DIVISOR 100
/* A main thread that does less than this part of its process's work polls for new clients. */
#define LISTENER_DIVISOR 4

/* Zero for a thread that is in no group that waits in that state. */
static uint64_t group_key(const struct blame *blame, const struct timeline *timeline,
                          enum thread_state state)
{
    const struct profile *profile = blame->profile;
    const struct run *run = run_of_thread(profile, timeline->row);

    if (state == STATE_TEAM)
        return team_of_thread(profile, timeline->row);
    if (state == STATE_SECTION)
        return profile->threads.items[timeline->row].process;
    if (!timeline->by_state[STATE_MPI])
        return 0;
    /* Ranks are recorded one by one, or all together with their launcher. */
    return run->flags & RUN_HAS_RANK ? pair_key(1, run->job)
                                     : pair_key(2, (uint32_t)(run - profile->runs.items));
}

/* As much of what was passed on to the group's waits as has no known cause stays with them. */
static void close_group(struct blame *blame, const struct group_waiting *group)
{
    double share = MIN(group->explained_us / MAX(group->owed_us, 1), 1);
    double own_us = group->only_passes_on ? 0 : group->own_us;

    blame->explained_us += share * own_us;
    for (size_t m = 0; group->owed_us > own_us && m < group->members->count; m++) {
        const struct timeline *member = group->members->items[m];
        for (uint32_t i = 0; i < member->count; i++) {
            uint32_t sample = member->samples[i];
            if (state_in(member, facts_at(blame, sample)) != group->state)
                continue;
            blame->caused_us[sample] += (float)((1 - share) * blame->to_pass_on_us[sample]);
            blame->to_pass_on_us[sample] = 0;
        }
    }
}

static void charge_groups(struct blame *blame, enum thread_state state, bool only_passes_on)
{
    AUTO_VECTOR VECTOR(struct ranked) by_group = {0};
    AUTO_VECTOR timeline_list members = {0};
    AUTO_FREE uint32_t *sections = NULL;
    struct peer_tables *tables = peer_tables_create(blame);

    for (uint32_t id = 1; id < blame->timelines.count; id++) {
        uint64_t key = group_key(blame, &blame->timelines.items[id], state);
        if (key && blame->timelines.items[id].count)
            vector_push(&by_group, {.key = key, .index = id});
    }
    vector_sort_by_key(&by_group);
    for (size_t next = 0; next < by_group.count; members.count = 0) {
        struct group_waiting group = {
            .members = &members, .state = state, .only_passes_on = only_passes_on};
        uint64_t waited_us = 0;
        for (uint64_t key = by_group.items[next].key;
             next < by_group.count && by_group.items[next].key == key; next++) {
            vector_push(&members, &blame->timelines.items[by_group.items[next].index]);
            waited_us += (*vector_last(&members))->by_state[state];
        }
        if (!waited_us || members.count < 2)
            continue;
        if (state == STATE_SECTION) {
            sections = sections ? sections : find_critical_sections(blame, state);
            charge_section_waits(blame, tables, sections, &group);
        } else {
            charge_long_waits(blame, tables, &group);
            charge_brief_waits(blame, tables, &group);
        }
        close_group(blame, &group);
    }
    peer_tables_destroy(tables);
}

static bool has_teams_in_ranks(const struct blame *blame)
{
    vector_each (timeline, &blame->timelines) {
        if (timeline->by_state[STATE_MPI] && timeline->by_state[STATE_TEAM])
            return true;
    }
    return false;
}

/* Each kind of waiting passes its blame on to the next: a team idles while its rank is in MPI, and
 * that waits for a rank whose team is uneven. */
static void charge_all(struct blame *blame)
{
    struct holders *holders = holders_create(blame);

    holders_charge(holders, blame);
    holders_pass_on(holders, blame);
    charge_groups(blame, STATE_TEAM, false);
    charge_groups(blame, STATE_MPI, false);
    if (has_teams_in_ranks(blame))
        charge_groups(blame, STATE_TEAM, true);
    charge_groups(blame, STATE_SECTION, false);
    holders_pass_on(holders, blame);
    holders_destroy(holders);
}

static bool is_timer(const struct timeline *timeline)
{
    return !timeline->is_main &&
           timeline->by_state[STATE_WORKING] < timeline->by_state[STATE_SLEEP] / TIMER_DIVISOR;
}

/* For each process, how long its threads worked. The caller frees the result. */
static uint64_t *work_by_process(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    uint64_t *work_us = allocate(profile->processes.count, sizeof *work_us);

    vector_each (timeline, &blame->timelines)
        work_us[profile->threads.items[timeline->row].process] += timeline->by_state[STATE_WORKING];
    return work_us;
}

/* A thread that others wait for is not idle, however it looks. */
static void find_idle(const struct blame *blame, const struct timeline *timeline, bool is_listener,
                      struct wait_totals *totals, bool *is_idle)
{
    for (uint32_t i = 0; i < timeline->count; i++) {
        uint32_t sample = timeline->samples[i];
        const struct stack_facts *facts = facts_at(blame, sample);
        enum thread_state state = state_in(timeline, facts);
        bool listens = is_listener && state == STATE_IO && facts->idleness == IDLE_UNLESS_MAIN;
        if (state != STATE_IDLE && !listens && (state != STATE_SLEEP || !is_timer(timeline)))
            continue;
        is_idle[sample] = caused_by(blame, sample) < 1;
        enum thread_state busy_state = state == STATE_IDLE ? STATE_OTHER : state;
        totals->by_state[state] -= sample_at(blame, sample)->weight;
        totals->by_state[is_idle[sample] ? STATE_IDLE : busy_state] +=
            sample_at(blame, sample)->weight;
    }
}

static void add_up_states(const struct blame *blame, struct wait_totals *totals, bool *is_idle)
{
    AUTO_FREE uint64_t *work_us = work_by_process(blame);

    vector_each (timeline, &blame->timelines) {
        uint32_t process = blame->profile->threads.items[timeline->row].process;
        bool is_listener = timeline->by_state[STATE_WORKING] < work_us[process] / LISTENER_DIVISOR;
        for (int state = 0; state < STATE_COUNT; state++)
            totals->by_state[state] += timeline->by_state[state];
        if (is_listener || is_timer(timeline) || timeline->by_state[STATE_IDLE])
            find_idle(blame, timeline, is_listener, totals, is_idle);
    }
}

static void blame_deinit(struct blame *blame)
{
    free(blame->stacks);
    vector_deinit(&blame->timelines);
    free(blame->timeline_of_thread);
    free(blame->sample_order);
    free(blame->caused_us);
    free(blame->to_pass_on_us);
    vector_deinit(&blame->lateness);
}

struct wait_totals find_caused_wait(struct profile *profile, struct search *search, bool drops_idle)
{
    CLEANUP(blame_deinit) struct blame blame = {.profile = profile, .search = search};
    struct wait_totals totals = {0};
    struct error unneeded;
    uint32_t wall_metric;

    if (!find_metric(profile, CAUSED_WAIT_METRIC, &totals.metric, &unneeded) ||
        profile->metrics.items[totals.metric].combining != COMBINING_INFERRED ||
        !find_metric(profile, WALL_TIME_METRIC, &wall_metric, &unneeded))
        return totals;
    AUTO_FREE bool *is_idle = allocate(profile->samples.count + 1, sizeof *is_idle);
    blame.caused_us = allocate(profile->samples.count + 1, sizeof *blame.caused_us);
    blame.to_pass_on_us = allocate(profile->samples.count + 1, sizeof *blame.to_pass_on_us);
    find_stack_facts(&blame);
    make_timelines(&blame, wall_metric);
    charge_all(&blame);
    add_up_states(&blame, &totals, is_idle);
    totals.is_known = true;
    totals.explained = (uint64_t)blame.explained_us;
    add_caused_samples(&blame, profile, totals.metric, drops_idle ? is_idle : NULL);
    return totals;
}
