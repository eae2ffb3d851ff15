/* Cost added up by call path. What counts as one place on a path, a scope, depends on the grouping:
 * a function, a line, a module, and so on, perhaps within a thread or process. */
#pragma once

#include "analysis/selection.h"

/* Bits that say what tells scopes apart. */
enum grouping {
    BY_FUNCTION = 1 << 0,
    BY_LINE = 1 << 1,    /* a source line of a function */
    BY_LOOP = 1 << 2,    /* a loop, or a function's code outside its loops */
    BY_FILE = 1 << 3,    /* a source file, or a module's code that has none */
    BY_MODULE = 1 << 4,  /* an executable or a library */
    BY_THREAD = 1 << 5,  /* a thread under one of its names */
    BY_PROCESS = 1 << 6, /* a process, from one exec to the next */
    BY_COMMAND = 1 << 7, /* all the processes of one name */
    BY_RANK = 1 << 8,    /* a rank of a parallel job */
    BY_IO_FILE = 1 << 9, /* a file that was read or written */
    BY_RUN =
        1 << 10, /* a recording, with the time that none of its threads is known to have used */
    BY_LOCATION = 1 << 11,     /* a machine frame, whatever is inlined at it */
    FOLDS_RECURSION = 1 << 12, /* a scope that calls itself directly is one node */
    GROUPS_CODE = BY_FUNCTION | BY_LINE | BY_LOOP | BY_FILE | BY_MODULE | BY_LOCATION | BY_IO_FILE,
    GROUPS_TASKS = BY_THREAD | BY_PROCESS | BY_COMMAND | BY_RANK | BY_RUN,
};

/* The fields that the grouping does not use are zero. */
struct scope {
    uint32_t function;
    uint32_t file;
    uint32_t line;
    uint32_t module;
    uint32_t location;
    uint32_t task;     /* a thread that stands for its group of threads, plus one */
    uint32_t has_code; /* otherwise the scope is the group itself */
};

/* Node 0 is the root, and a node comes after its parent. */
struct tree_node {
    uint32_t parent;
    uint32_t scope;
    uint32_t first_child; /* children are in order of falling total */
    uint32_t next_sibling;
    bool is_inlined;
    bool is_recursive;
};

/* Costs are stored for every metric: the cost of node n in metric m is at n * metric_count + m. */
struct tree {
    const struct selection *selection;
    unsigned grouping;
    size_t metric_count;
    VECTOR(struct scope) scopes;
    VECTOR(struct tree_node) nodes;
    cost_vector self;
    cost_vector total;
    /* Only from tree_init without groups of tasks. Zero for a step that is in no sample. */
    uint32_t *node_of_step;
    cost_vector whole; /* each metric's total before the filters */
};

/* Sets what a filter needs for a grouping. */
void adapt_filter(struct filter *filter, unsigned grouping);

/* The selection must outlive the tree. */
void tree_init(struct tree *tree, const struct selection *selection, unsigned grouping);

/* A root for each scope with the cost that is its own, and under it the callers that the cost came
 * through. A branch ends once it is below `least` or `most_depth` long. `callees` must outlive it.
 */
void tree_init_bottom_up(struct tree *tree, const struct tree *callees, uint64_t least,
                         size_t most_depth);

/* A node under the root for each scope, in order of falling self cost. In its total a stack counts
 * once, however often the scope recurs in it. */
void tree_init_flat(struct tree *tree, const struct tree *callees);

/* Puts a flat tree in order of falling total. */
void tree_rank_by_total(struct tree *flat);

void tree_deinit(struct tree *tree);

/* In the selection's metric. */
static inline uint64_t tree_self(const struct tree *tree, uint32_t node)
{
    return tree->self.items[node * tree->metric_count + tree->selection->metric];
}

static inline uint64_t tree_total(const struct tree *tree, uint32_t node)
{
    return tree->total.items[node * tree->metric_count + tree->selection->metric];
}

static inline uint64_t tree_whole(const struct tree *tree)
{
    return tree->whole.items[tree->selection->metric];
}

static inline const struct scope *tree_scope(const struct tree *tree, uint32_t node)
{
    return &tree->scopes.items[tree->nodes.items[node].scope];
}

/* The node after this one in a walk that visits parents first, or 0 at the end. `*depth` follows
 * along. */
uint32_t tree_next(const struct tree *tree, uint32_t node, bool enter_children, size_t *depth);

/* The heaviest child, or 0 if the node spends more in itself. */
uint32_t tree_hot_child(const struct tree *tree, uint32_t node);

/* For each node, whether none of its callers has the same scope. The caller frees the result. */
bool *tree_find_outermost(const struct tree *tree);

/* A thread gets a new row when it is renamed or execs. This gives each row's first, since the last
 * exec unless `across_execs`. The caller frees the result. */
uint32_t *find_first_rows(const struct profile *profile, bool across_execs);

/* For each thread, the first thread of its group, plus one. The caller frees the result. */
uint32_t *group_threads(const struct profile *profile, unsigned grouping);
