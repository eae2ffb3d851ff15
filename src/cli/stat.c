#include "session/stat.h"

#include "base/clock.h"
#include "cli/workload_options.h"
#include "events/builtin_metrics.h"

#define SHORTEST_INTERVAL_NS MILLISECOND
#define MOST_RUNS 100000

enum {
    OPTION_BY = 0x100,
    OPTION_CUMULATIVE,
    OPTION_TOPDOWN,
    OPTION_CSV,
    OPTION_JSON
};

struct stat_arguments {
    struct workload workload;
    struct stat_options options;
};

static const struct argp_option options[] = {
    {"metrics", 'M', "NAME[,NAME...]", 0,
     "Compute these metrics or groups of them; `sonde events --metrics` lists them", 0},
    {"topdown", OPTION_TOPDOWN, NULL, 0,
     "Show what holds up the CPU's pipeline; the same as -M " TOP_DOWN_GROUP, 0},
    {"detailed", 'd', NULL, 0,
     "Also count data caches; twice, code caches and TLBs; thrice, prefetches", 0},
    {"output", 'o', "FILE", 0, "Write here instead of to stderr", 0},
    {"interval", 'I', "SECONDS", 0, "Show the counts of each interval as it ends", 0},
    {"cumulative", OPTION_CUMULATIVE, NULL, 0, "With --interval, show running totals", 0},
    {"by", OPTION_BY, "thread|cpu", 0, "Count each thread or CPU apart", 0},
    {"repeat", 'r', "N", 0, "Run the command N times, and show the mean and the standard deviation",
     0},
    {"csv", OPTION_CSV, NULL, 0, "Write CSV", 0},
    {"field-separator", 'x', "TEXT", 0, "Write the lines of `perf stat -x`", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON: one line, or one for each interval", 0},
    {0},
};

static void check_combination(const struct argp_state *state, const struct workload *workload,
                              const struct stat_options *stat)
{
    const struct target *target = &workload->target;
    bool by_thread = stat->split == SPLIT_BY_THREAD;

    vector_each (event, &workload->events) {
        if (event_needs_wrappers(event))
            usage_error(state, "%s cannot be counted; use sonde record -e %s", event->name,
                        event->name);
    }
    if (stat->runs > 1 && (!workload->command || stat->interval_ns || by_thread))
        usage_error(state,
                    "--repeat needs a command, and does not go with --interval or --by thread");
    if (by_thread && !target_follows_tasks(target))
        usage_error(state, "--by thread needs a command or -p; for whole CPUs, use --by cpu");
    if (by_thread && stat->interval_ns && target->kind == TARGET_COMMAND)
        usage_error(state, "a command's threads give their counts only as they end; for intervals "
                           "by thread, use -p");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct stat_arguments *chosen = state->input;
    struct stat_options *stat = &chosen->options;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &chosen->workload;
        break;
    case 'M':
    case OPTION_TOPDOWN:
        vector_push(&stat->metrics, key == 'M' ? text : TOP_DOWN_GROUP);
        break;
    case 'd':
        stat->detail += stat->detail < MOST_DETAIL;
        break;
    case 'x':
        if (!*text)
            usage_error(state, "-x takes a separator, such as a comma");
        stat->style = STAT_SEPARATED;
        stat->separator = strcmp(text, "\\t") ? text : "\t";
        break;
    case 'o':
        stat->path = text;
        break;
    case 'I':
        stat->interval_ns = parse_duration(state, "--interval", text);
        if (stat->interval_ns < SHORTEST_INTERVAL_NS)
            usage_error(state, "--interval must be at least 1ms");
        break;
    case OPTION_CUMULATIVE:
        stat->is_cumulative = true;
        break;
    case OPTION_BY:
        stat->split = SPLIT_BY_CPU +
                      parse_choice(state, "--by", text, (const char *[]){"cpu", "thread", NULL});
        break;
    case 'r':
        stat->runs = parse_whole_number(state, "--repeat", text, 1, MOST_RUNS);
        break;
    case OPTION_CSV:
    case OPTION_JSON:
        stat->style = key == OPTION_CSV ? STAT_CSV : STAT_JSON;
        break;
    case ARGP_KEY_SUCCESS:
        check_combination(state, &chosen->workload, stat);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[--] COMMAND [ARGUMENT...]\n-p PID | --cgroup PATH | -a",
    .doc = "Counts events. Exits as the command did.\v"
           "Examples:\n"
           "  sonde stat -- ./app\n"
           "  sonde stat -e '{cycles,instructions}' --repeat 5 -- ./app\n"
           "  sonde stat -M ipc,cache_miss_rate -- ./app\n"
           "  sonde stat -a --by cpu --interval 1",
    .children = (const struct argp_child[]){{.argp = &workload_parser}, {0}},
};

int command_stat(int count, char **arguments)
{
    struct stat_arguments chosen = {.options.runs = 1};
    struct supervisor supervisor;
    struct error error;

    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    supervisor_init(&supervisor, &chosen.workload, SUPERVISE_PLAINLY);
    int failure = count_events(&supervisor, &chosen.options, &error);
    if (failure)
        say("%s", error.message);
    supervisor_deinit(&supervisor);
    vector_deinit(&chosen.options.metrics);
    workload_deinit(&chosen.workload);
    return failure ? failure : end_like_command(supervisor.wait_status);
}
