#include "report/diff.h"
#include "cli/input_options.h"

#define EXIT_REGRESSION 3
#define EXIT_TOO_NOISY 4
#define EXIT_BROKEN_RUN 5
#define DEFAULT_LEAST_SHARE 0.02
#define DEFAULT_ROWS 25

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

struct diff_options {
    struct input_options input;
    struct diff_request diff;
};

static const struct argp_option options[] = {
    {"view", OPTION_VIEW, "VIEW", 0, "flat (the default) or top-down", 0},
    {"by", OPTION_BY, "WHAT", 0, "function (the default), line, loop, file, module or io-file", 0},
    {"total", OPTION_TOTAL, NULL, 0, "Compare cost with callees, not own cost", 0},
    {"limit", 'n', "ROWS", 0, "Show at most this many rows of text; 25 by default, and 0 for all",
     0},
    {"fail-above", OPTION_FAIL_ABOVE, "PERCENT", 0,
     "Exit 3 if a row is surely slower and by more than this; 4 if the runs are too noisy to tell; "
     "5 if a run failed or is incomplete",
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
    struct diff_options *chosen = state->input;
    struct diff_request *diff = &chosen->diff;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &chosen->input;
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
    case 'n':
        diff->most_rows = parse_whole_number(state, "--limit", text, 0, INT32_MAX);
        break;
    case OPTION_FAIL_ABOVE:
        diff->is_gate = true;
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
        if (chosen->input.formulas.count)
            usage_error(state, "--derive is for report, annotate and view");
        if (chosen->input.paths.count != SIDE_COUNT)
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

static int compare(struct diff_options *chosen, struct input sides[SIDE_COUNT])
{
    static const int statuses[] = {[VERDICT_PASSED] = EXIT_SUCCESS,
                                   [VERDICT_TOO_NOISY] = EXIT_TOO_NOISY,
                                   [VERDICT_REGRESSION] = EXIT_REGRESSION,
                                   [VERDICT_BROKEN_RUN] = EXIT_BROKEN_RUN};
    enum verdict verdict;
    struct error error;

    adapt_filter(&chosen->input.filter, chosen->diff.compare.grouping);
    chosen->diff.metric_was_chosen = chosen->input.filter.metric || chosen->input.filter.io_files;
    if (!input_load_pair(sides, &chosen->input, &error) ||
        !print_diff(sides, &chosen->diff, &verdict, &error))
        return report_failure(&error);
    return statuses[verdict];
}

int command_diff(int count, char **arguments)
{
    struct diff_options chosen = {
        .diff = {.compare = {.grouping = BY_FUNCTION, .least_share = DEFAULT_LEAST_SHARE},
                 .most_rows = DEFAULT_ROWS}};
    struct input sides[SIDE_COUNT] = {0};

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    int status = compare(&chosen, sides);
    for (int side = BEFORE; side < SIDE_COUNT; side++)
        input_deinit(&sides[side]);
    input_options_deinit(&chosen.input);
    return status;
}
