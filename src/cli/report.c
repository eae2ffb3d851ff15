#include "report/report.h"
#include "cli/input_options.h"

#include <math.h>

#define DEFAULT_FLAT_ROWS 40
#define DEFAULT_RANKS_ROWS 16
#define DEFAULT_TREE_PERCENT 1.0
#define DEFAULT_JSON_BOTTOM_UP_PERCENT 0.1

const char *const view_names[] = {"flat", "top-down", "bottom-up", "hot-path", "ranks", NULL};

enum {
    OPTION_VIEW = 0x100,
    OPTION_BY,
    OPTION_JSON,
    OPTION_FULL_NAMES,
    OPTION_MIN_SHARE
};

struct report_options {
    struct input_options input;
    enum view view;
    unsigned grouping;
    bool as_json;
    bool full_names;
    double least_percent; /* negative for the view's default */
    long most_rows;       /* the same */
};

static const struct argp_option options[] = {
    {"view", OPTION_VIEW, "VIEW", 0, "flat (the default), top-down, bottom-up, hot-path or ranks",
     0},
    {"by", OPTION_BY, "LIST", 0,
     "One or more of function (the default), line, loop, file, module, thread, process and command",
     0},
    {"limit", 'n', "ROWS", 0, "Show at most this many rows; 0 for all. A flat text report shows 40",
     0},
    {"min-share", OPTION_MIN_SHARE, "PERCENT", 0,
     "Leave out rows with a smaller total. A tree in text leaves out those under 1%", 0},
    {"full-names", OPTION_FULL_NAMES, NULL, 0, "Keep template and parameter lists", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON, with full names", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct report_options *report = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &report->input;
        break;
    case OPTION_VIEW:
        report->view = parse_choice(state, "--view", text, view_names);
        break;
    case OPTION_BY:
        report->grouping |= parse_grouping(state, text);
        break;
    case 'n':
        report->most_rows = (long)parse_whole_number(state, "--limit", text, 0, INT32_MAX);
        break;
    case OPTION_MIN_SHARE:
        report->least_percent = parse_number(state, "--min-share", text, 0, 100);
        break;
    case OPTION_FULL_NAMES:
        report->full_names = true;
        break;
    case OPTION_JSON:
        report->as_json = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FILE...]",
    .doc =
        "Shows where a profile's cost is. Without FILE, reads the newest profile in this folder.\v"
        "Examples:\n"
        "  sonde report --view top-down\n"
        "  sonde report --view bottom-up --focus malloc\n"
        "  sonde report --by process build.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

static void apply_defaults(struct report_options *report)
{
    bool is_tree = report->view == VIEW_TOP_DOWN || report->view == VIEW_BOTTOM_UP;

    if (!report->grouping)
        report->grouping = BY_FUNCTION;
    adapt_filter(&report->input.filter, report->grouping);
    if (report->view != VIEW_FLAT && !(report->grouping & GROUPS_CODE))
        report->grouping |= BY_FUNCTION;
    if (report->view == VIEW_RANKS)
        report->grouping = BY_FUNCTION;
    report->input.needs_only_stacks =
        report->view != VIEW_RANKS && !(report->grouping & GROUPS_TASKS);
    if (!report->as_json)
        report->grouping |= FOLDS_RECURSION;
    if (report->most_rows < 0 && report->view == VIEW_RANKS && !report->as_json)
        report->most_rows = DEFAULT_RANKS_ROWS;
    if (report->most_rows < 0)
        report->most_rows = report->view == VIEW_FLAT && !report->as_json ? DEFAULT_FLAT_ROWS : 0;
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
        bool is_last = !is_shown(tree, entry->next_sibling, least);
        enter = is_shown(tree, node, least) && (!most_rows || report->rows.count < most_rows);
        if (enter) {
            vector_push(&report->rows,
                        {node, depth - 1,
                         is_last && tree->nodes.items[entry->parent].first_child == node, is_last});
        } else if (tree_self(tree, node)) {
            report->rows_left_out++;
            report->cost_left_out += tree_self(tree, node);
        }
    }
}

static void choose_hot_path(struct report *report)
{
    for (uint32_t node = 0; (node = tree_hot_child(report->tree, node));)
        vector_push(&report->rows, {node, report->rows.count, true, true});
}

static void show(const struct input *input, const struct report_options *chosen)
{
    CLEANUP(tree_deinit) struct tree callees;
    CLEANUP(tree_deinit) struct tree derived = {0};
    struct report report = {
        .input = input, .view = chosen->view, .tree = &derived, .full_names = chosen->full_names};

    tree_init(&callees, &input->selection, chosen->grouping);
    uint64_t least = (uint64_t)ceil((double)tree_total(&callees, 0) * chosen->least_percent / 100);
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
    if (chosen->view == VIEW_HOT_PATH)
        choose_hot_path(&report);
    else
        choose_rows(&report, least, (size_t)chosen->most_rows);
    (chosen->as_json ? print_report_json : print_report_text)(&report);
    vector_deinit(&report.rows);
}

int command_report(int count, char **arguments)
{
    struct report_options chosen = {.least_percent = -1, .most_rows = -1};
    CLEANUP(input_deinit) struct input input;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    apply_defaults(&chosen);
    bool is_open = input_open(&input, &chosen.input, &error);
    if (is_open)
        show(&input, &chosen);
    input_options_deinit(&chosen.input);
    return is_open ? EXIT_SUCCESS : report_failure(&error);
}
