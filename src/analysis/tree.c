#include "analysis/tree.h"

#include "base/order.h"

struct builder {
    struct tree *tree;
    struct row_index scope_index;
    struct map children;
};

void adapt_filter(struct filter *filter, unsigned grouping)
{
    if (grouping & BY_LOOP)
        filter->with_loops = filter->without_inlines = true;
    if (grouping & BY_IO_FILE)
        filter->io_files =
            (grouping & GROUPS_CODE) == BY_IO_FILE ? IO_FILES_ALONE : IO_FILES_AS_LEAVES;
}

static void builder_deinit(struct builder *builder)
{
    row_index_deinit(&builder->scope_index);
    map_deinit(&builder->children);
}

static uint32_t add_node(struct tree *tree, struct tree_node node)
{
    uint32_t id = vector_push(&tree->nodes, node);

    vector_resize(&tree->self, tree->nodes.count * tree->metric_count);
    return id;
}

static void begin(struct tree *tree, const struct selection *selection, unsigned grouping)
{
    *tree = (struct tree){.selection = selection,
                          .grouping = grouping,
                          .metric_count = selection->profile->metrics.count};
    add_node(tree, (struct tree_node){0});
}

static void begin_from(struct tree *tree, const struct tree *callees)
{
    begin(tree, callees->selection, callees->grouping);
    vector_append(&tree->scopes, callees->scopes.items, callees->scopes.count);
    vector_append(&tree->whole, callees->whole.items, callees->whole.count);
}

void tree_deinit(struct tree *tree)
{
    vector_deinit(&tree->scopes);
    vector_deinit(&tree->nodes);
    vector_deinit(&tree->self);
    vector_deinit(&tree->total);
    vector_deinit(&tree->whole);
    free(tree->node_of_step);
}

static void add_costs(const struct tree *tree, cost_vector *to, uint32_t to_node,
                      const cost_vector *from, uint32_t from_node)
{
    for (size_t metric = 0; metric < tree->metric_count; metric++)
        to->items[to_node * tree->metric_count + metric] +=
            from->items[from_node * tree->metric_count + metric];
}

static uint64_t all_bytes(const struct tree *tree, uint32_t node)
{
    uint64_t bytes = 0;

    for (size_t metric = 0; metric < tree->metric_count; metric++) {
        if (tree->selection->profile->metrics.items[metric].unit_kind == UNIT_BYTES)
            bytes += tree->total.items[node * tree->metric_count + metric];
    }
    return bytes;
}

/* Pushing nodes on the front of their lists, lightest first, leaves each list heaviest first. */
static void link_children(struct tree *tree, bool by_self)
{
    AUTO_VECTOR VECTOR(struct ranked) order = {0};

    for (uint32_t node = tree->nodes.count - 1; node; node--)
        vector_push(&order, {.key = tree_total(tree, node), .index = node});
    /* Files that were only read still have an order when the ranking is by writing. */
    if (tree->grouping & BY_IO_FILE) {
        vector_each (ranked, &order)
            ranked->key = all_bytes(tree, ranked->index);
        vector_sort_by_key(&order);
        vector_each (ranked, &order)
            ranked->key = tree_total(tree, ranked->index);
    }
    vector_sort_by_key(&order);
    vector_each (ranked, &order)
        ranked->key = by_self ? tree_self(tree, ranked->index) : 0;
    vector_sort_by_key(&order);
    vector_each (ranked, &order) {
        struct tree_node *node = &tree->nodes.items[ranked->index];
        node->next_sibling = tree->nodes.items[node->parent].first_child;
        tree->nodes.items[node->parent].first_child = ranked->index;
    }
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t scope, bool is_inlined)
{
    struct tree *tree = builder->tree;
    bool folds = (tree->grouping & FOLDS_RECURSION) || !(tree->grouping & (BY_FUNCTION | BY_LINE));

    if (parent && folds && tree->nodes.items[parent].scope == scope) {
        tree->nodes.items[parent].is_recursive = tree->grouping & (BY_FUNCTION | BY_LINE);
        return parent;
    }
    uint32_t child = map_get_or_put(&builder->children, pair_key(parent, scope), tree->nodes.count);
    if (child == tree->nodes.count)
        add_node(tree,
                 (struct tree_node){.parent = parent, .scope = scope, .is_inlined = is_inlined});
    tree->nodes.items[child].is_inlined &= is_inlined;
    return child;
}

