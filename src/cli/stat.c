#include "report/stat.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "cli/catalog_options.h"
#include "cli/measure.h"
#include "session/destination.h"
#include "target/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_EVENTS                                                                             \
    "CPUTIME context-switches cpu-migrations page-faults cycles instructions branches "            \
    "branch-misses"
#define SHORTEST_INTERVAL MILLISECOND
#define EXIT_POLL_INTERVAL (20 * MILLISECOND)
#define MOST_RUNS 100000

enum {
    OPTION_BY = 0x100,
    OPTION_CUMULATIVE,
    OPTION_CSV,
    OPTION_JSON
};

struct stat_options {
    struct measure_options measure;
    const char *path;
    uint64_t interval;
    bool is_cumulative;
    uint64_t runs;
    struct stat_report report;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Write here instead of to stderr", 0},
    {"interval", 'I', "SECONDS", 0, "Show the counts of each interval as it ends", 0},
    {"cumulative", OPTION_CUMULATIVE, NULL, 0, "With --interval, show running totals", 0},
    {"by", OPTION_BY, "thread|cpu", 0, "Count each thread or CPU apart", 0},
    {"repeat", 'r', "N", 0, "Run the command N times, and show the mean and the standard deviation",
     0},
    {"csv", OPTION_CSV, NULL, 0, "Write CSV", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON: one line, or one for each interval", 0},
    {0},
};

static void check_combination(const struct argp_state *state, const struct stat_options *stat)
{
    const struct target *target = &stat->measure.target;
    bool by_thread = stat->report.split == SPLIT_BY_THREAD;

    if (stat->runs > 1 && (!stat->measure.command || stat->interval || by_thread))
        usage_error(state,
                    "--repeat needs a command, and does not go with --interval or --by thread");
    if (by_thread && !target_follows_tasks(target))
        usage_error(state, "--by thread needs a command or -p; for whole CPUs, use --by cpu");
    if (by_thread && stat->interval && target->kind == TARGET_COMMAND)
        usage_error(state, "a command's threads give their counts only as they end; for intervals "
                           "by thread, use -p");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct stat_options *stat = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &stat->measure;
        break;
    case 'o':
        stat->path = text;
        break;
    case 'I':
        stat->interval = parse_duration(state, "--interval", text);
        if (stat->interval < SHORTEST_INTERVAL)
            usage_error(state, "--interval must be at least 1ms");
        break;
    case OPTION_CUMULATIVE:
        stat->is_cumulative = true;
        break;
    case OPTION_BY:
        stat->report.split = SPLIT_BY_CPU + parse_choice(state, "--by", text,
                                                         (const char *[]){"cpu", "thread", NULL});
        break;
    case 'r':
        stat->runs = parse_whole_number(state, "--repeat", text, 1, MOST_RUNS);
        break;
    case OPTION_CSV:
    case OPTION_JSON:
        stat->report.style = key == OPTION_CSV ? STAT_CSV : STAT_JSON;
        break;
    case ARGP_KEY_SUCCESS:
        check_combination(state, stat);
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
           "  sonde stat -a --by cpu --interval 1",
    .children = (const struct argp_child[]){{.argp = &measure_parser}, {0}},
};

struct statistics {
    struct stat_options *chosen;
    struct supervisor supervisor;
    struct destination destination;
    FILE *stream;
    bool skipped[MAX_EVENTS]; /* not counted by perf: left out, or taken from elsewhere */
    bool from_usage[MAX_EVENTS];
    char_vector note;

