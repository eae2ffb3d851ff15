#include "session/stat.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "session/live_file.h"
#include "session/stat_events.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

/* Threads that end leave their counts in a ring, which must not fill. */
#define THREAD_POLL_INTERVAL_NS (20 * MILLISECOND)

struct statistics {
    const struct stat_options *chosen;
    struct supervisor *supervisor;
    struct workload *workload;
    struct live_file file;
    struct stat_report report;
    bool skipped[MAX_EVENTS]; /* not counted by perf: left out, or taken from elsewhere */
    struct stat_events events;

    struct counting *counting;
    reading_list readings;
    reading_list earlier;
    uint64_t start_ns;
    uint64_t interval_start_ns;
};

static void statistics_deinit(struct statistics *statistics)
{
    counting_destroy(statistics->counting);
    live_file_deinit(&statistics->file);
    vector_deinit(&statistics->readings);
    vector_deinit(&statistics->earlier);
    stat_events_deinit(&statistics->events);
    vector_deinit(&statistics->report.unsupported);
    vector_deinit(&statistics->report.rows);
}

static bool choose_events(struct statistics *statistics, struct error *error)
{
    struct workload *workload = statistics->workload;
    struct stat_report *report = &statistics->report;

    if (!choose_stat_events(&statistics->events, workload, statistics->chosen, error))
        return false;
    for (size_t i = 0; i < workload->events.count; i++) {
        statistics->skipped[i] = statistics->events.origins[i] != FROM_PERF;
        if (statistics->events.origins[i] == FROM_NOWHERE)
            vector_push(&report->unsupported, workload->events.items[i].name);
    }
    report->events = &workload->events;
    report->metrics = &statistics->events.metrics;
    report->note = statistics->events.note.items;
    report->sees_kernel = workload->target.may_see_kernel;
    return true;
}

static void add_count(struct stat_report *report, const struct event *event,
                      const struct reading *reading, double count, const struct count_sum *times)
{
    struct stat_row *row = report->rows.items;
    struct stat_row *end =
        report->rows.count && report->elapsed_s.count > 1 ? vector_last(&report->rows) + 1 : row;

    while (row != end && (row->event != event || row->part != reading->part))
        row++;
    if (row == end) {
        vector_push(&report->rows, {.event = event, .part = reading->part, .running_share = 1});
        row = vector_last(&report->rows);
        snprintf(row->thread, sizeof row->thread, "%s", reading->name ? reading->name : "");
    }
    series_add(&row->count, event->kind == EVENT_COUNTER ? count : count / MICROSECOND);
    row->running_share = MIN(row->running_share, count_sum_share(times));
    series_add(&row->running_ns, (double)times->running_ns);
}

static int compare_rows(const void *a, const void *b)
{
    const struct stat_row *first = a;
    const struct stat_row *second = b;

    return first->part != second->part ? COMPARE(first->part, second->part)
                                       : COMPARE(first->event, second->event);
}

/* Adds what was counted since the interval began. `usage` may be NULL. */
static bool take_counts(struct statistics *statistics, const struct rusage *usage, uint64_t time_ns,
                        struct error *error)
{
    struct stat_report *report = &statistics->report;
    const event_list *events = &statistics->workload->events;
    uint64_t elapsed_ns = MAX(time_ns - statistics->interval_start_ns, 1);

    if (!counting_read(statistics->counting, &statistics->readings, error))
        return false;
    series_add(&report->elapsed_s, (double)elapsed_ns / SECOND);
    for (size_t i = 0; i < statistics->readings.count; i++) {
        const struct reading *reading = &statistics->readings.items[i];
        struct count_sum before = i < statistics->earlier.count ? statistics->earlier.items[i].sum
                                                                : (struct count_sum){0};
        struct count_sum sum = {
            .value = saturating_sub(reading->sum.value, before.value),
            .enabled_ns = saturating_sub(reading->sum.enabled_ns, before.enabled_ns),
            .running_ns = saturating_sub(reading->sum.running_ns, before.running_ns)};
        double share = count_sum_share(&sum);
        add_count(report, &events->items[reading->event], reading,
                  share > 0 ? (double)sum.value / share : 0, &sum);
    }
    for (size_t i = 0; i < events->count; i++) {
        double count = (double)elapsed_ns;
        if (statistics->events.origins[i] == FROM_CLOCK ||
            (statistics->events.origins[i] == FROM_USAGE && usage &&
             count_from_usage(&events->items[i], usage, &count)))
            add_count(report, &events->items[i], &(struct reading){0}, count,
                      &(struct count_sum){.enabled_ns = elapsed_ns, .running_ns = elapsed_ns});
    }
    vector_sort(&report->rows, compare_rows);
    return true;
}

static bool print_counts(struct statistics *statistics, struct error *error)
{
    struct live_file *file = &statistics->file;
    int descriptor = file->copy.is_in_place ? file->copy.descriptor : file->master;
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    if (!statistics->chosen->path) {
        print_stat_report(stderr, &statistics->report);
        return true;
    }
    FILE *stream = open_memstream(&text, &size);
    print_stat_report(stream, &statistics->report);
    fclose(stream);
    if (!write_all(descriptor, text, size))
        return fail(error, "cannot write %s: %s", file->copy.path, strerror(errno));
    if (!file->copy.is_in_place)
        live_file_update(file);
    return true;
}

