#include "cli/input_options.h"
#include "analysis/pattern.h"
#include "analysis/tree.h"
#include "base/clock.h"

enum {
    OPTION_PATTERN = 0x1000, /* plus an enum pattern_role */
    OPTION_METRIC = OPTION_PATTERN + PATTERN_ROLE_COUNT,
    OPTION_THREAD,
    OPTION_PROCESS,
    OPTION_RANK,
    OPTION_TIME,
    OPTION_NO_INLINE,
    OPTION_LOOPS,
    OPTION_NATIVE,
    OPTION_DERIVE,
    OPTION_METRIC_FILE,
    OPTION_SYSROOT,
    OPTION_KALLSYMS,
    OPTION_VMLINUX,
    OPTION_SOURCE_MAP,
    OPTION_STDIO,
};

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "Filters:", 10},
    {"metric", OPTION_METRIC, "NAME", 0, "The metric to rank by", 0},
    {"thread", OPTION_THREAD, "WHICH", 0, "Keep threads by ID, name or regular expression", 0},
    {"process", OPTION_PROCESS, "WHICH", 0,
     "Keep processes by ID, name or a regular expression on their command line", 0},
    {"rank", OPTION_RANK, "LIST", 0, "Keep MPI ranks, such as 0,4-7", 0},
    {"time", OPTION_TIME, "FROM:TO", 0,
     "Keep a span, in seconds from the start; either end may be left out", 0},
    {"focus", OPTION_PATTERN + PATTERN_FOCUS, "REGEX", 0, "Keep stacks with a matching function",
     0},
    {"ignore", OPTION_PATTERN + PATTERN_IGNORE, "REGEX", 0, "Drop stacks with a matching function",
     0},
    {"hide", OPTION_PATTERN + PATTERN_HIDE, "REGEX", 0, "Remove matching frames from stacks", 0},
    {"keep", OPTION_PATTERN + PATTERN_KEEP, "REGEX", 0,
     "Keep only matching frames, and charge the others to them. With a / it matches source paths "
     "too",
     0},
    {"collapse", OPTION_PATTERN + PATTERN_COLLAPSE, "REGEX", 0,
     "Charge callees to the outermost matching function", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Charge inlined functions to those that hold them", 0},
    {"loops", OPTION_LOOPS, NULL, 0, "Put loops in the stacks, as frames", 0},
    {"native", OPTION_NATIVE, NULL, 0, "Show the Python interpreter's own frames too", 0},
    {"derive", OPTION_DERIVE, "NAME[=FORMULA]", 0,
     "Add a computed column to report, annotate or view, such as ipc or x=cycles/page-faults", 0},
    {"metric-file", OPTION_METRIC_FILE, "PATH", 0,
     "More names for --derive: a file or folder of Intel's perfmon or of perf", 0},
    {"source-map", OPTION_SOURCE_MAP, "OLD=NEW", 0, "Look under NEW for source that was under OLD",
     0},
    {"sysroot", OPTION_SYSROOT, "FOLDER", 0,
     "Look for binaries and debug files under this folder first", 0},
    {"kallsyms", OPTION_KALLSYMS, "FILE", 0,
     "Name perf.data's kernel frames by this copy of /proc/kallsyms", 0},
    {"vmlinux", OPTION_VMLINUX, "FILE", 0, "Name perf.data's kernel frames by this kernel", 0},
    /* As perf has them. */
    {.name = "input", .key = 'i', .arg = "FILE", .flags = OPTION_HIDDEN},
    {.name = "tid", .key = OPTION_THREAD, .arg = "LIST", .flags = OPTION_HIDDEN},
    {.name = "pid", .key = OPTION_PROCESS, .arg = "LIST", .flags = OPTION_HIDDEN},
    {.name = "symfs", .key = OPTION_SYSROOT, .arg = "FOLDER", .flags = OPTION_HIDDEN},
    {.name = "stdio", .key = OPTION_STDIO, .flags = OPTION_HIDDEN},
    {0},
};

static void parse_span(const struct argp_state *state, char *text, struct filter *filter)
{
    char *to = strchr(text, ':');

    if (!to)
        usage_error(state, "--time takes FROM:TO in seconds, such as 1.5:3 or 2:, not '%s'", text);
    *to++ = '\0';
    filter->from_us = *text ? parse_duration(state, "--time", text) / MICROSECOND : 0;
    filter->to_us = *to ? parse_duration(state, "--time", to) / MICROSECOND : 0;
    if (*to && filter->to_us <= filter->from_us)
        usage_error(state, "--time %s:%s ends before it begins", text, to);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct input_options *input = state->input;
    struct error error;

    switch (key) {
    case OPTION_PATTERN ... OPTION_PATTERN + PATTERN_ROLE_COUNT - 1:
        if (!pattern_check(text, &error))
            usage_error(state, "%s", error.message);
        vector_push(&input->filter.patterns[key - OPTION_PATTERN], text);
        break;
    case OPTION_METRIC:
        input->filter.metric = text;
        break;
    case OPTION_THREAD:
        input->filter.threads = text;
        break;
    case OPTION_PROCESS:
        input->filter.processes = text;
        break;
    case OPTION_RANK:
        input->filter.ranks = text;
        break;
    case OPTION_TIME:
        parse_span(state, text, &input->filter);
        break;
    case OPTION_NO_INLINE:
        input->filter.without_inlines = true;
        break;
    case OPTION_LOOPS:
        input->filter.with_loops = true;
        break;
    case OPTION_NATIVE:
        input->filter.with_interpreter = true;
        break;
    case OPTION_METRIC_FILE:
        vector_push(&input->metric_files, text);
        break;
    case OPTION_DERIVE:
        vector_push(&input->formulas, text);
        break;
    case OPTION_SOURCE_MAP:
        if (!strchr(text, '='))
            usage_error(state, "--source-map takes OLD=NEW, not '%s'", text);
        vector_push(&input->source_maps, text);
        break;
    case OPTION_SYSROOT:
        input->search.sysroot = text;
        break;
    case OPTION_KALLSYMS:
        input->search.kallsyms = text;
        break;
    case OPTION_VMLINUX:
        input->search.vmlinux = text;
        break;
    case OPTION_STDIO:
        break;
    case 'i':
    case ARGP_KEY_ARG:
        vector_push(&input->paths, text);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp input_parser = {.options = options, .parser = parse_option};

unsigned parse_grouping(const struct argp_state *state, const char *text)
{
    /* In the order of enum grouping's bits. */
    static const char *const names[] = {"function", "line",    "loop",    "file",
                                        "module",   "thread",  "process", "command",
                                        "rank",     "io-file", NULL};
    unsigned grouping = 0;
    char word[32];

    do {
        text += strspn(text, ", ");
        size_t length = strcspn(text, ", ");
        snprintf(word, sizeof word, "%.*s", (int)length, text);
        grouping |= 1U << parse_choice(state, "--by", word, names);
        text += length;
    } while (text[strspn(text, ", ")]);
    return grouping;
}

unsigned parse_kept_apart(const struct argp_state *state, const char *text, struct filter *filter)
{
    unsigned grouping = parse_grouping(state, text);

    adapt_filter(filter, BY_FUNCTION | (grouping & BY_IO_FILE));
    return grouping & GROUPS_TASKS;
}
