/* Adds a thread's samples up by context, and passes the costs on to the contexts above. */
#include "base/order.h"
#include "formats/hpctoolkit/draft.h"

struct adder {
    const struct draft *draft;
    /* These are for one thread and metric at a time. */
    VECTOR(uint64_t) reached; /* the contexts that have a cost */
    uint32_t *cell_of;        /* by context; an index plus one, or zero if it is not reached */
};

static void add_to_parent(struct cell *parent, const struct cell *child,
                          const struct context *context, bool is_in_loop)
{
    parent->costs[SCOPE_EXECUTION] += child->costs[SCOPE_EXECUTION];
    if (!context->parent || context->relation != RELATION_NESTED)
        return;
    parent->costs[SCOPE_FUNCTION] += child->costs[SCOPE_FUNCTION];
    if (!is_in_loop || context->type != CONTEXT_LOOP)
        parent->costs[SCOPE_LEX_AWARE] += child->costs[SCOPE_FUNCTION];
}

/* Adds an empty cell for each context of the metric's samples, and for those above them. */
static void add_empty_cells(struct adder *adder, struct draft_thread *thread, uint32_t metric)
{
    const struct draft *draft = adder->draft;

    adder->reached.count = 0;
    vector_each (placed, &thread->samples) {
        if (placed->metric != metric)
            continue;
        for (uint32_t id = placed->context; !adder->cell_of[id];
             id = draft->contexts.items[id].parent)
            adder->cell_of[id] = vector_push(&adder->reached, id) + 1;
    }
    vector_sort_by_key(&adder->reached);
    vector_reserve(&thread->cells, thread->cells.count + adder->reached.count);
    vector_each (id, &adder->reached)
        adder->cell_of[*id] =
            vector_push(&thread->cells, {.key = pair_key(*id, metric_place(draft, metric))}) + 1;
}

static void add_cells(struct adder *adder, struct draft_thread *thread, uint32_t metric)
{
    const struct context *contexts = adder->draft->contexts.items;

    add_empty_cells(adder, thread, metric);
    struct cell *cells = thread->cells.items;
    vector_each (placed, &thread->samples) {
        for (int scope = 0; placed->metric == metric && scope < SCOPE_COUNT; scope++)
            cells[adder->cell_of[placed->context] - 1].costs[scope] += placed->weight;
    }
    for (size_t i = adder->reached.count; i-- > 0;) {
        uint64_t id = adder->reached.items[i];
        uint32_t parent = contexts[id].parent;
        if (id)
            add_to_parent(&cells[adder->cell_of[parent] - 1], &cells[adder->cell_of[id] - 1],
                          &contexts[id], contexts[parent].type == CONTEXT_LOOP);
        adder->cell_of[id] = 0;
    }
}

void add_up_cells(struct draft *draft)
{
    struct adder adder = {.draft = draft,
                          .cell_of = allocate(draft->contexts.count, sizeof(uint32_t))};

    vector_each (thread, &draft->threads) {
        for (uint32_t metric = 0; metric < draft->selection->profile->metrics.count; metric++)
            add_cells(&adder, thread, metric);
        vector_sort_by_key(&thread->cells);
    }
    vector_deinit(&adder.reached);
    free(adder.cell_of);
}
