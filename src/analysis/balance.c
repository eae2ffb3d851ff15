#include "analysis/balance.h"

#include "analysis/activity.h"
#include "base/order.h"

#include <sys/param.h>

struct step_state {
    uint32_t site; /* inside MPI, one more than the index of the call that led there */
    enum activity activity;
    enum occupation occupation;
};

static enum occupation occupation_of(enum activity activity, const struct function *function)
{
    if (activity != ACTIVITY_WORK)
        return activity == ACTIVITY_MPI ? OCCUPATION_MPI : OCCUPATION_OPENMP;
    return function->kind == FUNCTION_OFF_CPU ? OCCUPATION_BLOCKED : OCCUPATION_COMPUTING;
}

static struct step_state *classify_steps(struct balance *balance, const struct tree *tree)
{
    const struct selection *selection = tree->selection;
    struct step_state *states = allocate(selection->steps.count, sizeof *states);
    CLEANUP(map_deinit) struct map site_ids = {0};

    for (uint32_t id = 1; id < selection->steps.count; id++) {
        uint32_t parent = selection->steps.items[id].parent;
        if (!tree->node_of_step[id])
            continue;
        const struct function *function = step_function(selection, id);
        enum activity activity = activity_in(selection->profile, function, states[parent].activity);
        states[id] = (struct step_state){.site = states[parent].site,
                                         .activity = activity,
                                         .occupation = occupation_of(activity, function)};
        if (states[id].occupation == OCCUPATION_COMPUTING && function->module)
            balance->functions.items[tree->nodes.items[tree->node_of_step[id]].scope]
                .is_application = true;
        if (states[id].occupation != OCCUPATION_MPI || states[id].site)
            continue;
        struct waiting_site site = {.caller = selection->steps.items[parent].frame,
                                    .call = step_frame(selection, id)->function};
        states[id].site =
            map_get_or_put(&site_ids, pair_key(site.caller, site.call), balance->sites.count + 1);
        if (states[id].site > balance->sites.count)
            vector_push(&balance->sites, site);
    }
    return states;
}

struct member_cost {
    uint64_t key; /* the member's ID and the step */
    uint64_t cost;
};

typedef VECTOR(struct member_cost) member_costs;

static member_costs sort_costs(const struct selection *selection, bool is_by_rank)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, true);
    member_costs costs = {0};

    vector_each (sample, &profile->samples) {
        uint32_t step = selection_step(selection, sample);
        if (sample->metric != selection->metric || step == DROPPED_STACK || !sample->thread)
            continue;
        uint32_t member =
            is_by_rank ? run_of_thread(profile, sample->thread)->rank : first_rows[sample->thread];
        vector_push(&costs,
                    {.key = pair_key(member, step), .cost = selection_weight(selection, sample)});
    }
    /* A rank of which the filters keep nothing is the one with least, and counts in the mean. */
    for (uint32_t id = 1; is_by_rank && id < profile->threads.count; id++) {
        const struct run *run = run_of_thread(profile, id);
        if (selection->thread_is_kept[id] && run->flags & RUN_HAS_RANK)
            vector_push(&costs, {.key = pair_key(run->rank, 0)});
    }
    vector_sort_by_key(&costs);
    return costs;
}

typedef VECTOR(struct spread *) spread_list;

static void charge(struct spread *spread, uint64_t cost, spread_list *touched)
{
    if (!spread->current && cost)
        vector_push(touched, spread);
    spread->current += cost;
}

static void close_member(spread_list *touched, uint32_t member)
{
    vector_each (item, touched) {
        struct spread *spread = *item;
        spread->least =
            spread->member_count++ ? MIN(spread->least, spread->current) : spread->current;
        spread->slowest = spread->current > spread->most ? member : spread->slowest;
        spread->most = MAX(spread->most, spread->current);
        spread->sum += spread->current;
        spread->current = 0;
    }
    touched->count = 0;
}

struct node_cost {
    uint64_t total;
    uint64_t computing;
    bool is_reached;
};

