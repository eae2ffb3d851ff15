#include "report/report.h"

#include "report/outline.h"

#include <math.h>
#include <sys/param.h>

#define DEFAULT_RANKS_ROWS 16
/* A row is large enough if it has the costliest thread's cost divided by this. */
#define TASK_DIVISOR 10
#define DEFAULT_TREE_PERCENT 1.0
#define DEFAULT_JSON_BOTTOM_UP_PERCENT 0.1

const char *const view_names[] = {"flat", "top-down", "bottom-up", "hot-path", "ranks", NULL};

void complete_report_request(struct report_request *report, struct input_options *input)
{
    bool is_tree = report->view == VIEW_TOP_DOWN || report->view == VIEW_BOTTOM_UP;

    report->fits_screen = !report->as_json && report->most_rows < 0 && report->least_percent < 0;
    if (!report->grouping)
        report->grouping = BY_FUNCTION;
    if (report->view != VIEW_FLAT && !(report->grouping & GROUPS_CODE & ~BY_IO_FILE))
        report->grouping |= BY_FUNCTION;
    adapt_filter(&input->filter, report->grouping);
    if (report->view == VIEW_RANKS)
        report->grouping = BY_FUNCTION;
    input->needs_only_stacks = report->view != VIEW_RANKS && !(report->grouping & GROUPS_TASKS);
    input->leads_with_bytes = report->view != VIEW_RANKS;
    if (!report->as_json)
        report->grouping |= FOLDS_RECURSION;
    if (report->most_rows < 0 && report->view == VIEW_RANKS && !report->as_json)
        report->most_rows = DEFAULT_RANKS_ROWS;
    if (report->most_rows < 0)
        report->most_rows = report->view == VIEW_FLAT && !report->as_json ? SCREEN_ROWS : 0;
    if (report->least_percent < 0 && is_tree && !report->as_json)
        report->least_percent = DEFAULT_TREE_PERCENT;
    else if (report->least_percent < 0)
        report->least_percent = report->view == VIEW_BOTTOM_UP ? DEFAULT_JSON_BOTTOM_UP_PERCENT : 0;
}

static bool has_cost(const struct tree *tree, uint32_t node)
{
    for (size_t metric = 0; metric < tree->metric_count; metric++) {
        if (tree->total.items[node * tree->metric_count + metric])
            return true;
    }
    return false;
}

static bool is_shown(const struct tree *tree, uint32_t node, uint64_t least)
{
    return node && tree_total(tree, node) >= least && has_cost(tree, node);
}

static void choose_rows(struct report *report, uint64_t least, size_t most_rows)
{
    const struct tree *tree = report->tree;
    bool enter = true;
    size_t depth = 0;

    for (uint32_t node = 0; (node = tree_next(tree, node, enter, &depth));) {
        const struct tree_node *entry = &tree->nodes.items[node];
        bool is_first = tree->nodes.items[entry->parent].first_child == node;
        bool is_last = !is_shown(tree, entry->next_sibling, least);
        enter = is_shown(tree, node, least) && (!most_rows || report->rows.count < most_rows);
        if (enter) {
            vector_push(&report->rows, {.node = node,
                                        .depth = depth - 1,
                                        .is_only = is_last && is_first,
                                        .is_last = is_last});
        } else if (tree_self(tree, node)) {
            report->rows_left_out++;
            report->cost_left_out += tree_self(tree, node);
        }
    }
}

static void choose_hot_path(struct report *report)
{
    for (uint32_t node = 0; (node = tree_hot_child(report->tree, node));)
        vector_push(&report->rows,
                    {.node = node, .depth = report->rows.count, .is_only = true, .is_last = true});
}

void print_report(const struct input *input, const struct report_request *chosen)
{
    CLEANUP(heap_margins_deinit) struct heap_margins margins;
    CLEANUP(tree_deinit) struct tree callees;
    CLEANUP(tree_deinit) struct tree derived = {0};
    struct report report = {.input = input,
                            .view = chosen->view,
                            .tree = &derived,
                            .callees = &callees,
                            .fits_screen = chosen->fits_screen,
                            .shows_all = !chosen->most_rows,
                            .full_names = chosen->full_names};

    report.margins = heap_margins_init(&margins, &input->selection) ? &margins : NULL;
    tree_init(&callees, report.margins ? &margins.selection : &input->selection, chosen->grouping);
    uint64_t least = (uint64_t)ceil((double)tree_total(&callees, 0) * chosen->least_percent / 100);
    /* Among hundreds of threads, none may have the usual least share. */
    if (chosen->fits_screen && (chosen->grouping & GROUPS_TASKS))
        least = MIN(least, tree_total(&callees, callees.nodes.items[0].first_child) / TASK_DIVISOR);
    /* Few functions have bytes, and all those that only have time would pad the screen. */
    if (chosen->fits_screen && tree_total(&callees, 0) &&
        is_of_heap_or_io(&input->profile, input->selection.metric))
        least = MAX(least, 1);
    if (chosen->view == VIEW_FLAT)
        tree_init_flat(&derived, &callees);
    else if (chosen->view == VIEW_BOTTOM_UP)
        tree_init_bottom_up(&derived, &callees, least, SIZE_MAX);
    else
        report.tree = &callees;
    if (chosen->view == VIEW_RANKS) {
        print_ranks_report(&report, (size_t)chosen->most_rows, chosen->as_json);
        return;
    }
    if (chosen->view == VIEW_FLAT && chosen->ranks_by_total)
        tree_rank_by_total(&derived);
    if (chosen->view == VIEW_HOT_PATH)
        choose_hot_path(&report);
    else
        choose_rows(&report, least, (size_t)chosen->most_rows);
    if (chosen->fits_screen && chosen->view != VIEW_FLAT)
        reduce_to_outline(&report);
    (chosen->as_json ? print_report_json : print_report_text)(&report);
    vector_deinit(&report.rows);
}
