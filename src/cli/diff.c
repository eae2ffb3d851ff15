#include "analysis/comparison.h"
#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"
#include "cli/input_options.h"
#include "profile/figures.h"
#include "report/report.h"
#include "report/table.h"

#include <math.h>

#define EXIT_REGRESSION 3
#define EXIT_TOO_NOISY 4
#define DEFAULT_LEAST_SHARE 0.02
/* The gate cannot pass while a function with this share might have slowed by any amount. */
#define MAJOR_SHARE 0.1

enum {
    OPTION_VIEW = 0x100,
    OPTION_BY,
    OPTION_TOTAL,
    OPTION_FAIL_ABOVE,
    OPTION_MIN_SHARE,
    OPTION_RELATIVE_TO,
    OPTION_SCALING,
    OPTION_FULL_NAMES,
    OPTION_JSON
};

struct diff {
    struct input_options input;
    struct comparison_options compare;
    double limit; /* as a fraction; negative for no gate */
    bool shows_scaling;
    bool full_names;
    bool as_json;
    struct input sides[SIDE_COUNT];
    struct comparison comparison;
    id_vector shown;
};

static const struct argp_option options[] = {
    {"view", OPTION_VIEW, "VIEW", 0, "flat (the default) or top-down", 0},
    {"by", OPTION_BY, "WHAT", 0, "function (the default), line, loop, file or module", 0},
    {"total", OPTION_TOTAL, NULL, 0, "Compare cost with callees, not own cost", 0},
    {"fail-above", OPTION_FAIL_ABOVE, "PERCENT", 0,
     "Exit 3 if a row is surely slower and by more than this; 4 if the runs are too noisy to tell",
     0},
    {"min-share", OPTION_MIN_SHARE, "PERCENT", 0,
     "Leave out rows with less of both profiles; 2 by default", 0},
    {"relative-to", OPTION_RELATIVE_TO, "FUNCTION", 0,
     "Scale each run by this unchanged function's cost, to cancel the machine's speed", 0},
    {"scaling", OPTION_SCALING, "strong|weak", 0,
     "Take the profiles for a small and a large job, and show the scaling loss", 0},
    {"full-names", OPTION_FULL_NAMES, NULL, 0, "Keep template and parameter lists", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct diff *diff = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &diff->input;
        break;
    case OPTION_VIEW:
        diff->compare.by_path =
            parse_choice(state, "--view", text, (const char *[]){"flat", "top-down", NULL});
        break;
    case OPTION_BY:
        diff->compare.grouping = parse_grouping(state, text);
        if (diff->compare.grouping & GROUPS_TASKS)
            usage_error(state, "diff compares code, not threads or processes; use --thread or "
                               "--process to pick some");
        break;
    case OPTION_TOTAL:
        diff->compare.uses_total = true;
        break;
    case OPTION_FAIL_ABOVE:
        diff->limit = parse_number(state, "--fail-above", text, 0, 1e6) / 100;
        break;
    case OPTION_MIN_SHARE:
        diff->compare.least_share = parse_number(state, "--min-share", text, 0, 100) / 100;
        break;
    case OPTION_RELATIVE_TO:
        diff->compare.relative_to = text;
        break;
    case OPTION_SCALING:
        diff->shows_scaling = true;
        diff->compare.divides_by_ranks =
            parse_choice(state, "--scaling", text, (const char *[]){"strong", "weak", NULL});
        break;
    case OPTION_FULL_NAMES:
        diff->full_names = true;
        break;
    case OPTION_JSON:
        diff->as_json = true;
        break;
    case ARGP_KEY_END:
        if (diff->input.formulas.count)
            usage_error(state, "--derive is for report, annotate and view");
        if (diff->input.paths.count != SIDE_COUNT)
            usage_error(state, "diff takes two profiles or folders: BEFORE and AFTER");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "BEFORE AFTER",
    .doc = "Shows what got slower and what got faster, and how sure that is.\v"
           "Examples:\n"
           "  sonde diff first.sonde second.sonde\n"
           "  sonde record --repeat 8 -o before -- ./old\n"
           "  sonde record --repeat 8 -o after -- ./new\n"
           "  sonde diff --fail-above 10 before after",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

/* Siblings go in order of the size of their change, each followed by its own rows. */
static void choose_rows(struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    AUTO_VECTOR VECTOR(struct ranked) ranked = {0};
    AUTO_VECTOR id_vector pending = {0};

    for (uint32_t row = 1; row < comparison->rows.count; row++) {
        if (row_is_notable(comparison, &comparison->rows.items[row], diff->compare.least_share))
            vector_push(&ranked,
                        {(uint64_t)fabs(change_size(&comparison->rows.items[row].change)), row});
    }
    vector_sort_by_key(&ranked);
    vector_each (item, &ranked)
        item->key = comparison->rows.items[item->index].parent;
    vector_sort_by_key(&ranked);
    for (uint32_t row = 0;; vector_push(&diff->shown, row)) {
        for (size_t i = row ? vector_count_up_to(&ranked, row - 1) : 0;
             i < ranked.count && ranked.items[i].key == row; i++)
            vector_push(&pending, ranked.items[i].index);
        if (!pending.count)
            return;
        row = pending.items[--pending.count];
    }
}

static char *row_name(const struct diff *diff, const struct compared_row *row, bool in_full)
{
    const struct scope *scope = tree_scope(row->tree, row->node);
    const struct selection *other = &diff->sides[row->tree == diff->comparison.trees].selection;
    AUTO_FREE char *key = matching_key(row->tree, scope, other);
    AUTO_FREE char *name = scope_name(row->tree, scope, in_full);

    if (starts_with(key, "[unnamed"))
        return copy_text(key);
    const char *file = base_name(scope_position(row->tree, scope).path);
    if (row->has_namesake && *file && !diff->as_json)
        return format_text("%s (%s)", name, file);
    return scope->line && !diff->as_json ? format_text("%s:%u", name, scope->line)
                                         : copy_text(name);
}

static double scaling_loss(const struct diff *diff, const struct change *change)
{
    return change_size(change) / fmax(diff->comparison.rows.items[0].change.sides[AFTER].mean, 1);
}

static json_t *change_json(const struct diff *diff, const struct change *change, json_t *object)
{
    double size = change_size(change);

    json_object_set_new(object, "before", json_integer(llround(change->sides[BEFORE].mean)));
    json_object_set_new(object, "after", json_integer(llround(change->sides[AFTER].mean)));
    json_object_set_new(object, "interval",
                        json_pack("[I, I]", (json_int_t)floor(size - change->margin),
                                  (json_int_t)ceil(size + change->margin)));
    json_object_set_new(object, "significant", json_boolean(change_is_significant(change)));
    if (diff->shows_scaling && change != &diff->comparison.elapsed &&
        change != &diff->comparison.cpu)
        json_object_set_new(object, "scaling_loss", json_real(scaling_loss(diff, change)));
    return object;
}

static void print_as_json(const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    const struct profile *profile = &diff->sides[BEFORE].profile;
    json_t *rows = json_array();

    vector_each (index, &diff->shown) {
        const struct compared_row *row = &comparison->rows.items[*index];
        AUTO_FREE char *name = row_name(diff, row, true);
        json_t *entry = scope_json(
            row->tree, &(struct scope){.has_code = true,
                                       .function = tree_scope(row->tree, row->node)->function,
                                       .file = tree_scope(row->tree, row->node)->file,
                                       .line = tree_scope(row->tree, row->node)->line,
                                       .module = tree_scope(row->tree, row->node)->module});
        json_object_set_new(entry, "name", json_text(name));
        if (diff->compare.by_path)
            json_object_set_new(entry, "depth", json_count(row->depth - 1));
        json_array_append_new(rows, change_json(diff, &row->change, entry));
    }
    print_json(
        stdout,
        json_pack("{s:o, s:[o, o], s:s, s:o, s:o, s:o, s:o}", "metric",
                  json_text(profile_text(
                      profile, profile->metrics.items[diff->sides[BEFORE].selection.metric].name)),
                  "runs", json_count(comparison->runs[BEFORE]), json_count(comparison->runs[AFTER]),
                  "intervals_from", comparison->knows_spread ? "runs" : "sampling", "elapsed",
                  change_json(diff, &comparison->elapsed, json_object()), "cpu",
                  change_json(diff, &comparison->cpu, json_object()), "total",
                  change_json(diff, &comparison->rows.items[0].change, json_object()), "rows",
                  rows));
}

static void add_change(struct text_table *table, const struct diff *diff,
                       const struct change *change, bool is_run_time, const char *name)
{
    const struct change *whole = is_run_time ? change : &diff->comparison.rows.items[0].change;
    uint64_t scale = (uint64_t)fmax(whole->sides[BEFORE].mean, whole->sides[AFTER].mean);
    double size = change_size(change);
    double amounts[] = {change->sides[BEFORE].mean, change->sides[AFTER].mean, fabs(size),
                        change->margin};
    const char *prefixes[] = {"", "", size < 0 ? "-" : "+", "± "};
    bool is_judged = !is_run_time || diff->comparison.knows_spread;

    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        uint64_t amount = (uint64_t)llround(amounts[i]);
        struct figure figure =
            is_run_time ? time_figure(amount, scale)
                        : cost_figure(&diff->sides[BEFORE].profile,
                                      diff->sides[BEFORE].selection.metric, amount, scale);
        if (is_judged || i + 1 < COUNT_OF(amounts))
            table_cell(table, "%s%s", prefixes[i], figure.text);
        else
            table_text(table, "");
    }
    if (diff->shows_scaling && !is_run_time)
        table_cell(table, "%+.1f%%", 100 * scaling_loss(diff, change));
    else if (!diff->shows_scaling && change->sides[BEFORE].mean > 0)
        table_cell(table, "%+.1f%%", 100 * size / change->sides[BEFORE].mean);
    else
        table_text(table, diff->shows_scaling ? "" : "new");
    table_text(table, !is_judged || !change_is_significant(change) ? ""
                      : size > 0                                   ? "slower"
                                                                   : "faster");
    table_text(table, name);
    table_end_row(table, is_judged && change_is_significant(change) && size > 0 ? EMPHASIS_HOT
                                                                                : EMPHASIS_NONE);
}

static void print_text(const struct diff *diff)
{
    static const char *const headings[] = {"before", "after", "change", "margin"};
    const struct comparison *comparison = &diff->comparison;
    const struct profile *profile = &diff->sides[BEFORE].profile;
    CLEANUP(table_deinit) struct text_table table = {0};

    print_line(stdout, "%s (%s) against %s (%s)", diff->sides[BEFORE].label,
               counted(comparison->runs[BEFORE], "run", "runs").text, diff->sides[AFTER].label,
               counted(comparison->runs[AFTER], "run", "runs").text);
    putchar('\n');
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_column(&table, headings[i], ALIGN_RIGHT);
    table_column(&table, diff->shows_scaling ? "scaling loss" : "", ALIGN_RIGHT);
    table_column(&table, "", ALIGN_LEFT);
    table_column(&table, "", ALIGN_ELASTIC);
    if (comparison->elapsed.sides[BEFORE].mean > 0 && comparison->elapsed.sides[AFTER].mean > 0)
        add_change(&table, diff, &comparison->elapsed, true, "elapsed time");
    if (comparison->cpu.sides[BEFORE].mean > 0 && comparison->cpu.sides[AFTER].mean > 0)
        add_change(&table, diff, &comparison->cpu, true, "CPU time");
    AUTO_FREE char *whole = format_text(
        "all %s, of which:",
        profile_text(profile, profile->metrics.items[diff->sides[BEFORE].selection.metric].name));
    add_change(&table, diff, &comparison->rows.items[0].change, false, whole);
    vector_each (index, &diff->shown) {
        const struct compared_row *row = &comparison->rows.items[*index];
        AUTO_FREE char *name = row_name(diff, row, diff->full_names);
        AUTO_FREE char *indented = format_text("%*s%s", (int)row->depth + 1, "", name);
        add_change(&table, diff, &row->change, false, indented);
    }
    table_print(&table, stdout, 0);
    if (comparison->knows_spread)
        puts("\nThe margins come from the spread between runs, and hold together with 95% "
             "confidence.");
    else
        puts("\nWith one run a side, the margins are the sampling error only, and runs differ by "
             "more than that.\n"
             "For margins that include it: sonde record --repeat 8");
}

static int judge_row(const struct diff *diff, const struct compared_row *row)
{
    const struct change *change = &row->change;
    double allowed = diff->limit * change->sides[BEFORE].mean;
    bool is_whole = row == diff->comparison.rows.items;
    AUTO_FREE char *name = is_whole ? copy_text("the total") : row_name(diff, row, false);

    if (change_size(change) > allowed && change_is_significant(change)) {
        say(change->sides[BEFORE].mean > 0 ? "%s is %.1f%% slower" : "%s is new", name,
            100 * change_size(change) / fmax(change->sides[BEFORE].mean, 1e-9));
        return EXIT_REGRESSION;
    }
    bool is_open = change_size(change) + change->margin > allowed && change->margin > allowed;
    if (!is_open ||
        !row_is_notable(&diff->comparison, row, fmax(MAJOR_SHARE, diff->compare.least_share)))
        return EXIT_SUCCESS;
    say("too noisy to tell whether %s is more than %.15g%% slower; record more or longer runs, or "
        "use --relative-to",
        name, 100 * diff->limit);
    return EXIT_TOO_NOISY;
}

static int judge(const struct diff *diff)
{
    int verdict = judge_row(diff, diff->comparison.rows.items);

    vector_each (index, &diff->shown) {
        int own = judge_row(diff, &diff->comparison.rows.items[*index]);
        verdict = verdict == EXIT_REGRESSION || own == EXIT_SUCCESS ? verdict : own;
    }
    return verdict;
}

static int compare(struct diff *diff)
{
    const struct selection *selections[] = {&diff->sides[BEFORE].selection,
                                            &diff->sides[AFTER].selection};
    struct error error;

    adapt_filter(&diff->input.filter, diff->compare.grouping);
    if (!input_load_pair(diff->sides, &diff->input, &error) ||
        !comparison_init(&diff->comparison, selections, &diff->compare, &error))
        return report_failure(&error);
    choose_rows(diff);
    (diff->as_json ? print_as_json : print_text)(diff);
    fflush(stdout);
    return diff->limit < 0 ? EXIT_SUCCESS : judge(diff);
}

int command_diff(int count, char **arguments)
{
    struct diff diff = {.compare = {.grouping = BY_FUNCTION, .least_share = DEFAULT_LEAST_SHARE},
                        .limit = -1};

    argp_parse(&parser, count, arguments, 0, NULL, &diff);
    int status = compare(&diff);
    comparison_deinit(&diff.comparison);
    for (int side = BEFORE; side < SIDE_COUNT; side++)
        input_deinit(&diff.sides[side]);
    vector_deinit(&diff.shown);
    input_options_deinit(&diff.input);
    return status;
}
