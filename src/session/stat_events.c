#include "session/stat_events.h"

#include "base/clock.h"
#include "base/text.h"
#include "events/installed.h"
#include "target/machine.h"
#include "target/metric_counters.h"
#include "target/trial.h"

#define USUAL_EVENTS                                                                               \
    "CPUTIME context-switches cpu-migrations page-faults cycles instructions branches "            \
    "branch-misses"

/* What each -d adds, as in perf. */
static const char *const details[MOST_DETAIL] = {
    "L1-dcache-loads L1-dcache-load-misses LLC-loads LLC-load-misses",
    "L1-icache-loads L1-icache-load-misses dTLB-loads dTLB-load-misses iTLB-loads iTLB-load-misses",
    "L1-dcache-prefetches L1-dcache-prefetch-misses",
};

void stat_events_deinit(struct stat_events *chosen)
{
    metric_list_deinit(&chosen->metrics);
    vector_deinit(&chosen->note);
}

bool count_from_usage(const struct event *event, const struct rusage *usage, double *count)
{
    uint64_t cpu_time_ns =
        nanoseconds_of_timeval(usage->ru_utime) + nanoseconds_of_timeval(usage->ru_stime);
    const double counts[] = {
        [PERF_COUNT_SW_CPU_CLOCK] = (double)cpu_time_ns,
        [PERF_COUNT_SW_TASK_CLOCK] = (double)cpu_time_ns,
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

static void add_to_note(struct stat_events *chosen, const char *start, const char *text)
{
    text_format(&chosen->note, "%s%s%s", chosen->note.count ? " " : "", start, text);
}

static bool add_listed_metrics(struct stat_events *chosen, struct metric_counters *counters,
                               const char *list, char_vector *left_out, struct error *error)
{
    const char *separators = ", \t\r\n";
    AUTO_FREE char *copy = copy_text(list);
    char *rest = NULL;
    char *name = strtok_r(copy, separators, &rest);

    if (!name)
        return fail(error, "-M takes names of metrics, such as ipc");
    for (; name; name = strtok_r(NULL, separators, &rest)) {
        if (!metric_counters_add(counters, name, &chosen->metrics, left_out, error))
            return false;
    }
    return true;
}

static bool add_metrics(struct stat_events *chosen, struct workload *workload,
                        const text_vector *lists, char_vector *left_out, struct error *error)
{
    CLEANUP(catalog_cleanup)
    struct catalog *catalog = open_catalog(NULL, &workload->event_files, error);
    CLEANUP(metric_counters_deinit) struct metric_counters counters = {0};

    if (!catalog || !metric_counters_init(&counters, catalog, &workload->target, error))
        return false;
    vector_each (list, lists) {
        if (!add_listed_metrics(chosen, &counters, *list, left_out, error))
            return false;
    }
    if (!metric_counters_pack(&counters, &chosen->metrics, &workload->events, error))
        return false;
    /* Metrics are shown with the counts, so there must be one. */
    return workload->events.count || read_event_list(&workload->events, "CPUTIME", error);
}

static enum count_origin origin_of(const struct event *event, enum perf_access access,
                                   bool has_usage, bool is_optional)
{
    bool may_see_kernel = access == PERF_WITH_KERNEL;
    bool is_forbidden = access == PERF_DENIED || (event->needs_kernel && !may_see_kernel);

    if (event->kind == EVENT_WALL_TIME)
        return FROM_CLOCK;
    if (is_forbidden && has_usage && count_from_usage(event, &(struct rusage){0}, &(double){0}))
        return FROM_USAGE;
    if (is_optional &&
        (is_forbidden || (event->codes[0].is_of_core && !can_count(event, may_see_kernel))))
        return FROM_NOWHERE;
    return FROM_PERF;
}

bool choose_stat_events(struct stat_events *chosen, struct workload *workload,
                        const struct stat_options *options, struct error *error)
{
    event_list *events = &workload->events;
    struct error denial;
    struct error remedy;
    enum perf_access access = probe_perf(&denial, &remedy);
    bool wants_usual = !events->count && !options->metrics.count;
    size_t first_optional = wants_usual ? 1 : events->count;
    bool has_usage = workload_is_whole_command(workload) && !options->interval_ns &&
                     options->split == SPLIT_NONE;
    AUTO_VECTOR char_vector left_out = {0};

    workload->target.may_see_kernel = access == PERF_WITH_KERNEL;
    if (wants_usual && !read_event_list(events, USUAL_EVENTS, error))
        return false;
    for (unsigned level = 0; level < options->detail && level < MOST_DETAIL; level++) {
        if (!read_event_list(events, details[level], error))
            return false;
    }
    size_t optional_end = events->count;
    if (options->metrics.count &&
        !add_metrics(chosen, workload, &options->metrics, &left_out, error))
        return false;
    for (size_t i = 0; i < events->count; i++) {
        const struct event *event = &events->items[i];
        chosen->origins[i] =
            origin_of(event, access, has_usage, i >= first_optional && i < optional_end);
        if (chosen->origins[i] == FROM_NOWHERE)
            text_format(&left_out, "%s%s", left_out.count ? ", " : "", event->name);
        if (chosen->origins[i] == FROM_PERF && access == PERF_DENIED)
            return fail(error, "cannot count %s: %s. To permit it: %s", event->name, denial.message,
                        remedy.message);
    }
    if (access == PERF_DENIED)
        add_to_note(chosen, "", "perf is denied, so these are getrusage's counts.");
    else if (access == PERF_USER_ONLY)
        add_to_note(chosen, "", "Events in the kernel are left out, except for time and switches.");
    if (left_out.count)
        add_to_note(chosen, "Not countable here: ", left_out.items);
    return true;
}
