#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/advice.h"
#include "report/command_lines.h"
#include "report/heap_summary.h"
#include "report/overview.h"
#include "report/report.h"
#include "report/system_time.h"
#include "report/table.h"
#include "report/waiting.h"

/* A row stands out if its own cost is more than the whole divided by this. */
#define HOT_DIVISOR 10
#define MOST_SYSTEM_CALLS 8

void print_report_heading(const struct report *report, const struct census *census)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    uint32_t metric = tree->selection->metric;
    uint64_t whole = tree_whole(tree);
    AUTO_FREE char *total = describe_total(profile, metric, whole);

    print_run_line(stdout, profile, census);
    print_samples_line(stdout, census);
    if (report->margins) {
        uint64_t margin = report_margin(report, &tree->whole, 0);
        print_line(stdout, "%s%s%s", total, margin ? " " : ", ",
                   margin_figure(profile, metric, margin).text);
        print_heap_scope(stdout, tree->selection);
    } else {
        print_line(stdout, "%s", total);
    }
    if (report->input->waits.is_known && metric == report->input->waits.metric)
        print_wait_totals(stdout, &report->input->waits);
    if (tree->selection->is_partial)
        printf("The filters kept %s (%s); shares are of the whole profile.\n",
               cost_figure(profile, metric, tree_total(tree, 0), whole).text,
               share_figure(tree_total(tree, 0), whole).text);
    if (tree->selection->unmatched_pattern)
        print_line(stdout, "No function matches '%s'.", tree->selection->unmatched_pattern);
    putchar('\n');
}

static const char *name_heading(unsigned grouping)
{
    if (grouping & BY_LOOP)
        return "loop or function";
    if (grouping & (BY_FUNCTION | BY_LINE))
        return "function";
    if (grouping & GROUPS_CODE)
        return grouping & (BY_FILE | BY_IO_FILE) ? "file" : "module";
    if (grouping & (BY_THREAD | BY_PROCESS))
        return grouping & BY_THREAD ? "thread" : "process";
    return grouping & BY_COMMAND ? "command" : "rank";
}

static bool has_task_column(const struct report *report)
{
    unsigned grouping = report->tree->grouping;

    return (grouping & GROUPS_TASKS) && (grouping & GROUPS_CODE) && report->view != VIEW_TOP_DOWN &&
           report->view != VIEW_HOT_PATH;
}

static bool has_rank_column(const struct report *report)
{
    const struct tree *tree = report->tree;

    return (tree->selection->profile->runs.items[0].flags & RUN_HAS_RANK) &&
           ((tree->grouping & (BY_THREAD | BY_PROCESS)) ||
            ((tree->grouping & BY_COMMAND) && (tree->grouping & BY_RANK)));
}

/* The costs that a row leads with, one for each metric. */
static const uint64_t *leading_costs(const struct report *report, uint32_t node)
{
    const struct tree *tree = report->tree;

    return (report->view == VIEW_FLAT ? tree->self.items : tree->total.items) +
           node * tree->metric_count;
}

/* A metric gets a column unless that would be empty. */
static bool *choose_other_metrics(const struct report *report)
{
    bool *has_column = allocate(report_metric_count(report), sizeof *has_column);

    vector_each (row, &report->rows) {
        for (uint32_t metric = 0; metric < report_metric_count(report); metric++)
            has_column[metric] |= leading_costs(report, row->node)[metric] != 0;
    }
    has_column[report->tree->selection->metric] = false;
    return has_column;
}

static void add_columns(struct text_table *table, const struct report *report,
                        const bool *has_column)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    bool has_code = tree->grouping & GROUPS_CODE;

    if (report->view == VIEW_BOTTOM_UP)
        table_column(table, "cost", ALIGN_RIGHT);
    else
        table_column(table, report->view == VIEW_FLAT && has_code ? "self" : "total", ALIGN_RIGHT);
    if (report->margins)
        table_column(table, "margin", ALIGN_RIGHT);
    table_column(table, "share", ALIGN_RIGHT);
    if (has_code && report->view != VIEW_BOTTOM_UP)
        table_column(table, report->view == VIEW_FLAT ? "total" : "self", ALIGN_RIGHT);
    for (uint32_t metric = 0; metric < report_metric_count(report); metric++) {
        if (has_column[metric])
            table_column(table, profile_text(profile, profile->metrics.items[metric].name),
                         ALIGN_RIGHT);
    }
    vector_each (derived, &report->input->derived)
        table_column(table, derived->name, ALIGN_RIGHT);
    if (has_rank_column(report))
        table_column(table, "rank", ALIGN_RIGHT);
    if (tree->grouping & (BY_THREAD | BY_PROCESS))
        table_column(table, tree->grouping & BY_THREAD ? "tid" : "pid", ALIGN_RIGHT);
    if (has_task_column(report))
        table_column(table, name_heading(tree->grouping & GROUPS_TASKS), ALIGN_ELASTIC);
    table_column(table, name_heading(tree->grouping), ALIGN_ELASTIC);
    if (tree->grouping & (BY_FUNCTION | BY_LINE))
        table_column(table, "where", ALIGN_ELASTIC);
}

