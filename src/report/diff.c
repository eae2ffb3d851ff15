#include "report/diff.h"

#include "analysis/scope_label.h"
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/diff_rows.h"
#include "report/report.h"
#include "report/table.h"

#include <math.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MOST_ORIGINS 5

struct diff {
    const struct diff_request *request;
    const struct input *sides;
    struct comparison comparison;
    struct comparison paths; /* the same by call path; with no rows if a path means nothing */
    origin_list origins;
    uint32_t *sole_callees;
};

static const char *metric_name(const struct input *input, uint32_t metric)
{
    return profile_text(&input->profile, input->profile.metrics.items[metric].name);
}

static const char *compared_metric(const struct diff *diff)
{
    return metric_name(&diff->sides[BEFORE], diff->sides[BEFORE].selection.metric);
}

/* Time and events make a program slower, but more memory need not. */
static const char *direction_word(const struct diff *diff, bool is_run_time, double size)
{
    const struct input *before = &diff->sides[BEFORE];
    const struct metric *metric = &before->profile.metrics.items[before->selection.metric];

    if (!is_run_time && (metric->unit_kind == UNIT_BYTES || metric->combining == COMBINING_LEVEL ||
                         metric->is_of_heap))
        return size > 0 ? "larger" : "smaller";
    return size > 0 ? "slower" : "faster";
}

static double scaling_loss(const struct diff *diff, const struct change *change)
{
    return change_size(change) / fmax(whole_change(&diff->comparison)->sides[AFTER].mean, 1);
}

static json_t *change_json(const struct change *change, json_t *object)
{
    double size = change_size(change);

    json_object_set_new(object, "before", json_integer(llround(change->sides[BEFORE].mean)));
    json_object_set_new(object, "after", json_integer(llround(change->sides[AFTER].mean)));
    json_object_set_new(object, "interval",
                        json_pack("[I, I]", (json_int_t)floor(size - change->margin),
                                  (json_int_t)ceil(size + change->margin)));
    json_object_set_new(object, "significant", json_boolean(change_is_significant(change)));
    return object;
}

static json_t *cost_change_json(const struct diff *diff, const struct change *change,
                                json_t *object)
{
    change_json(change, object);
    if (diff->request->shows_scaling)
        json_object_set_new(object, "scaling_loss", json_real(scaling_loss(diff, change)));
    return object;
}

static json_t *origins_json(const struct diff *diff)
{
    const struct compared_row *rows = diff->paths.rows.items;
    json_t *origins = json_array();

    vector_each (origin, &diff->origins) {
        json_t *path = json_array();
        for (uint32_t depth = 0; depth < rows[origin->row].depth; depth++)
            json_array_append_new(path, json_null());
        for (uint32_t row = origin->row; row; row = rows[row].parent) {
            AUTO_FREE char *name = row_name(&diff->paths, &rows[row], true);
            json_array_set_new(path, rows[row].depth - 1, json_text(name));
        }
        json_array_append_new(origins, json_pack("{s:o, s:I}", "path", path, "change",
                                                 (json_int_t)llround(origin->size)));
    }
    return origins;
}

static void print_as_json(const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    json_t *rows = json_array();

    vector_each (index, &comparison->notable) {
        const struct compared_row *row = &comparison->rows.items[*index];
        AUTO_FREE char *name = row_name(comparison, row, true);
        struct scope in_any_run = *tree_scope(row->tree, row->node);
        in_any_run.task = 0;
        json_t *entry = scope_json(row->tree, &in_any_run);
        json_object_set_new(entry, "name", json_text(name));
        if (comparison->options.by_path)
            json_object_set_new(entry, "depth", json_count(row->depth - 1));
        json_array_append_new(rows, cost_change_json(diff, &row->change, entry));
    }
    print_json(stdout,
               json_pack("{s:o, s:[o, o], s:s, s:o, s:o, s:o, s:o, s:o}", "metric",
                         json_text(compared_metric(diff)), "runs",
                         json_count(comparison->runs[BEFORE]), json_count(comparison->runs[AFTER]),
                         "intervals_from", comparison->knows_spread ? "runs" : "sampling",
                         "elapsed", change_json(&comparison->elapsed_us, json_object()), "cpu",
                         change_json(&comparison->cpu_us, json_object()), "total",
                         cost_change_json(diff, whole_change(comparison), json_object()), "rows",
                         rows, "origins", origins_json(diff)));
}

