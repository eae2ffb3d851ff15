/* On a busy machine a member may be late only because it was kept from its CPU. If it has done no
 * more work than a waiter did since they last met, it would have been on time with a CPU of its
 * own, and the code that it is catching up on is not to blame. */
#include "analysis/blame/peers.h"

/* A member that waited for a CPU for less than this part of its working time was never late. */
#define STARVED_DIVISOR 50

static bool is_starved(const struct timeline *member)
{
    return member->runnable_us > member->by_state[STATE_WORKING] / STARVED_DIVISOR;
}

static void find_work_before(const struct blame *blame, const struct group_waiting *group,
                             struct arrival *arrival)
{
    const struct timeline *member = arrival->member;

    for (uint32_t i = arrival->position; i-- > 0;) {
        const struct sample *sample = sample_at(blame, member->samples[i]);
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        if (member->clock_offset_us + sample->time_us <= arrival->set_out_us)
            return;
        if (state_in(member, facts) == group->state) {
            arrival->set_out_us = member->clock_offset_us + sample->time_us;
            return;
        }
        if (!facts->is_runnable && may_be_awaited(group, member, facts))
            arrival->busy_us += sample->weight;
    }
}

void complete_arrivals(const struct blame *blame, struct peer_tables *tables,
                       const struct group_waiting *group)
{
    AUTO_VECTOR VECTOR(uint64_t) ends = {0};
    bool is_needed = false;

    vector_each (member, group->members)
        is_needed |= is_starved(*member);
    if (!is_needed)
        return;
    vector_each (arrival, &tables->arrivals)
        vector_push(&ends, arrival->end_us);
    vector_sort_by_key(&ends);
    vector_each (arrival, &tables->arrivals) {
        const uint64_t *previous = vector_floor(&ends, arrival->time_us);
        arrival->set_out_us = previous ? *previous : 0;
        find_work_before(blame, group, arrival);
    }
    vector_sort_by_key(&tables->arrivals);
}

void find_progress(const struct blame *blame, struct peer_tables *tables,
                   const struct group_waiting *group, const struct timeline *member)
{
    struct progress progress = {0};

    tables->progress.count = 0;
    if (!is_starved(member))
        return;
    for (uint32_t i = 0; i < member->count; i++) {
        const struct sample *sample = sample_at(blame, member->samples[i]);
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        progress.time_us = member->clock_offset_us + sample->time_us;
        if (facts->is_runnable)
            progress.runnable_us += sample->weight;
        else if (may_be_awaited(group, member, facts))
            progress.busy_us += sample->weight;
        vector_push(&tables->progress, progress);
    }
}

bool is_catching_up(const struct blame *blame, const struct peer_tables *tables, uint32_t position,
                    uint32_t path)
{
    if (!tables->progress.count || !tables->paths[path].is_shared)
        return false;
    const struct progress *now = &tables->progress.items[position];
    const struct arrival *waiter = vector_floor(&tables->arrivals, now->time_us);
    if (!waiter)
        return false;
    const struct progress *found = vector_floor(&tables->progress, waiter->set_out_us);
    struct progress then = found ? *found : (struct progress){0};
    uint64_t busy_us = now->busy_us - then.busy_us;
    uint64_t lost_us = now->runnable_us - then.runnable_us;

    /* Either thread's time may be out by a sample. */
    return busy_us <= waiter->busy_us + blame->cpu_period_us &&
           lost_us > saturating_sub(waiter->busy_us, busy_us) + blame->cpu_period_us;
}