static struct scope scope_of(const struct tree *tree, uint32_t step, uint32_t task)
{
    const struct frame *frame = step_frame(tree->selection, step);
    const struct function *function = step_function(tree->selection, step);
    struct scope scope = {.task = task, .has_code = true};
    uint32_t file = frame->file ? frame->file : function->file;

    if (tree->grouping & BY_LOCATION) {
        scope.location = tree->selection->steps.items[step].location;
        return scope;
    }
    /* A marker is in no file or module, and stays itself. */
    if ((tree->grouping & (BY_FUNCTION | BY_LINE | BY_LOOP)) || !function->module)
        scope.function = frame->function;
    if (tree->grouping & (BY_LINE | BY_FILE))
        scope.file = file;
    if (tree->grouping & BY_LINE)
        scope.line = frame->line;
    if ((tree->grouping & BY_MODULE) || ((tree->grouping & BY_FILE) && !file))
        scope.module = function->module;
    return scope;
}

uint32_t *find_first_rows(const struct profile *profile, bool across_execs)
{
    uint32_t *first_rows = allocate(profile->threads.count, sizeof *first_rows);

    for (uint32_t id = 1; id < profile->threads.count; id++) {
        uint32_t previous = profile->threads.items[id].continues;
        bool is_same = previous && (across_execs || thread_was_renamed(profile, id));
        first_rows[id] = is_same ? first_rows[previous] : id;
    }
    return first_rows;
}

uint32_t *group_threads(const struct profile *profile, unsigned grouping)
{
    uint32_t *tasks = allocate(profile->threads.count, sizeof *tasks);
    AUTO_FREE uint32_t *first_rows = find_first_rows(profile, false);
    CLEANUP(map_deinit) struct map first_of_group = {0};

    for (uint32_t id = 0; id < profile->threads.count && (grouping & GROUPS_TASKS); id++) {
        const struct thread *thread = &profile->threads.items[id];
        const struct process *process = &profile->processes.items[thread->process];
        uint64_t key = pair_key(grouping & BY_COMMAND ? process->name : 0,
                                grouping & (BY_RANK | BY_RUN) ? process->run : 0);
        if (grouping & BY_THREAD)
            key = pair_key(first_rows[id], thread->name);
        else if (grouping & BY_PROCESS)
            key = thread->process;
        if (!id && !(grouping & BY_RUN))
            key = UINT64_MAX;
        tasks[id] = map_get_or_put(&first_of_group, key, id + 1);
    }
    return tasks;
}

/* Finds or adds the node for a step, and remembers it. Groups of threads take turns. */
struct node_finder {
    struct builder builder;
    uint32_t task; /* the group at hand, or zero without groups */
    uint32_t *node_of_step;
    id_vector known_steps; /* those that the group has given a node */
    uint32_t *scope_of_frame;
    id_vector pending;
};

static uint32_t scope_for(struct node_finder *finder, uint32_t step)
{
    struct tree *tree = finder->builder.tree;
    uint32_t *known = &finder->scope_of_frame[tree->selection->steps.items[step].frame];

    if (!*known || tree->scopes.items[*known].task != finder->task ||
        (tree->grouping & BY_LOCATION))
        *known = row_intern(&finder->builder.scope_index, &tree->scopes,
                            scope_of(tree, step, finder->task));
    return *known;
}

static uint32_t find_node(struct node_finder *finder, uint32_t step)
{
    struct tree *tree = finder->builder.tree;
    const struct step *steps = tree->selection->steps.items;
    uint32_t node;

    for (; !(node = finder->node_of_step[step]) && step; step = steps[step].parent)
        vector_push(&finder->pending, step);
    while (finder->pending.count) {
        step = finder->pending.items[--finder->pending.count];
        node = child_of(&finder->builder, node, scope_for(finder, step),
                        steps[step].is_inlined && (tree->grouping & (BY_FUNCTION | BY_LINE)));
        finder->node_of_step[step] = node;
        if (finder->task)
            vector_push(&finder->known_steps, step);
    }
    return node;
}

/* Groups share no node or scope, so each starts with empty indexes, which stay small. */
static void begin_task(struct node_finder *finder, uint32_t task)
{
    struct tree *tree = finder->builder.tree;

    vector_each (step, &finder->known_steps)
        finder->node_of_step[*step] = 0;
    finder->known_steps.count = 0;
    builder_deinit(&finder->builder);
    finder->builder.scope_index = (struct row_index){.hashed = tree->scopes.count};
    finder->task = task;
    finder->node_of_step[0] =
        add_node(tree, (struct tree_node){.scope = vector_push(&tree->scopes, {.task = task})});
}

