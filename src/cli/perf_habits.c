#include "cli/perf_habits.h"

#include "cli/input_options.h"

#include <strings.h>

/* An option's `doc` is what to do instead. Whatever value comes with it is then beside the point.
 */
#define REFUSED(long_name, letter, instead)                                                        \
    {                                                                                              \
        .name = (long_name), .key = (letter), .arg = "ANY",                                        \
        .flags = OPTION_HIDDEN | OPTION_ARG_OPTIONAL, .doc = (instead)                             \
    }
#define ACCEPTED(long_name, letter, argument)                                                      \
    {                                                                                              \
        .name = (long_name), .key = (letter), .arg = (argument), .flags = OPTION_HIDDEN            \
    }
/* The key of an option that has no letter. */
#define FIRST_LONG_KEY 0x4000
#define LONG_ONLY (FIRST_LONG_KEY + __LINE__)

#define NO_BRANCHES "Sonde records no branch stacks; whole call stacks need no option"

static const struct argp_option sampling_habits[] = {
    ACCEPTED(NULL, 'g', NULL),
    ACCEPTED("call-graph", LONG_ONLY, "MODE"),
    ACCEPTED("mmap-pages", 'm', "PAGES"),
    ACCEPTED("compression-level", 'z', NULL),
    ACCEPTED("no-buildid", 'B', NULL),
    ACCEPTED("no-buildid-cache", 'N', NULL),
    ACCEPTED("stat", 's', NULL),
    ACCEPTED("timestamp", 'T', NULL),
    ACCEPTED("period", 'P', NULL),
    REFUSED("count", 'c', "give the period with its event, as in -e cycles@100000"),
    REFUSED("tid", 't', "use -p TID, which records its process, and sonde report --thread TID"),
    REFUSED("no-inherit", 'i', "use --no-children"),
    REFUSED("uid", 'u', "use -p \"$(pgrep -d, -u USER)\""),
    REFUSED(NULL, 'G', "use --cgroup PATH"),
    REFUSED("delay", 'D', "record it all, and use sonde report --time SECONDS:"),
    REFUSED("off-cpu", LONG_ONLY, "use --wall"),
    REFUSED("switch-events", LONG_ONLY, "for waiting time, use --wall"),
    REFUSED("all-user", LONG_ONLY, "give the event a modifier, as in -e cpu-time:u"),
    REFUSED("all-kernel", LONG_ONLY, "give the event a modifier, as in -e cycles:k"),
    REFUSED("branch-any", 'b', NO_BRANCHES),
    REFUSED("branch-filter", 'j', NO_BRANCHES),
    REFUSED("data", 'd', "Sonde records no data addresses; for the heap, use --memory"),
    {0},
};

static const struct argp_option report_habits[] = {
    ACCEPTED("no-children", LONG_ONLY, NULL),
    ACCEPTED("inline", LONG_ONLY, NULL),
    ACCEPTED("demangle", LONG_ONLY, NULL),
    ACCEPTED("force", 'f', NULL),
    REFUSED(
        "call-graph", 'g',
        "use --view top-down for callees, --view bottom-up for callers, or nothing for neither"),
    REFUSED("inverted", 'G', "use --view top-down"),
    REFUSED("hierarchy", LONG_ONLY, "use --view top-down --by command,module"),
    REFUSED("tui", LONG_ONLY, "to browse a profile, use sonde view"),
    REFUSED("header", LONG_ONLY, "use sonde info"),
    REFUSED("header-only", LONG_ONLY, "use sonde info"),
    REFUSED("comms", 'c', "use --process NAME"),
    REFUSED("dsos", 'd', "use --by module, or --keep REGEX for some functions"),
    REFUSED("symbols", 'S', "use --focus FUNCTION"),
    REFUSED("parent", 'p', "use --focus FUNCTION"),
    REFUSED("threads", 'T', "use --by thread"),
    REFUSED("fields", 'F', "use --by to choose the rows, or --json for all of their fields"),
    REFUSED("field-separator", 't', "use --json, or sonde export -f csv"),
    {0},
};

static error_t answer(const struct argp_option *habit, int key, const struct argp_state *state)
{
    while (habit->key && habit->key != key)
        habit++;
    if (!habit->key)
        return ARGP_ERR_UNKNOWN;
    if (!habit->doc)
        return 0;
    if (key >= FIRST_LONG_KEY)
        usage_error(state, "in place of perf's --%s: %s", habit->name, habit->doc);
    usage_error(state, "in place of perf's -%c%s%s: %s", key, habit->name ? " or --" : "",
                habit->name ? habit->name : "", habit->doc);
}

static error_t parse_sampling_habit(int key, char *text, struct argp_state *state)
{
    (void)text;
    return answer(sampling_habits, key, state);
}

static error_t parse_report_habit(int key, char *text, struct argp_state *state)
{
    (void)text;
    return answer(report_habits, key, state);
}

const struct argp perf_sampling_habits = {.options = sampling_habits,
                                          .parser = parse_sampling_habit};
const struct argp perf_report_habits = {.options = report_habits, .parser = parse_report_habit};

unsigned parse_sort_keys(const struct argp_state *state, char *text)
{
    static const struct {
        const char *key;
        const char *grouping; /* NULL for the order that reports have anyway */
    } keys[] = {
        {.key = "comm", .grouping = "command"},    {.key = "pid", .grouping = "thread"},
        {.key = "tid", .grouping = "thread"},      {.key = "tgid", .grouping = "process"},
        {.key = "dso", .grouping = "module"},      {.key = "sym", .grouping = "function"},
        {.key = "symbol", .grouping = "function"}, {.key = "srcline", .grouping = "line"},
        {.key = "srcfile", .grouping = "file"},    {.key = "overhead"},
    };
    unsigned grouping = 0;

    for (char *word; (word = strtok_r(text, ", ", &text));) {
        size_t i = 0;
        while (i < COUNT_OF(keys) && strcasecmp(keys[i].key, word) != 0)
            i++;
        const char *meant = i < COUNT_OF(keys) ? keys[i].grouping : word;
        grouping |= meant ? parse_grouping(state, meant) : 0;
    }
    return grouping;
}