static bool show_interval(struct statistics *statistics, struct error *error)
{
    struct stat_report *report = &statistics->report;
    uint64_t time_ns = now();

    report->is_first = report->interval_end_s <= 0;
    report->interval_end_s = (double)(time_ns - statistics->start_ns) / SECOND;
    report->elapsed_s = (struct series){0};
    report->rows.count = 0;
    if (!take_counts(statistics, NULL, time_ns, error) || !print_counts(statistics, error))
        return false;
    if (!statistics->chosen->is_cumulative) {
        statistics->interval_start_ns = time_ns;
        vector_splice(&statistics->earlier, 0, statistics->earlier.count,
                      statistics->readings.items, statistics->readings.count);
    }
    return true;
}

static bool count_to_end(struct statistics *statistics, struct error *error)
{
    struct supervisor *supervisor = statistics->supervisor;
    uint64_t interval_ns = statistics->chosen->interval_ns;
    uint64_t next_report_ns = interval_ns ? statistics->start_ns + interval_ns : UINT64_MAX;

    for (;;) {
        uint64_t wake_ns = MIN(supervisor_next_poll_ns(supervisor), next_report_ns);
        if (statistics->chosen->split == SPLIT_BY_THREAD)
            wake_ns = MIN(wake_ns, now() + THREAD_POLL_INTERVAL_NS);
        struct timespec timeout = timespec_of(saturating_sub(wake_ns, now()));
        ppoll(&(struct pollfd){.fd = supervisor->descriptor, .events = POLLIN}, 1, &timeout, NULL);
        counting_poll(statistics->counting);
        if (supervisor_poll(supervisor))
            return true;
        if (now() >= next_report_ns && !show_interval(statistics, error))
            return false;
        while (next_report_ns <= now())
            next_report_ns += interval_ns;
    }
}

static void note_peak_memory(struct statistics *statistics)
{
    const struct command_usage *usage = &statistics->supervisor->command_usage;
    struct stat_report *report = &statistics->report;

    if (!workload_is_whole_command(statistics->workload) ||
        statistics->supervisor->child_is_running || usage->peak_bytes < report->peak_resident_bytes)
        return;
    report->peak_resident_bytes = usage->peak_bytes;
    report->peak_is_exact = command_peak_is_exact(usage);
}

static bool count_started_run(struct statistics *statistics, struct error *error)
{
    if (statistics->chosen->runs == 1)
        leave_pipes();
    if (statistics->chosen->path)
        live_file_begin(&statistics->file);
    if (!count_to_end(statistics, error))
        return false;
    if (statistics->chosen->interval_ns)
        return show_interval(statistics, error);
    note_peak_memory(statistics);
    struct rusage usage = supervisor_usage(statistics->supervisor);
    return take_counts(statistics, &usage, now(), error);
}

/* Gives zero, or the exit status of a failure. */
static int count_once(struct statistics *statistics, struct error *error)
{
    struct workload *workload = statistics->workload;

    if (!supervisor_prepare_run(statistics->supervisor, error))
        return EXIT_OWN_FAILURE;
    counting_destroy(statistics->counting);
    statistics->counting = counting_create(&workload->target, &workload->events,
                                           statistics->skipped, statistics->chosen->split, error);
    if (!statistics->counting)
        return EXIT_OWN_FAILURE;
    statistics->start_ns = now();
    statistics->interval_start_ns = statistics->start_ns;
    int failure = supervisor_release(statistics->supervisor, &(text_vector){0}, error);
    if (failure)
        return failure;
    return count_started_run(statistics, error) ? 0 : EXIT_OWN_FAILURE;
}

static bool open_output(struct statistics *statistics, struct error *error)
{
    const char *path = statistics->chosen->path;
    AUTO_VECTOR text_vector inputs = workload_inputs(statistics->workload);

    return !path || live_file_init(&statistics->file, path,
                                   &(struct output_rules){.inputs = &inputs}, error);
}

int count_events(struct supervisor *supervisor, const struct stat_options *options,
                 struct error *error)
{
    AUTO_FREE char *subject = describe_workload(supervisor->workload, true);
    CLEANUP(statistics_deinit)
    struct statistics statistics = {
        .chosen = options,
        .supervisor = supervisor,
        .workload = supervisor->workload,
        .report = {.style = options->style,
                   .separator = options->separator,
                   .split = options->split,
                   .subject = subject},
    };

    if (!choose_events(&statistics, error) || !open_output(&statistics, error))
        return EXIT_OWN_FAILURE;
    for (uint64_t run = 1;; run++) {
        int failure = count_once(&statistics, error);
        if (failure)
            return failure;
        if (run == options->runs)
            break;
        supervisor_end_run(supervisor);
        if (supervisor->wait_status || supervisor->interruption)
            break;
    }
    if (!options->interval_ns && !print_counts(&statistics, error))
        return EXIT_OWN_FAILURE;
    return !options->path || live_file_finish(&statistics.file, error) ? 0 : EXIT_OWN_FAILURE;
}
