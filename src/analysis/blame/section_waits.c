/* Charges waits at a spin lock or one of OpenMP's, which name no holder, to the critical sections
 * that ran at about that time. */
#include "analysis/blame/blame.h"

/* In periods. A slot is long enough to have samples of a brief section, and short enough to keep a
 * program's phases apart. */
#define SLOT_LENGTH 64
/* If the sections that were found can explain less of the waiting, the holders are elsewhere. */
#define SUFFICIENT_SHARE 0.75

struct slot {
    double waiting_us;
    double inside_us;
};

struct slots {
    struct blame *blame;
    struct group_waiting *group;
    const uint32_t *section_of_stack;
    struct map by_time;
    VECTOR(struct slot) all;
};

static struct slot *slot_of(struct slots *slots, const struct sample *sample)
{
    uint64_t number = sample->time_us / SLOT_LENGTH / slots->blame->cpu_period_us;

    return vector_slot(&slots->all,
                       map_get_or_put(&slots->by_time, number, (uint32_t)slots->by_time.count + 1));
}

static bool is_waiting(const struct slots *slots, const struct sample *sample)
{
    return slots->blame->stacks[sample->stack].state == STATE_SECTION;
}

static void fill_slots(struct slots *slots, const struct timeline *member)
{
    for (uint32_t i = 0; i < member->count; i++) {
        const struct sample *sample = sample_at(slots->blame, member->samples[i]);
        if (is_waiting(slots, sample))
            slot_of(slots, sample)->waiting_us += (double)sample->weight;
        else if (slots->section_of_stack[sample->stack])
            slot_of(slots, sample)->inside_us += (double)sample->weight;
    }
}

/* While one thread is inside, no more than all the others can wait. One more allows for error. */
static double most_waiting_in(const struct slots *slots, const struct slot *slot)
{
    return slot->inside_us * (double)slots->group->members->count;
}

static void charge_member(struct slots *slots, const struct timeline *member, double scale)
{
    for (uint32_t i = 0; i < member->count; i++) {
        const struct sample *sample = sample_at(slots->blame, member->samples[i]);
        if (!slots->section_of_stack[sample->stack] || is_waiting(slots, sample))
            continue;
        const struct slot *slot = slot_of(slots, sample);
        double amount_us = MIN(scale * slot->waiting_us, most_waiting_in(slots, slot)) *
                           (double)sample->weight / MAX(slot->inside_us, 1);
        charge_waiting(slots->blame, member->samples[i], amount_us);
        slots->group->explained_us += amount_us;
    }
}

void charge_section_waits(struct blame *blame, struct peer_tables *tables,
                          const uint32_t *section_of_stack, struct group_waiting *group)
{
    struct slots slots = {.blame = blame, .group = group, .section_of_stack = section_of_stack};
    double waiting_us = 0;
    double explicable_us = 0;
    double scale = 1;

    vector_each (member, group->members)
        fill_slots(&slots, *member);
    vector_each (slot, &slots.all) {
        waiting_us += slot->waiting_us;
        explicable_us += MIN(slot->waiting_us, most_waiting_in(&slots, slot));
    }
    if (explicable_us >= SUFFICIENT_SHARE * waiting_us) {
        group->own_us = group->owed_us = waiting_us;
    } else {
        charge_long_waits(blame, tables, group);
        scale = MAX(group->own_us - group->explained_us, 0) / waiting_us;
    }
    vector_each (member, group->members)
        charge_member(&slots, *member, scale);
    map_deinit(&slots.by_time);
    vector_deinit(&slots.all);
}