    struct counting *counting;
    reading_list readings;
    reading_list earlier;
    uint64_t start;
    uint64_t interval_start;
};

/* getrusage has these for a whole command, in the kernel too, and needs no permission. */
static bool count_from_usage(const struct event *event, const struct rusage *usage, double *count)
{
    const double counts[] = {
        [PERF_COUNT_SW_CPU_CLOCK] = (double)(nanoseconds_of_timeval(usage->ru_utime) +
                                             nanoseconds_of_timeval(usage->ru_stime)),
        [PERF_COUNT_SW_TASK_CLOCK] = (double)(nanoseconds_of_timeval(usage->ru_utime) +
                                              nanoseconds_of_timeval(usage->ru_stime)),
        [PERF_COUNT_SW_PAGE_FAULTS] = (double)(usage->ru_minflt + usage->ru_majflt),
        [PERF_COUNT_SW_CONTEXT_SWITCHES] = (double)(usage->ru_nvcsw + usage->ru_nivcsw),
        [PERF_COUNT_SW_PAGE_FAULTS_MIN] = (double)usage->ru_minflt,
        [PERF_COUNT_SW_PAGE_FAULTS_MAJ] = (double)usage->ru_majflt,
    };
    uint64_t config = event->codes[0].config[0];

    if (event->codes[0].type != PERF_TYPE_SOFTWARE || config >= COUNT_OF(counts) ||
        config == PERF_COUNT_SW_CPU_MIGRATIONS || event->user_only || event->kernel_only)
        return false;
    *count = counts[config];
    return true;
}

static void add_to_note(struct statistics *statistics, const char *text)
{
    text_format(&statistics->note, "%s%s", statistics->note.count ? " " : "", text);
}

/* Decides where each event's count is to come from. A default event that cannot be had is left out.
 */
static bool choose_sources(struct statistics *statistics, struct error *error)
{
    struct stat_options *chosen = statistics->chosen;
    struct measure_options *measure = &chosen->measure;
    struct target *target = &measure->target;
    struct error remedy;
    enum perf_access access = probe_perf(error, &remedy);
    bool are_defaults = !measure->events.count;
    bool has_usage = target->kind == TARGET_COMMAND && !target->without_children &&
                     !target->cpus_were_chosen && !chosen->interval &&
                     chosen->report.split == SPLIT_NONE;
    AUTO_VECTOR char_vector left_out = {0};

    target->may_see_kernel = access == PERF_WITH_KERNEL;
    if (are_defaults && !read_event_list(&measure->events, DEFAULT_EVENTS, error))
        return false;
    for (size_t i = 0; i < measure->events.count; i++) {
        const struct event *event = &measure->events.items[i];
        bool is_forbidden =
            access == PERF_DENIED || (event->needs_kernel && !target->may_see_kernel);
        statistics->from_usage[i] =
            is_forbidden && has_usage && count_from_usage(event, &(struct rusage){0}, &(double){0});
        statistics->skipped[i] = statistics->from_usage[i] || event->kind == EVENT_WALL_TIME;
        if (statistics->skipped[i])
            continue;
        if (are_defaults && i > 0 &&
            (is_forbidden || (event->codes[0].type != PERF_TYPE_SOFTWARE &&
                              !can_count(event, target->may_see_kernel)))) {
            statistics->skipped[i] = true;
            text_format(&left_out, "%s%s",
                        left_out.count ? ", " : "Not countable here: ", event->name);
        } else if (access == PERF_DENIED) {
            return fail(error, "cannot count %s: %s. To permit it: %s", event->name, error->message,
                        remedy.message);
        }
    }
    if (access != PERF_WITH_KERNEL)
        add_to_note(statistics,
                    access == PERF_DENIED
                        ? "perf is denied, so these are getrusage's counts."
                        : "Events in the kernel are left out, except for time and switches.");
    if (left_out.count)
        add_to_note(statistics, left_out.items);
    chosen->report.note = statistics->note.items;
    return true;
}

static void add_count(struct stat_report *report, const struct event *event,
                      const struct reading *reading, double count, double running)
{
    struct stat_row *row = report->rows.items;
    struct stat_row *end =
        report->rows.count && report->elapsed.count > 1 ? vector_last(&report->rows) + 1 : row;

    while (row != end && (row->event != event || row->part != reading->part))
        row++;
    if (row == end) {
        vector_push(&report->rows, {.event = event, .part = reading->part, .running = 1});
        row = vector_last(&report->rows);
        snprintf(row->thread, sizeof row->thread, "%s", reading->name ? reading->name : "");
    }
    series_add(&row->count, event->kind == EVENT_COUNTER ? count : count / MICROSECOND);
    row->running = MIN(row->running, running);
}

static int compare_rows(const void *a, const void *b)
{
    const struct stat_row *first = a;
    const struct stat_row *second = b;

    return first->part != second->part ? COMPARE(first->part, second->part)
                                       : COMPARE(first->event, second->event);
}

/* Adds what was counted since the interval began. `usage` may be NULL. */
static bool take_counts(struct statistics *statistics, const struct rusage *usage, uint64_t time,
                        struct error *error)
{
    struct stat_report *report = &statistics->chosen->report;
    const event_list *events = &statistics->chosen->measure.events;
    uint64_t elapsed = MAX(time - statistics->interval_start, 1);

