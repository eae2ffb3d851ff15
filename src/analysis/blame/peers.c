/* Charges a group's long waits to the members that worked meanwhile. Time is cut into slots of
 * about half a period, and each slot's waiting is divided evenly among those that work in it. */
#include "analysis/blame/peers.h"

/* A thread that waits for a share q of its time has, by chance, runs of 1/(1 - q) waiting samples
 * however brief its waits are. A run counts as one wait if it is so many times longer than that. */
#define RUN_OVER_CHANCE 5
#define SUREST_RUN 32
/* Samples that are at most so many periods apart show one stretch of waiting or of work. */
#define WIDEST_GAP 8
#define MOST_SLOTS_PER_SAMPLE 8
/* Less in a slot is an error of rounding. */
#define LEAST_WAITING_US 0.01

struct slots {
    struct blame *blame;
    struct peer_tables *tables;
    struct group_waiting *group;
    uint64_t origin_us;
    unsigned shift;
    size_t count;
};

/* A member's consecutive samples in the group's state. */
struct wait {
    const struct timeline *member;
    uint32_t position; /* of the first */
    struct span span;
    uint64_t own_us;
    double looks;         /* how many samples and polls found it waiting */
    uint64_t runnable_us; /* since the last of those */
    double passed_on_us;
};

struct peer_tables *peer_tables_create(const struct blame *blame)
{
    struct peer_tables *tables = allocate(1, sizeof *tables);

    tables->paths = allocate(blame->path_count, sizeof *tables->paths);
    return tables;
}

void peer_tables_destroy(struct peer_tables *tables)
{
    free(tables->paths);
    vector_deinit(&tables->listed_paths);
    vector_deinit(&tables->waiting_us);
    vector_deinit(&tables->workers);
    vector_deinit(&tables->arrivals);
    vector_deinit(&tables->progress);
    free(tables);
}

static void lay_out_slots(struct slots *slots)
{
    const struct blame *blame = slots->blame;
    struct peer_tables *tables = slots->tables;
    uint64_t end_us = 0;
    size_t samples = 0;

    slots->origin_us = UINT64_MAX;
    vector_each (member, slots->group->members) {
        const struct sample *first = sample_at(blame, (*member)->samples[0]);
        const struct sample *last = sample_at(blame, (*member)->samples[(*member)->count - 1]);
        slots->origin_us = MIN(slots->origin_us, (*member)->clock_offset_us +
                                                     saturating_sub(first->time_us, first->weight));
        end_us = MAX(end_us, (*member)->clock_offset_us + last->time_us);
        samples += (*member)->count;
    }
    uint64_t length_us = saturating_sub(end_us, slots->origin_us);
    while ((2ULL << slots->shift) <= blame->period_us / 2 ||
           length_us >> slots->shift > MOST_SLOTS_PER_SAMPLE * samples)
        slots->shift++;
    slots->count = (length_us >> slots->shift) + 1;
    tables->waiting_us.count = tables->workers.count = tables->arrivals.count = 0;
    vector_resize(&tables->waiting_us, slots->count + 1);
    vector_resize(&tables->workers, slots->count + 1);
}

static size_t slot_at(const struct slots *slots, uint64_t time_us)
{
    return MIN(saturating_sub(time_us, slots->origin_us) >> slots->shift, slots->count);
}

/* A CPU sample stands for the time on both sides of its instant. */
static struct span span_of(const struct timeline *member, const struct sample *sample,
                           const struct stack_facts *facts)
{
    uint64_t end_us =
        member->clock_offset_us + sample->time_us + (is_on_cpu(facts) ? sample->weight / 2 : 0);

    return (struct span){.begin_us = saturating_sub(end_us, sample->weight), .end_us = end_us};
}

/* Its ends are known only to a period, and so is what the others did then, so all of it is put in
 * its middle part. */
static void enter_long_wait(struct slots *slots, struct span span, double amount_us)
{
    double *waiting_us = slots->tables->waiting_us.items;
    uint64_t margin_us = MIN(slots->blame->cpu_period_us, (span.end_us - span.begin_us) / 2);
    size_t first = MIN(slot_at(slots, span.begin_us + margin_us), slots->count - 1);
    size_t end = MAX(slot_at(slots, span.end_us - margin_us), first + 1);

    waiting_us[first] += amount_us / (double)(end - first);
    waiting_us[end] -= amount_us / (double)(end - first);
}

/* A wait for a CPU at its end came after the thread was free to go on, or may have. */
static void end_wait(struct slots *slots, struct wait *wait, double shortest_run)
{
    struct group_waiting *group = slots->group;
    double amount_us = (group->only_passes_on ? 0 : (double)wait->own_us) + wait->passed_on_us;

    group->own_us += (double)wait->own_us;
    group->owed_us += amount_us;
    if (wait->looks >= shortest_run) {
        enter_long_wait(slots, wait->span, amount_us);
        vector_push(&slots->tables->arrivals, {.time_us = wait->span.begin_us,
                                               .end_us = wait->span.end_us,
                                               .member = wait->member,
                                               .position = wait->position});
    } else {
        group->brief_own_us += (double)wait->own_us;
        group->brief_owed_us += amount_us;
    }
    *wait = (struct wait){.member = wait->member};
}