/* Samples far outnumber stacks, and finding a stack's node is a chain of cache misses. */
static void add_by_stack(struct node_finder *finder)
{
    struct tree *tree = finder->builder.tree;
    const struct selection *selection = tree->selection;
    const struct profile *profile = selection->profile;
    AUTO_FREE bool *is_sampled = allocate_touched(profile->nodes.count, sizeof *is_sampled);
    AUTO_VECTOR cost_vector sums = {0};

    vector_resize(&sums, profile->nodes.count * tree->metric_count);
    vector_each (sample, &profile->samples) {
        uint64_t kept = sample->weight;
        if (selection->is_partial) {
            kept =
                selection->thread_is_kept[sample->thread] ? selection_weight(selection, sample) : 0;
            tree->whole.items[sample->metric] += sample->weight - kept;
            if (!kept && sample->weight)
                continue;
        }
        sums.items[sample->stack * tree->metric_count + sample->metric] += kept;
        is_sampled[sample->stack] = true;
    }
    for (uint32_t stack = 0; stack < profile->nodes.count; stack++) {
        uint32_t step = selection->step_of_stack[stack];
        add_costs(tree, &tree->whole, 0, &sums, stack);
        if (is_sampled[stack] && step != DROPPED_STACK)
            add_costs(tree, &tree->self, find_node(finder, step), &sums, stack);
    }
}

static void add_by_sample(struct node_finder *finder)
{
    struct tree *tree = finder->builder.tree;
    const struct selection *selection = tree->selection;
    const struct profile *profile = selection->profile;
    AUTO_FREE uint32_t *tasks = group_threads(profile, tree->grouping);
    AUTO_FREE id_vector *samples_of = allocate(profile->threads.count + 1, sizeof *samples_of);
    AUTO_VECTOR id_vector order = {0}; /* of the groups' first samples, which settles ties */
    uint32_t thread = 0;

    vector_each (sample, &profile->samples) {
        thread = tree->grouping & BY_RUN ? thread_for_run(sample, thread) : sample->thread;
        tree->whole.items[sample->metric] += sample->weight;
        if (selection_step(selection, sample) != DROPPED_STACK &&
            vector_push(&samples_of[tasks[thread]], sample - profile->samples.items) == 0)
            vector_push(&order, tasks[thread]);
    }
    vector_each (task, &order) {
        begin_task(finder, *task);
        vector_each (id, &samples_of[*task]) {
            const struct sample *sample = &profile->samples.items[*id];
            uint32_t step =
                tree->grouping & GROUPS_CODE ? selection->step_of_stack[sample->stack] : 0;
            uint32_t node = find_node(finder, step);
            tree->self.items[node * tree->metric_count + sample->metric] +=
                selection_weight(selection, sample);
        }
        vector_deinit(&samples_of[*task]);
    }
}

void tree_init(struct tree *tree, const struct selection *selection, unsigned grouping)
{
    const struct profile *profile = selection->profile;
    uint32_t *node_of_step = allocate(selection->steps.count, sizeof *node_of_step);
    AUTO_FREE uint32_t *scope_of_frame = allocate(profile->frames.count, sizeof *scope_of_frame);
    struct node_finder finder = {
        .builder.tree = tree, .node_of_step = node_of_step, .scope_of_frame = scope_of_frame};

    begin(tree, selection, grouping);
    tree->node_of_step = node_of_step;
    vector_resize(&tree->scopes, 1);
    vector_resize(&tree->whole, tree->metric_count);
    (grouping & GROUPS_TASKS ? add_by_sample : add_by_stack)(&finder);
    builder_deinit(&finder.builder);
    vector_deinit(&finder.known_steps);
    vector_deinit(&finder.pending);

    vector_append(&tree->total, tree->self.items, tree->self.count);
    for (uint32_t node = tree->nodes.count - 1; node; node--)
        add_costs(tree, &tree->total, tree->nodes.items[node].parent, &tree->total, node);
    link_children(tree, false);
}