    if (!counting_read(statistics->counting, &statistics->readings, error))
        return false;
    series_add(&report->elapsed, (double)elapsed / SECOND);
    for (size_t i = 0; i < statistics->readings.count; i++) {
        const struct reading *reading = &statistics->readings.items[i];
        struct count_sum before = i < statistics->earlier.count ? statistics->earlier.items[i].sum
                                                                : (struct count_sum){0};
        struct count_sum sum = {.value = excess(reading->sum.value, before.value),
                                .enabled = excess(reading->sum.enabled, before.enabled),
                                .running = excess(reading->sum.running, before.running)};
        double share = count_sum_share(&sum);
        add_count(report, &events->items[reading->event], reading,
                  share > 0 ? (double)sum.value / share : 0, share);
    }
    for (size_t i = 0; i < events->count; i++) {
        double count = (double)elapsed;
        if (events->items[i].kind == EVENT_WALL_TIME ||
            (statistics->from_usage[i] && usage &&
             count_from_usage(&events->items[i], usage, &count)))
            add_count(report, &events->items[i], &(struct reading){0}, count, 1);
    }
    vector_sort(&report->rows, compare_rows);
    return true;
}

static bool show_interval(struct statistics *statistics, struct error *error)
{
    struct stat_report *report = &statistics->chosen->report;
    uint64_t time = now();

    report->is_first = report->interval_end <= 0;
    report->interval_end = (double)(time - statistics->start) / SECOND;
    report->elapsed = (struct series){0};
    report->rows.count = 0;
    if (!take_counts(statistics, NULL, time, error))
        return false;
    print_stat_report(statistics->stream, report);
    if (!statistics->chosen->is_cumulative) {
        statistics->interval_start = time;
        vector_splice(&statistics->earlier, 0, statistics->earlier.count,
                      statistics->readings.items, statistics->readings.count);
    }
    return true;
}

static bool count_to_end(struct statistics *statistics, struct error *error)
{
    const struct stat_options *chosen = statistics->chosen;
    uint64_t deadline =
        chosen->measure.duration ? statistics->start + chosen->measure.duration : UINT64_MAX;
    uint64_t next_interval = chosen->interval ? statistics->start + chosen->interval : UINT64_MAX;
    uint64_t longest_sleep =
        chosen->report.split == SPLIT_BY_THREAD ? EXIT_POLL_INTERVAL : 3600 * SECOND;
    CLEANUP(process_watch_deinit) struct process_watch attached;

    process_watch_init(&attached, &chosen->measure.target);
    for (;;) {
        struct pollfd watched[] = {{statistics->supervisor.signals, POLLIN, 0},
                                   {attached.descriptor, POLLIN, 0}};
        struct timespec timeout =
            timespec_of(MIN(excess(MIN(deadline, next_interval), now()), longest_sleep));
        ppoll(watched, COUNT_OF(watched), &timeout, NULL);
        counting_poll(statistics->counting);
        if (measuring_has_ended(&chosen->measure, &statistics->supervisor, &attached) ||
            now() >= deadline)
            return true;
        if (now() >= next_interval && !show_interval(statistics, error))
            return false;
        while (next_interval <= now())
            next_interval += chosen->interval;
    }
}

/* Gives zero, or the exit status of a failure. */
static int count_once(struct statistics *statistics, struct error *error)
{
    struct stat_options *chosen = statistics->chosen;
    struct measure_options *measure = &chosen->measure;
    struct rusage usage = children_usage(NULL);

    if (!fork_command(measure, &statistics->supervisor, error))
        return EXIT_OWN_FAILURE;
    counting_destroy(statistics->counting);
    statistics->counting = counting_create(&measure->target, &measure->events, statistics->skipped,
                                           chosen->report.split, error);
    if (!statistics->counting)
        return EXIT_OWN_FAILURE;
    statistics->start = statistics->interval_start = now();
    int failure = measure->command ? supervisor_release(&statistics->supervisor, measure->command,
                                                        &(text_vector){0}, error)
                                   : 0;
    if (failure)
        return failure;
    if (chosen->runs == 1)
        supervisor_leave_pipes();
    if ((chosen->path && !destination_keep(&statistics->destination, error)) ||
        !count_to_end(statistics, error))
        return EXIT_OWN_FAILURE;
    usage = children_usage(&usage);
    return (chosen->interval ? show_interval(statistics, error)
                             : take_counts(statistics, &usage, now(), error))
               ? 0
               : EXIT_OWN_FAILURE;
}

static int count_all(struct statistics *statistics, struct error *error)
{
    struct stat_options *chosen = statistics->chosen;
    AUTO_FCLOSE FILE *file = NULL;

    if (!choose_sources(statistics, error) ||
        (chosen->path &&
         !destination_init(&statistics->destination, chosen->path, REPLACES_OTHERS, error)))
        return EXIT_OWN_FAILURE;
    file = chosen->path ? fdopen(fcntl(statistics->destination.descriptor, F_DUPFD_CLOEXEC, 0), "w")
                        : NULL;
    statistics->stream = file ? file : stderr;
    for (uint64_t run = 0; run < chosen->runs && !statistics->supervisor.wait_status &&
                           !statistics->supervisor.was_interrupted;
         run++) {
        int failure = count_once(statistics, error);
        if (failure)
            return failure;
    }
    if (!chosen->interval)
        print_stat_report(statistics->stream, &chosen->report);
    return !file || !ferror(file) ||
                   fail(error, "cannot write %s: %s", chosen->path, strerror(errno))
               ? 0
               : EXIT_OWN_FAILURE;
}

int command_stat(int count, char **arguments)
{
    struct stat_options chosen = {.runs = 1};
    struct statistics statistics = {.chosen = &chosen};
    struct error error;

    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    AUTO_FREE char *subject = describe_target(&chosen.measure, true);
    chosen.report.subject = subject;
    supervisor_init(&statistics.supervisor);
    int failure = count_all(&statistics, &error);
    if (failure)
        say("%s", error.message);
    counting_destroy(statistics.counting);
    destination_deinit(&statistics.destination);
    supervisor_deinit(&statistics.supervisor);
    vector_deinit(&statistics.readings);
    vector_deinit(&statistics.earlier);
    vector_deinit(&statistics.note);
    vector_deinit(&chosen.report.rows);
    measure_options_deinit(&chosen.measure);
    return failure ? failure : end_like_command(statistics.supervisor.wait_status);
}