/* One member's costs, on their way up the tree. */
struct climb {
    const struct tree *tree;
    bool *is_outermost;
    struct node_cost *costs; /* by node */
    id_vector reached;       /* each comes after its parent */
    id_vector pending;
};

static struct node_cost *reach(struct climb *climb, uint32_t leaf)
{
    for (uint32_t node = leaf; node && !climb->costs[node].is_reached;
         node = climb->tree->nodes.items[node].parent) {
        climb->costs[node].is_reached = true;
        vector_push(&climb->pending, node);
    }
    for (; climb->pending.count; climb->pending.count--)
        vector_push(&climb->reached, *vector_last(&climb->pending));
    return &climb->costs[leaf];
}

static void charge_functions(struct balance *balance, struct climb *climb, spread_list *touched)
{
    for (; climb->reached.count; climb->reached.count--) {
        uint32_t id = *vector_last(&climb->reached);
        const struct tree_node *node = &climb->tree->nodes.items[id];
        struct node_cost cost = climb->costs[id];
        if (climb->is_outermost[id]) {
            charge(&balance->functions.items[node->scope].total, cost.total, touched);
            charge(&balance->functions.items[node->scope].computing, cost.computing, touched);
        }
        climb->costs[node->parent].total += cost.total;
        climb->costs[node->parent].computing += cost.computing;
        climb->costs[id] = (struct node_cost){0};
    }
}

static void add_up(struct balance *balance, const struct tree *tree)
{
    AUTO_FREE struct step_state *states = classify_steps(balance, tree);
    AUTO_VECTOR member_costs costs = sort_costs(tree->selection, balance->is_by_rank);
    AUTO_VECTOR spread_list touched = {0};
    struct climb climb = {.tree = tree,
                          .is_outermost = tree_find_outermost(tree),
                          .costs = allocate(tree->nodes.count, sizeof *climb.costs)};

    for (size_t at = 0; at < costs.count;) {
        uint32_t member = vector_push(&balance->members, {.id = costs.items[at].key >> 32});
        for (; at < costs.count && costs.items[at].key >> 32 == balance->members.items[member].id;
             at++) {
            uint32_t step = (uint32_t)costs.items[at].key;
            uint32_t node = tree->node_of_step[step];
            uint64_t cost = costs.items[at].cost;
            struct node_cost *own = reach(&climb, node);
            balance->members.items[member].costs[states[step].occupation] += cost;
            if (states[step].site)
                charge(&balance->sites.items[states[step].site - 1].cost, cost, &touched);
            balance->functions.items[tree->nodes.items[node].scope].self += cost;
            own->total += cost;
            own->computing += states[step].occupation == OCCUPATION_COMPUTING ? cost : 0;
        }
        charge_functions(balance, &climb, &touched);
        close_member(&touched, member);
    }
    free(climb.is_outermost);
    free(climb.costs);
    vector_deinit(&climb.reached);
    vector_deinit(&climb.pending);
}

/* A member that had none of a cost is the one with least. */
static void count_absent_members(const struct balance *balance, struct spread *spread)
{
    if (spread->member_count < balance->members.count)
        spread->least = 0;
}

/* If the filters keep only one rank, its threads are compared. */
static bool has_several_ranks(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    const struct run *first = NULL;

    for (uint32_t id = 1; id < profile->threads.count; id++) {
        const struct run *run = run_of_thread(profile, id);
        if (!selection->thread_is_kept[id] || !(run->flags & RUN_HAS_RANK))
            continue;
        if (first && first != run)
            return true;
        first = run;
    }
    return false;
}

void balance_init(struct balance *balance, const struct tree *tree)
{
    *balance = (struct balance){.is_by_rank = has_several_ranks(tree->selection)};
    vector_resize(&balance->functions, tree->scopes.count);
    add_up(balance, tree);
    vector_each (function, &balance->functions) {
        count_absent_members(balance, &function->total);
        count_absent_members(balance, &function->computing);
    }
    vector_each (site, &balance->sites)
        count_absent_members(balance, &site->cost);
}

void balance_deinit(struct balance *balance)
{
    vector_deinit(&balance->members);
    vector_deinit(&balance->functions);
    vector_deinit(&balance->sites);
}
