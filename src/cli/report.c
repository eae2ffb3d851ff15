#include "report/report.h"
#include "cli/input_options.h"
#include "cli/perf_habits.h"

enum {
    OPTION_VIEW = 0x100,
    OPTION_BY,
    OPTION_TOTAL,
    OPTION_JSON,
    OPTION_FULL_NAMES,
    OPTION_MIN_SHARE
};

struct report_options {
    struct input_options input;
    struct report_request report;
};

static const struct argp_option options[] = {
    {"view", OPTION_VIEW, "VIEW", 0, "flat (the default), top-down, bottom-up, hot-path or ranks",
     0},
    {"by", OPTION_BY, "LIST", 0,
     "One or more of function (the default), line, loop, file, module, thread, process, command, "
     "rank and io-file",
     0},
    {"total", OPTION_TOTAL, NULL, 0, "Rank a flat report by cost with callees, not own cost", 0},
    {"limit", 'n', "ROWS", 0, "Show at most this many rows; 0 for all. A flat text report shows 40",
     0},
    {"min-share", OPTION_MIN_SHARE, "PERCENT", 0,
     "Leave out rows with a smaller total. A tree in text leaves out those under 1%, and more to "
     "fit a screen",
     0},
    {"full-names", OPTION_FULL_NAMES, NULL, 0, "Keep template and parameter lists", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON, with full names", 0},
    /* As perf has them. */
    {.name = "sort", .key = 's', .arg = "KEYS", .flags = OPTION_HIDDEN},
    {.name = "children", .key = OPTION_TOTAL, .flags = OPTION_HIDDEN},
    {.name = "percent-limit", .key = OPTION_MIN_SHARE, .arg = "PERCENT", .flags = OPTION_HIDDEN},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct report_options *chosen = state->input;
    struct report_request *report = &chosen->report;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &chosen->input;
        break;
    case OPTION_VIEW:
        report->view = parse_choice(state, "--view", text, view_names);
        break;
    case OPTION_BY:
        report->grouping |= parse_grouping(state, text);
        break;
    case 's':
        report->grouping |= parse_sort_keys(state, text);
        break;
    case OPTION_TOTAL:
        report->ranks_by_total = true;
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
    .children =
        (const struct argp_child[]){{.argp = &input_parser}, {.argp = &perf_report_habits}, {0}},
};

int command_report(int count, char **arguments)
{
    struct report_options chosen = {.report = {.least_percent = -1, .most_rows = -1}};
    CLEANUP(input_deinit) struct input input;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    complete_report_request(&chosen.report, &chosen.input);
    bool is_open = input_open(&input, &chosen.input, &error);
    if (is_open)
        print_report(&input, &chosen.report);
    input_options_deinit(&chosen.input);
    return is_open ? EXIT_SUCCESS : report_failure(&error);
}