/* `is_run_time` is for the elapsed and CPU times, which are measured and not sampled. */
static void add_change(struct text_table *table, const struct diff *diff,
                       const struct change *change, bool is_run_time, const char *name)
{
    const struct input *before = &diff->sides[BEFORE];
    const struct change *whole = is_run_time ? change : whole_change(&diff->comparison);
    uint64_t scale = (uint64_t)fmax(whole->sides[BEFORE].mean, whole->sides[AFTER].mean);
    double size = change_size(change);
    double amounts[] = {change->sides[BEFORE].mean, change->sides[AFTER].mean, fabs(size),
                        change->margin};
    const char *prefixes[] = {"", "", size < 0 ? "-" : "+", "± "};
    bool has_margin = !is_run_time || diff->comparison.knows_spread;
    bool is_significant = has_margin && change_is_significant(change);

    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        uint64_t amount = (uint64_t)llround(amounts[i]);
        struct figure figure =
            is_run_time ? time_figure(amount, scale)
                        : cost_figure(&before->profile, before->selection.metric, amount, scale);
        if (has_margin || i + 1 < COUNT_OF(amounts))
            table_cell(table, "%s%s", prefixes[i], figure.text);
        else
            table_text(table, "");
    }
    if (diff->request->shows_scaling && !is_run_time)
        table_cell(table, "%+.1f%%", 100 * scaling_loss(diff, change));
    else if (!diff->request->shows_scaling && change->sides[BEFORE].mean > 0)
        table_cell(table, "%+.1f%%", 100 * size / change->sides[BEFORE].mean);
    else
        table_text(table, diff->request->shows_scaling ? "" : "new");
    table_text(table, is_significant ? direction_word(diff, is_run_time, size) : "");
    table_text(table, name);
    table_end_row(table, is_significant && size > 0 ? EMPHASIS_HOT : EMPHASIS_NONE);
}

static void add_run_time(struct text_table *table, const struct diff *diff,
                         const struct change *change, const char *name)
{
    if (change->sides[BEFORE].mean > 0 && change->sides[AFTER].mean > 0)
        add_change(table, diff, change, true, name);
}

static void print_origins(const struct diff *diff)
{
    const struct input *before = &diff->sides[BEFORE];
    const struct change *whole = whole_change(&diff->comparison);
    uint64_t scale = (uint64_t)fmax(whole->sides[BEFORE].mean, whole->sides[AFTER].mean);
    CLEANUP(table_deinit) struct text_table table = {0};

    if (!diff->origins.count)
        return;
    table_column(&table, "change", ALIGN_RIGHT);
    table_column(&table, "arises in", ALIGN_ELASTIC_START);
    for (size_t i = 0; i < MIN(diff->origins.count, MOST_ORIGINS); i++) {
        const struct change_origin *origin = &diff->origins.items[i];
        AUTO_FREE char *path = origin_label(&diff->paths, origin, diff->request->full_names);
        table_cell(&table, "%c%s", origin->size < 0 ? '-' : '+',
                   cost_figure(&before->profile, before->selection.metric,
                               (uint64_t)llround(fabs(origin->size)), scale)
                       .text);
        table_text(&table, path);
        table_end_row(&table, origin->size > 0 ? EMPHASIS_HOT : EMPHASIS_NONE);
    }
    if (diff->request->full_names)
        table_keep_whole(&table);
    putchar('\n');
    table_print(&table, stdout, 0);
}

static void print_as_text(const struct diff *diff)
{
    static const char *const headings[] = {"before", "after", "change", "margin"};
    const struct comparison *comparison = &diff->comparison;
    AUTO_FREE char *whole = format_text("all %s, of which:", compared_metric(diff));
    AUTO_VECTOR shown_rows shown =
        choose_shown_rows(comparison, diff->sole_callees, diff->request->most_rows);
    size_t left_out = comparison->notable.count;
    CLEANUP(table_deinit) struct text_table table = {0};

    print_line(stdout, "%s (%s) against %s (%s)", diff->sides[BEFORE].label,
               counted(comparison->runs[BEFORE], "run", "runs").text, diff->sides[AFTER].label,
               counted(comparison->runs[AFTER], "run", "runs").text);
    putchar('\n');
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_column(&table, headings[i], ALIGN_RIGHT);
    table_column(&table, diff->request->shows_scaling ? "scaling loss" : "", ALIGN_RIGHT);
    table_column(&table, "", ALIGN_LEFT);
    table_column(&table, "", ALIGN_ELASTIC);
    add_run_time(&table, diff, &comparison->elapsed_us, "elapsed time");
    add_run_time(&table, diff, &comparison->cpu_us, "CPU time");
    add_change(&table, diff, whole_change(comparison), false, whole);
    vector_each (entry, &shown) {
        const struct compared_row *row = &comparison->rows.items[entry->row];
        AUTO_FREE char *label = row_label(comparison, row, diff->request->full_names);
        AUTO_VECTOR char_vector indented = {0};
        text_format(&indented, "%*s%s%s", (int)entry->indent + 1, "",
                    entry->callers && comparison->options.by_path ? "… " : "", label);
        if (entry->callers && !comparison->options.by_path)
            text_format(&indented, " (and %s)", counted(entry->callers, "caller", "callers").text);
        add_change(&table, diff, &row->change, false, indented.items);
        left_out -= 1 + entry->callers;
    }
    if (diff->request->full_names)
        table_keep_whole(&table);
    table_print(&table, stdout, 0);
    if (left_out)
        printf("%s changed less (-n 0 shows all).\n",
               counted(left_out, "other row", "other rows").text);
    print_origins(diff);
    if (comparison->knows_spread)
        puts("\nThe margins come from the spread between runs, and hold together with 95% "
             "confidence.");
    else
        puts("\nWith one run a side, the margins are the sampling error only, and runs differ by "
             "more than that.\n"
             "For margins that include it: sonde record --repeat 8");
}