static void add_costs(struct text_table *table, const struct report *report, const bool *has_column,
                      uint32_t node)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    const uint64_t *leading = leading_costs(report, node);
    uint32_t chosen = tree->selection->metric;
    uint64_t other = report->view == VIEW_FLAT ? tree_total(tree, node) : tree_self(tree, node);

    table_text(table, cost_figure(profile, chosen, leading[chosen], tree_whole(tree)).text);
    if (report->margins) {
        const cost_vector *costs = report->view == VIEW_FLAT ? &tree->self : &tree->total;
        table_text(table, margin_figure(profile, chosen, report_margin(report, costs, node)).text);
    }
    table_text(table, share_figure(leading[chosen], tree_whole(tree)).text);
    if ((tree->grouping & GROUPS_CODE) && report->view != VIEW_BOTTOM_UP)
        table_text(table, other ? share_figure(other, tree_whole(tree)).text : "");
    for (uint32_t metric = 0; metric < report_metric_count(report); metric++) {
        if (has_column[metric])
            table_text(
                table,
                leading[metric]
                    ? cost_figure(profile, metric, leading[metric], tree->whole.items[metric]).text
                    : "");
    }
    vector_each (derived, &report->input->derived)
        table_text(table, ratio_figure(derived_value(derived, leading)).text);
}

/* The caller frees it. */
static char *task_label(const struct report *report, struct command_lines *lines,
                        const struct scope *scope)
{
    AUTO_FREE char *name = task_name(report->tree, scope);
    bool is_command_line = (report->tree->grouping & (BY_THREAD | BY_PROCESS)) == BY_PROCESS;

    return is_command_line && !report->full_names ? short_command_line(lines, name)
                                                  : copy_text(name);
}

static void add_task(struct text_table *table, const struct report *report, const char *name,
                     const struct scope *scope, bool is_first)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    const struct thread *thread = &profile->threads.items[scope->task ? scope->task - 1 : 0];
    uint32_t id =
        tree->grouping & BY_THREAD ? thread->tid : profile->processes.items[thread->process].pid;

    if (has_rank_column(report) && scope->task > 1 && is_first)
        table_cell(table, "%u", run_of_thread(profile, scope->task - 1)->rank);
    else if (has_rank_column(report))
        table_text(table, "");
    if ((tree->grouping & (BY_THREAD | BY_PROCESS)) && id && is_first)
        table_cell(table, "%u", id);
    else if (tree->grouping & (BY_THREAD | BY_PROCESS))
        table_text(table, "");
    if (has_task_column(report))
        table_text(table, is_first ? name : "");
}

/* Only a branch indents, so that a hundred frames of one chain still fit on the screen. `indents`
 * holds the length of the guide lines for each depth. */
static void draw_guide(const struct report_row *row, char_vector *guide, id_vector *indents,
                       char_vector *label)
{
    guide->count = row->depth ? indents->items[row->depth - 1] : 0;
    text_append_bytes(label, guide->items, guide->count);
    if (row->depth && row->is_only) {
        text_append(label, "↳ ");
    } else if (row->depth) {
        text_append(label, row->is_last ? "└─ " : "├─ ");
        text_append(guide, row->is_last ? "   " : "│  ");
    }
    text_append(label, row->follows_gap ? "… " : "");
    *vector_slot(indents, row->depth) = guide->count;
}

static void add_where(struct text_table *table, const struct tree *tree, const struct scope *scope)
{
    struct position position = scope_position(tree, scope);

    if (position.line)
        table_cell(table, "%s:%u", base_name(position.path), position.line);
    else
        table_text(table, module_label(tree->selection->profile, scope_module(tree, scope)));
}

static size_t name_column_of(const struct text_table *table, const struct tree *tree)
{
    return table->columns.count - 1 - ((tree->grouping & (BY_FUNCTION | BY_LINE)) != 0);
}