uint32_t tree_next(const struct tree *tree, uint32_t node, bool enter_children, size_t *depth)
{
    const struct tree_node *nodes = tree->nodes.items;

    if (enter_children && nodes[node].first_child) {
        ++*depth;
        return nodes[node].first_child;
    }
    for (; node && !nodes[node].next_sibling; node = nodes[node].parent)
        --*depth;
    return nodes[node].next_sibling;
}

bool *tree_find_outermost(const struct tree *tree)
{
    bool *is_outermost = allocate(tree->nodes.count, sizeof *is_outermost);
    AUTO_FREE uint32_t *times_on_path = allocate(tree->scopes.count, sizeof *times_on_path);
    AUTO_VECTOR id_vector path = {0};
    size_t depth = 0;

    for (uint32_t node = 0; (node = tree_next(tree, node, true, &depth));) {
        while (path.count >= depth)
            times_on_path[path.items[--path.count]]--;
        vector_push(&path, tree->nodes.items[node].scope);
        is_outermost[node] = times_on_path[tree->nodes.items[node].scope]++ == 0;
    }
    return is_outermost;
}

void tree_init_flat(struct tree *tree, const struct tree *callees)
{
    AUTO_FREE uint32_t *row_of_scope = allocate(callees->scopes.count, sizeof *row_of_scope);
    AUTO_FREE bool *is_outermost = tree_find_outermost(callees);
    size_t depth = 0;

    begin_from(tree, callees);
    vector_append(&tree->total, callees->total.items, tree->metric_count);
    for (uint32_t node = 0; (node = tree_next(callees, node, true, &depth));) {
        const struct tree_node *callee = &callees->nodes.items[node];
        uint32_t *row = &row_of_scope[callee->scope];
        if ((tree->grouping & GROUPS_CODE) && !tree_scope(callees, node)->has_code)
            continue;
        if (!*row) {
            *row = add_node(tree, (struct tree_node){.scope = callee->scope, .is_inlined = true});
            vector_resize(&tree->total, tree->self.count);
        }
        tree->nodes.items[*row].is_inlined &= callee->is_inlined;
        add_costs(tree, &tree->self, *row, &callees->self, node);
        if (is_outermost[node])
            add_costs(tree, &tree->total, *row, &callees->total, node);
    }
    link_children(tree, true);
}

void tree_rank_by_total(struct tree *flat)
{
    flat->nodes.items[0].first_child = 0;
    link_children(flat, false);
}

/* One node's own cost, on its way up through that node's callers. */
struct caller_walk {
    uint32_t leaf; /* the node of the top-down tree that has the cost */
    uint32_t at;   /* the next of its callers to visit */
    uint32_t node; /* where the walk has come to in the bottom-up tree */
};

void tree_init_bottom_up(struct tree *tree, const struct tree *callees, uint64_t least,
                         size_t most_depth)
{
    CLEANUP(builder_deinit) struct builder builder = {.tree = tree};
    AUTO_VECTOR VECTOR(struct caller_walk) walks = {0};

    begin_from(tree, callees);
    vector_append(&tree->total, callees->total.items, tree->metric_count);
    for (uint32_t node = 1; node < callees->nodes.count; node++) {
        if (tree_self(callees, node))
            vector_push(&walks, {.leaf = node, .at = node});
    }
    for (size_t depth = 0; walks.count && depth < most_depth; depth++) {
        vector_each (walk, &walks) {
            const struct tree_node *at = &callees->nodes.items[walk->at];
            walk->node = child_of(&builder, walk->node, at->scope, at->is_inlined);
            tree->nodes.items[walk->node].is_recursive |= at->is_recursive;
            vector_resize(&tree->total, tree->self.count);
            add_costs(tree, &tree->total, walk->node, &callees->self, walk->leaf);
            if (walk->at == walk->leaf)
                add_costs(tree, &tree->self, walk->node, &callees->self, walk->leaf);
            walk->at = at->parent;
        }
        size_t kept = 0;
        vector_each (walk, &walks) {
            if (walk->at && tree_total(tree, walk->node) >= least)
                walks.items[kept++] = *walk;
        }
        walks.count = kept;
        /* Every walk is now one deeper, so none asks for these children again. */
        map_deinit(&builder.children);
    }
    link_children(tree, false);
}

uint32_t tree_hot_child(const struct tree *tree, uint32_t node)
{
    uint32_t child = tree->nodes.items[node].first_child;

    return child && tree_total(tree, child) > tree_self(tree, node) ? child : 0;
}