static enum verdict explain_row(const struct diff *diff, uint32_t index)
{
    const struct compared_row *row = &diff->comparison.rows.items[index];
    enum verdict verdict = judge_row(&diff->comparison, row, diff->request->limit);
    AUTO_FREE char *name =
        index ? row_label(&diff->comparison, row, false) : copy_text("the total");
    const struct compared_row *callee = &diff->comparison.rows.items[diff->sole_callees[index]];
    const char *worse = direction_word(diff, false, 1);
    double before = row->change.sides[BEFORE].mean;

    if (diff->sole_callees[index] &&
        judge_row(&diff->comparison, callee, diff->request->limit) == verdict)
        return verdict;
    if (verdict == VERDICT_TOO_NOISY)
        say("too noisy to tell whether %s is more than %.15g%% %s; record more or longer runs, "
            "or use --relative-to",
            name, 100 * diff->request->limit, worse);
    else if (verdict == VERDICT_REGRESSION && before > 0)
        say("%s is %.1f%% %s", name, 100 * change_size(&row->change) / before, worse);
    else if (verdict == VERDICT_REGRESSION)
        say("%s is new", name);
    return verdict;
}

/* A profile's first metric is what it was recorded for, so the gate may not pass it over. */
static bool check_metric(const struct diff *diff, const struct input *side, struct error *flaw)
{
    return !diff->request->is_gate || diff->request->metric_was_chosen ||
           strcasecmp(metric_name(side, 0), compared_metric(diff)) == 0 ||
           fail(flaw,
                "it measures %s, and the other does not; give --metric %s to judge that alone",
                metric_name(side, 0), compared_metric(diff));
}

static bool is_file_of_one_run(const struct input *side)
{
    struct stat status;

    return side->profile.runs.count == 1 &&
           !(stat(side->label, &status) == 0 && S_ISDIR(status.st_mode));
}

/* One may pick one run or rank from each side, and then the others are not missing. */
static bool check_files(const struct diff *diff, const struct input *side, struct error *flaw)
{
    if (side->files_left_out)
        return fail(flaw, "%s could not be read",
                    counted(side->files_left_out, "file", "files").text);
    return (is_file_of_one_run(&diff->sides[BEFORE]) && is_file_of_one_run(&diff->sides[AFTER])) ||
           check_run_count(&side->profile, flaw);
}

static bool explain_broken_runs(const struct diff *diff)
{
    bool is_any_broken = false;
    struct error flaw;

    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        if (check_side(&diff->comparison, side, diff->request->limit, &flaw) &&
            check_files(diff, &diff->sides[side], &flaw) &&
            check_metric(diff, &diff->sides[side], &flaw))
            continue;
        say("%s %s: %s", diff->sides[side].label,
            diff->request->is_gate ? "cannot be judged" : "may mislead", flaw.message);
        is_any_broken = true;
    }
    return is_any_broken;
}

static enum verdict explain_verdict(const struct diff *diff)
{
    bool is_broken = explain_broken_runs(diff);

    if (!diff->request->is_gate)
        return VERDICT_PASSED;
    if (is_broken)
        return VERDICT_BROKEN_RUN;
    enum verdict worst = explain_row(diff, 0);
    vector_each (index, &diff->comparison.notable) {
        enum verdict verdict = explain_row(diff, *index);
        worst = MAX(worst, verdict);
    }
    return worst;
}

bool print_diff(const struct input sides[SIDE_COUNT], const struct diff_request *request,
                enum verdict *verdict, struct error *error)
{
    const struct selection *selections[] = {&sides[BEFORE].selection, &sides[AFTER].selection};
    struct diff diff = {.request = request, .sides = sides};
    bool is_compared = comparison_init(&diff.comparison, selections, &request->compare, error);

    if (is_compared) {
        if (request->compare.grouping & (BY_FUNCTION | BY_LINE | BY_LOOP)) {
            comparison_init_paths(&diff.paths, &diff.comparison);
            diff.origins = find_change_origins(&diff.paths);
        }
        diff.sole_callees = find_sole_callees(&diff.comparison, &diff.paths);
        (request->as_json ? print_as_json : print_as_text)(&diff);
        fflush(stdout);
        *verdict = explain_verdict(&diff);
    }
    free(diff.sole_callees);
    vector_deinit(&diff.origins);
    comparison_deinit(&diff.paths);
    comparison_deinit(&diff.comparison);
    return is_compared;
}
