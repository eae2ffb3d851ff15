#include "report/outline.h"

#include "analysis/library_calls.h"
#include "base/text.h"

#include <math.h>

/* In a bottom-up tree, how much a caller matters beside the one before it. */
#define CALLER_FADING 0.6
#define FIRST_THRESHOLD_SHARE 0.001 /* of the heaviest root */
#define THRESHOLD_GROWTH 1.05

/* What is known of one of the report's rows. Parents come before their children. */
struct candidate {
    uint32_t node;
    uint32_t parent; /* entry 0 stands above the roots */
    double weight;   /* it is kept if this reaches the threshold; never more than its parent's */
    /* For the threshold at hand: */
    uint32_t kept_children;
    uint32_t heaviest_child;
    bool chain_has_name; /* from itself down to the next fork */
    uint32_t anchor;     /* the nearest that has a row, from itself up */
    uint32_t depth;      /* of rows that hang from it */
    uint32_t last_row;   /* one more than the index of the latest that hangs from it */
};

typedef VECTOR(struct candidate) candidate_list;

static const struct function *function_at(const struct tree *tree, uint32_t node)
{
    return &tree->selection->profile->functions.items[tree_scope(tree, node)->function];
}

static bool is_unnamed(const struct tree *tree, uint32_t node)
{
    return function_at(tree, node)->kind == FUNCTION_UNNAMED;
}

static bool is_entry_point(const struct tree *tree, uint32_t node)
{
    return strcmp(profile_text(tree->selection->profile, function_at(tree, node)->name),
                  "_start") == 0;
}

static bool is_library_code(const struct tree *tree, uint32_t node)
{
    return function_at(tree, node)->module && is_standard_library(tree, node);
}

/* How much the callers of a bottom-up node matter beside it. */
static double fading_after(const struct tree *tree, uint32_t node)
{
    const char *name = profile_text(tree->selection->profile, function_at(tree, node)->name);

    if (strcmp(name, "main") == 0 || ends_with(name, "::main") || ends_with(name, ".main"))
        return 0;
    return is_unnamed(tree, node) || is_library_code(tree, node) || !tree->nodes.items[node].parent
               ? 1
               : CALLER_FADING;
}

static candidate_list list_candidates(const struct report *report)
{
    const struct tree *tree = report->tree;
    AUTO_VECTOR id_vector path = {0};
    candidate_list candidates = {0};

    vector_resize(&candidates, 1);
    vector_each (row, &report->rows) {
        uint32_t parent = row->depth ? path.items[row->depth - 1] : 0;
        struct candidate above = candidates.items[parent];
        double weight = (double)tree_total(tree, row->node);
        if (parent && report->view == VIEW_BOTTOM_UP)
            weight *= fading_after(tree, above.node) * above.weight /
                      fmax((double)tree_total(tree, above.node), 1);
        uint32_t index =
            vector_push(&candidates, {.node = row->node, .parent = parent, .weight = weight});
        *vector_slot(&path, row->depth) = index;
    }
    return candidates;
}

/* Whether a frame is a mere link of a chain, which says little beside its neighbours. */
static bool is_link(const struct report *report, const candidate_list *candidates,
                    const struct candidate *candidate, double threshold)
{
    const struct tree *tree = report->tree;
    const struct candidate *anchor =
        &candidates->items[candidates->items[candidate->parent].anchor];
    uint32_t node = candidate->node;
    uint32_t next = candidates->items[candidate->heaviest_child].node;

    if (candidate->kept_children != 1 || !tree_scope(tree, node)->has_code)
        return false;
    if (report->view == VIEW_BOTTOM_UP)
        return candidate->parent && (is_unnamed(tree, node) ||
                                     (is_library_code(tree, node) && is_library_code(tree, next)));
    if ((double)(tree_total(tree, node) - tree_total(tree, next)) >= threshold)
        return false;
    /* A branch goes by its first name, and by the call that leaves the program's own code. */
    if (is_unnamed(tree, node) || is_entry_point(tree, node) ||
        (!tree_scope(tree, anchor->node)->has_code && is_library_code(tree, node) &&
         function_at(tree, next)->module))
        return true;
    if (anchor->kept_children != 1 || !candidates->items[candidate->heaviest_child].chain_has_name)
        return false;
    return is_library_code(tree, node) == is_library_code(tree, next)
               ? is_library_code(tree, node) ==
                     is_library_code(tree, tree->nodes.items[node].parent)
               : is_library_code(tree, node);
}

static void add_row(struct report *report, candidate_list *candidates, struct candidate *candidate)
{
    uint32_t anchor_index = candidates->items[candidate->parent].anchor;
    struct candidate *anchor = &candidates->items[anchor_index];

    if (anchor->last_row) {
        report->rows.items[anchor->last_row - 1].is_only = false;
        report->rows.items[anchor->last_row - 1].is_last = false;
    }
    vector_push(&report->rows, {.node = candidate->node,
                                .depth = anchor->depth,
                                .is_only = !anchor->last_row,
                                .is_last = true,
                                .follows_gap = anchor_index != candidate->parent});
    anchor->last_row = report->rows.count;
    candidate->anchor = candidate - candidates->items;
    candidate->depth = anchor->depth + 1;
}

static void choose_outline(struct report *report, candidate_list *candidates, double threshold)
{
    struct candidate *items = candidates->items;

    vector_each (candidate, candidates)
        candidate->kept_children = candidate->heaviest_child = candidate->last_row = 0;
    for (uint32_t i = 1; i < candidates->count; i++) {
        if (items[i].weight >= threshold && !items[items[i].parent].kept_children++)
            items[items[i].parent].heaviest_child = i;
    }
    for (size_t i = candidates->count - 1; i; i--)
        items[i].chain_has_name =
            !is_unnamed(report->tree, items[i].node) ||
            (items[i].kept_children == 1 && items[items[i].heaviest_child].chain_has_name);
    report->rows.count = 0;
    for (uint32_t i = 1; i < candidates->count; i++) {
        if (items[i].weight < threshold)
            continue;
        if (is_link(report, candidates, &items[i], threshold))
            items[i].anchor = items[items[i].parent].anchor;
        else
            add_row(report, candidates, &items[i]);
    }
}

void reduce_to_outline(struct report *report)
{
    size_t all_rows = 0;
    double threshold =
        fmax((double)tree_total(report->tree, report->tree->nodes.items[0].first_child) *
                 FIRST_THRESHOLD_SHARE,
             1);

    if (report->view != VIEW_BOTTOM_UP && report->rows.count <= SCREEN_ROWS)
        return;
    AUTO_VECTOR candidate_list candidates = list_candidates(report);
    vector_each (candidate, &candidates)
        all_rows += candidate->weight > 0;
    choose_outline(report, &candidates, threshold);
    while (report->rows.count > SCREEN_ROWS) {
        choose_outline(report, &candidates, threshold * THRESHOLD_GROWTH);
        /* Many branches of one size would all go at once, so the first of them are shown. */
        if (report->rows.count < SCREEN_ROWS / 2) {
            choose_outline(report, &candidates, threshold);
            report->rows.count = SCREEN_ROWS;
        }
        threshold *= THRESHOLD_GROWTH;
    }
    report->is_outline = report->rows.count < all_rows;
}