static void add_rest(struct text_table *table, const struct report *report, size_t rows_shown)
{
    const struct tree *tree = report->tree;
    size_t name_column = name_column_of(table, tree);
    size_t count = report->rows_left_out;
    uint64_t cost = report->cost_left_out;

    for (size_t i = rows_shown; i < report->rows.count; i++) {
        count += tree_self(tree, report->rows.items[i].node) != 0;
        cost += tree_self(tree, report->rows.items[i].node);
    }
    if (!count)
        return;
    table_text(table, cost_figure(tree->selection->profile, tree->selection->metric, cost,
                                  tree_whole(tree))
                          .text);
    if (report->margins)
        table_text(table, "");
    table_text(table, share_figure(cost, tree_whole(tree)).text);
    for (size_t column = report->margins ? 3 : 2; column < name_column; column++)
        table_text(table, "");
    table_cell(table, "%s (-n 0 shows all)", counted(count, "other", "others").text);
    table_end_row(table, EMPHASIS_DIM);
}

/* Gives how many there was room for. */
static size_t add_rows(struct text_table *table, const struct report *report,
                       const bool *has_column)
{
    const struct tree *tree = report->tree;
    CLEANUP(command_lines_deinit) struct command_lines lines = {0};
    AUTO_VECTOR char_vector guide = {0};
    AUTO_VECTOR char_vector label = {0};
    AUTO_VECTOR id_vector indents = {0};

    if (tree->grouping & BY_PROCESS)
        command_lines_init(&lines, tree->selection->profile);
    vector_each (row, &report->rows) {
        if (report->fits_screen && table->emphases.count > SCREEN_ROWS)
            return (size_t)(row - report->rows.items);
        const struct tree_node *node = &tree->nodes.items[row->node];
        const struct scope *scope = tree_scope(tree, row->node);
        AUTO_FREE char *task = task_label(report, &lines, scope);
        AUTO_FREE char *name = scope_name(tree, scope, report->full_names);
        label.count = 0;
        draw_guide(row, &guide, &indents, &label);
        text_format(&label, "%s%s%s", scope->has_code ? name : task,
                    node->is_inlined ? " (inlined)" : "", node->is_recursive ? " (recursive)" : "");
        add_costs(table, report, has_column, row->node);
        add_task(table, report, task, scope, row->depth == 0);
        table_text(table, label.items);
        if (tree->grouping & (BY_FUNCTION | BY_LINE))
            add_where(table, tree, scope);
        table_end_row(table, tree_self(tree, row->node) > tree_whole(tree) / HOT_DIVISOR
                                 ? EMPHASIS_HOT
                                 : EMPHASIS_NONE);
        if (report->view == VIEW_FLAT)
            add_system_calls(
                table, report->callees, node->scope,
                (struct system_time_layout){.name_column = name_column_of(table, tree),
                                            .most_calls = report->shows_all ? 0 : MOST_SYSTEM_CALLS,
                                            .splits_waits = !(tree->grouping & GROUPS_TASKS),
                                            .full_names = report->full_names});
    }
    return report->rows.count;
}

static void print_footnotes(const struct report *report, const bool *has_column)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    AUTO_VECTOR char_vector others = {0};

    if (report->is_outline)
        printf("Some %s are left out, as at each \"…\". For more: --focus FUNCTION, or --min-share "
               "1\n",
               report->view == VIEW_BOTTOM_UP ? "callers" : "frames");
    for (uint32_t metric = 0; metric < report_metric_count(report); metric++) {
        if (!has_column[metric] && metric != tree->selection->metric && tree->total.items[metric])
            text_format(&others, "%s%s", others.count ? ", " : "",
                        profile_text(profile, profile->metrics.items[metric].name));
    }
    if (others.count)
        print_line(stdout, "Other rows have cost in these, for --metric: %s", others.items);
}

void print_report_text(const struct report *report)
{
    const struct tree *tree = report->tree;
    struct census census = take_census(tree->selection->profile);
    CLEANUP(table_deinit) struct text_table table = {0};
    AUTO_FREE bool *has_column = choose_other_metrics(report);

    print_report_heading(report, &census);
    if (!census_samples(&census) && !report->margins)
        print_no_samples(stdout, tree->selection->profile, &census);
    if (!report->rows.count) {
        if (report->rows_left_out)
            puts("Every row is too small to be shown. For all of them: --min-share 0");
        return;
    }
    add_columns(&table, report, has_column);
    size_t rows_shown = add_rows(&table, report, has_column);
    if (report->view == VIEW_FLAT)
        add_rest(&table, report, rows_shown);
    if (report->full_names)
        table_keep_whole(&table);
    table_print(&table, stdout, 0);
    print_footnotes(report, has_column);
}