static void extend_wait(const struct blame *blame, struct wait *wait, uint32_t position)
{
    uint32_t index = wait->member->samples[position];
    const struct sample *sample = sample_at(blame, index);
    const struct stack_facts *facts = &blame->stacks[sample->stack];
    struct span span = span_of(wait->member, sample, facts);

    if (!wait->span.end_us) {
        wait->span = span;
        wait->position = position;
    }
    wait->passed_on_us += blame->to_pass_on_us[index];
    if (facts->is_runnable) {
        wait->runnable_us += sample->weight;
        return;
    }
    wait->span.end_us = MAX(wait->span.end_us, span.end_us);
    wait->own_us += sample->weight + wait->runnable_us;
    wait->runnable_us = 0;
    wait->looks += facts->is_asleep ? (double)sample->weight / (double)blame->period_us : 1;
}

static double shortest_run_of(const struct timeline *member, enum thread_state state)
{
    uint64_t whole_us = 0;

    for (int each = 0; each < STATE_COUNT; each++)
        whole_us += member->by_state[each];
    double chance = (double)whole_us / (double)MAX(whole_us - member->by_state[state], 1);
    return MIN(RUN_OVER_CHANCE * chance, SUREST_RUN);
}

static void enter_waits(struct slots *slots, const struct timeline *member)
{
    const struct blame *blame = slots->blame;
    enum thread_state state = slots->group->state;
    double shortest_run = shortest_run_of(member, state);
    struct wait wait = {.member = member};

    for (uint32_t i = 0; member->by_state[state] && i < member->count; i++) {
        const struct stack_facts *facts = facts_at(blame, member->samples[i]);
        if (state_in(member, facts) == state)
            extend_wait(blame, &wait, i);
        else if (facts->has_code && wait.span.end_us)
            end_wait(slots, &wait, shortest_run);
    }
    end_wait(slots, &wait, shortest_run);
}

/* A sample of a member that works, and the slots that it has to itself. */
struct work {
    const struct timeline *member;
    uint32_t position;
    uint32_t path;
    size_t first;
    size_t end;
};

static void count_worker(struct slots *slots, const struct work *work)
{
    struct path_totals *totals = path_totals(slots->tables, work->path);

    slots->tables->workers.items[work->first]++;
    slots->tables->workers.items[work->end]--;
    totals->is_shared |= totals->first_member && totals->first_member != work->member;
    totals->first_member = totals->first_member ? totals->first_member : work->member;
}

/* By now each slot has the running sum of the waiting for one worker. */
static void charge_worker(struct slots *slots, const struct work *work)
{
    struct blame *blame = slots->blame;
    struct peer_tables *tables = slots->tables;
    uint32_t sample = work->member->samples[work->position];
    double amount_us = tables->waiting_us.items[work->end] - tables->waiting_us.items[work->first];

    if (amount_us <= 0)
        return;
    if (slots->group->state != STATE_SECTION &&
        is_catching_up(blame, tables, work->position, work->path)) {
        vector_push(&blame->lateness, {.sample = sample, .amount_us = (float)amount_us});
    } else {
        charge_waiting(blame, sample, amount_us);
        tables->paths[work->path].charged_us += amount_us;
    }
}

static inline void visit_work(struct slots *slots, const struct timeline *member,
                              void (*visit)(struct slots *, const struct work *))
{
    const struct blame *blame = slots->blame;
    size_t widest_gap = (WIDEST_GAP * blame->cpu_period_us) >> slots->shift;
    size_t covered = 0;
    bool was_working = false;

    for (uint32_t i = 0; i < member->count; i++) {
        const struct sample *sample = sample_at(blame, member->samples[i]);
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        if (!may_be_awaited(slots->group, member, facts)) {
            was_working &= !facts->has_code;
            continue;
        }
        struct span span = span_of(member, sample, facts);
        struct work work = {.member = member,
                            .position = i,
                            .path = facts->path,
                            .first = MAX(slot_at(slots, span.begin_us), covered),
                            .end = slot_at(slots, span.end_us)};
        if (was_working && work.first <= covered + widest_gap)
            work.first = covered;
        was_working = true;
        if (work.end > work.first) {
            covered = work.end;
            visit(slots, &work);
        }
    }
}

/* Until now, each slot has held its differences from the slot before. */
static void divide_among_workers(struct slots *slots)
{
    struct peer_tables *tables = slots->tables;
    int32_t most_workers = slots->group->state == STATE_SECTION ? 1 : INT32_MAX;
    double waiting_us = 0;
    double sum_us = 0;
    int32_t workers = 0;

    for (size_t slot = 0; slot <= slots->count; slot++) {
        waiting_us += tables->waiting_us.items[slot];
        workers += tables->workers.items[slot];
        tables->waiting_us.items[slot] = sum_us;
        if (workers && workers <= most_workers && waiting_us >= LEAST_WAITING_US) {
            sum_us += waiting_us / workers;
            slots->group->explained_us += waiting_us;
        }
    }
}

void charge_long_waits(struct blame *blame, struct peer_tables *tables, struct group_waiting *group)
{
    struct slots slots = {.blame = blame, .tables = tables, .group = group};

    vector_each (path, &tables->listed_paths)
        tables->paths[*path] = (struct path_totals){0};
    tables->listed_paths.count = 0;
    lay_out_slots(&slots);
    vector_each (member, group->members) {
        enter_waits(&slots, *member);
        visit_work(&slots, *member, count_worker);
    }
    divide_among_workers(&slots);
    complete_arrivals(blame, tables, group);
    for (size_t i = 0; tables->arrivals.count && i < group->members->count; i++) {
        find_progress(blame, tables, group, group->members->items[i]);
        visit_work(&slots, group->members->items[i], charge_worker);
    }
}
