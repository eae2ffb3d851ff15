/* Charges a group's brief waits. Samples cannot show who worked during one, but over the whole run
 * they show where some members spent more time than the others, who had to wait that much. */
#include "analysis/blame/peers.h"

#include <math.h>

/* In standard deviations of the sampling error. */
#define LEAST_SIGNIFICANCE 3.5
/* A wait lasts a little longer than its cause, and both are estimates. */
#define MOST_WAITING_PER_EXCESS 1.1

struct members_path {
    uint32_t path;
    double busy_us;
};

typedef VECTOR(struct members_path) members_paths;

/* Appends the member's time in each of its paths. */
static void add_up_member(const struct blame *blame, struct peer_tables *tables,
                          const struct group_waiting *group, const struct timeline *member,
                          members_paths *found)
{
    size_t first = found->count;

    for (uint32_t i = 0; i < member->count; i++) {
        const struct sample *sample = sample_at(blame, member->samples[i]);
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        if (!may_be_awaited(group, member, facts) || !facts->path)
            continue;
        struct path_totals *totals = path_totals(tables, facts->path);
        totals->wall_us += (double)sample->weight;
        if (facts->is_runnable || !sample->weight)
            continue;
        if (!totals->members_us)
            vector_push(found, {.path = facts->path});
        totals->members_us += (double)sample->weight;
    }
    for (size_t i = first; i < found->count; i++) {
        struct path_totals *totals = &tables->paths[found->items[i].path];
        found->items[i].busy_us = totals->members_us;
        totals->busy_us += totals->members_us;
        totals->most_us = MAX(totals->most_us, totals->members_us);
        totals->members_us = 0;
    }
}

/* How long the others waited for the slowest member, beyond what long waits have explained. */
static double waiting_for(const struct blame *blame, const struct group_waiting *group,
                          const struct path_totals *totals)
{
    double member_count = (double)group->members->count;
    double long_us = totals->charged_us * (group->own_us - group->brief_own_us) /
                     MAX(group->owed_us - group->brief_owed_us, 1);
    double others_us = (totals->busy_us - totals->most_us) / (member_count - 1);
    double error_us = sqrt((double)blame->cpu_period_us * (totals->most_us + others_us));
    double excess_us = totals->most_us - others_us;

    if (excess_us <= LEAST_SIGNIFICANCE * error_us)
        return 0;
    double waiting_us = excess_us * (member_count - 1) * totals->wall_us / totals->busy_us;
    return MAX(waiting_us - long_us, 0);
}

static double surplus_of(const struct path_totals *totals, double busy_us, double member_count)
{
    return MAX(busy_us - totals->busy_us / member_count, 0);
}

static void charge_member(struct blame *blame, struct peer_tables *tables,
                          const struct group_waiting *group, const struct timeline *member,
                          const struct members_path *first, const struct members_path *end)
{
    bool is_guilty = false;

    /* For now members_us is the charge for each microsecond of the member's. */
    for (const struct members_path *own = first; own < end; own++) {
        struct path_totals *totals = &tables->paths[own->path];
        double surplus_us = surplus_of(totals, own->busy_us, (double)group->members->count);
        if (totals->to_charge_us && surplus_us) {
            totals->members_us =
                totals->to_charge_us * surplus_us / totals->surplus_us / own->busy_us;
            is_guilty = true;
        }
    }
    for (uint32_t i = 0; is_guilty && i < member->count; i++) {
        const struct sample *sample = sample_at(blame, member->samples[i]);
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        double rate = tables->paths[facts->path].members_us;
        if (rate && !facts->is_runnable && may_be_awaited(group, member, facts))
            charge_waiting(blame, member->samples[i], rate * (double)sample->weight);
    }
    for (const struct members_path *own = first; own < end; own++)
        tables->paths[own->path].members_us = 0;
}

void charge_brief_waits(struct blame *blame, struct peer_tables *tables,
                        struct group_waiting *group)
{
    const timeline_list *members = group->members;
    AUTO_VECTOR members_paths found = {0};
    AUTO_FREE size_t *starts = allocate(members->count + 1, sizeof *starts);
    double excess_us = 0;

    for (size_t i = 0; group->brief_owed_us && i < members->count; i++) {
        add_up_member(blame, tables, group, members->items[i], &found);
        starts[i + 1] = found.count;
    }
    vector_each (path, &tables->listed_paths) {
        struct path_totals *totals = &tables->paths[*path];
        totals->to_charge_us = waiting_for(blame, group, totals);
        excess_us += totals->to_charge_us;
    }
    if (!excess_us)
        return;
    double scale =
        MIN(group->brief_owed_us / excess_us,
            MOST_WAITING_PER_EXCESS * group->brief_owed_us / MAX(group->brief_own_us, 1));
    vector_each (path, &tables->listed_paths)
        tables->paths[*path].to_charge_us *= scale;
    vector_each (own, &found) {
        struct path_totals *totals = &tables->paths[own->path];
        totals->surplus_us += surplus_of(totals, own->busy_us, (double)members->count);
    }
    for (size_t i = 0; i < members->count; i++)
        charge_member(blame, tables, group, members->items[i], found.items + starts[i],
                      found.items + starts[i + 1]);
    group->explained_us += excess_us * scale;
}
