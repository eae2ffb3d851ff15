#include "report/stat_ratios.h"

#include "base/order.h"
#include "events/metric_groups.h"

#include <math.h>
#include <sys/param.h>

#define HARDWARE(name)                                                                             \
    {                                                                                              \
        PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name                                                   \
    }
#define CACHE(name, operation, result)                                                             \
    {                                                                                              \
        PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##name | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                                PERF_COUNT_HW_CACHE_RESULT_##result << 16                          \
    }
#define MISS_RATE(cache, operation, words, perf_words)                                             \
    {                                                                                              \
        CACHE(cache, operation, MISS), CACHE(cache, operation, ACCESS),                            \
        {                                                                                          \
            100, "percent_missed", words, perf_words                                               \
        }                                                                                          \
    }

struct generic_code {
    uint32_t type;
    uint32_t config;
};

/* An event is shown as the ratio's value times its count, divided by the count of `per`. */
static const struct {
    struct generic_code event;
    struct generic_code per;
    struct ratio ratio;
} usual_ratios[] = {
    {HARDWARE(INSTRUCTIONS),
     HARDWARE(CPU_CYCLES),
     {1, "ipc", " instructions a cycle (IPC)", "insn per cycle"}},
    {HARDWARE(BRANCH_MISSES),
     HARDWARE(BRANCH_INSTRUCTIONS),
     {100, "percent_missed", "% of branches", "of all branches"}},
    {HARDWARE(CACHE_MISSES),
     HARDWARE(CACHE_REFERENCES),
     {100, "percent_missed", "% of references", "of all cache refs"}},
    {HARDWARE(STALLED_CYCLES_FRONTEND),
     HARDWARE(CPU_CYCLES),
     {100, "percent_of_cycles", "% of cycles", "frontend cycles idle"}},
    {HARDWARE(STALLED_CYCLES_BACKEND),
     HARDWARE(CPU_CYCLES),
     {100, "percent_of_cycles", "% of cycles", "backend cycles idle"}},
    MISS_RATE(L1D, READ, "% of L1-dcache-loads", "of all L1-dcache accesses"),
    MISS_RATE(L1D, PREFETCH, "% of L1-dcache-prefetches", "of all L1-dcache prefetches"),
    MISS_RATE(L1I, READ, "% of L1-icache-loads", "of all L1-icache accesses"),
    MISS_RATE(LL, READ, "% of LLC-loads", "of all LL-cache accesses"),
    MISS_RATE(DTLB, READ, "% of dTLB-loads", "of all dTLB cache accesses"),
    MISS_RATE(ITLB, READ, "% of iTLB-loads", "of all iTLB cache accesses"),
};

bool next_stat_part(const struct stat_report *report, struct stat_part *part)
{
    if (!report->rows.count)
        return false;
    const struct stat_row *last = vector_last(&report->rows);
    part->first = part->end ? part->end : report->rows.items;
    for (part->end = part->first; part->end <= last && part->end->part == part->first->part;)
        part->end++;
    return part->first <= last;
}

static bool is_generic(const struct event *event, struct generic_code code)
{
    return event->codes[0].type == code.type && (uint32_t)event->codes[0].config[0] == code.config;
}

static bool is_cpu_clock(const struct event *event)
{
    return event->kind != EVENT_WALL_TIME &&
           (is_generic(event, (struct generic_code){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK}) ||
            is_generic(event, (struct generic_code){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK}));
}

double stat_cpu_time_ns(const struct stat_row *row)
{
    if (!is_cpu_clock(row->event))
        return NAN;
    return series_mean(row->count) * (row->event->kind == EVENT_COUNTER ? 1 : 1e3);
}

/* The count of a generic event on the same cores and privilege levels; from its own group, if that
 * has one. */
static double count_beside(struct stat_part part, const struct event *event,
                           struct generic_code code)
{
    double count = 0;

    for (const struct stat_row *row = part.first; row < part.end; row++) {
        const struct event *other = row->event;
        if (is_generic(other, code) && other->user_only == event->user_only &&
            other->kernel_only == event->kernel_only && other->code_count == event->code_count &&
            other->codes[0].pmu == event->codes[0].pmu &&
            (count == 0 || other->group == event->group))
            count = series_mean(row->count);
    }
    return count;
}

/* Cycles of one level or one type of core, over all the CPU time, would be no clock rate. */
static struct ratio clock_rate(const struct stat_report *report, struct stat_part part,
                               const struct stat_row *cycles)
{
    const struct event *event = cycles->event;

    if (event->user_only || event->kernel_only || (*event->codes[0].cpus && event->code_count == 1))
        return (struct ratio){0};
    for (const struct stat_row *row = part.first; row < part.end; row++) {
        if (stat_cpu_time_ns(row) > 0)
            return (struct ratio){
                .value = series_mean(cycles->count) / stat_cpu_time_ns(row),
                .key = "ghz",
                .words = report->sees_kernel ? " GHz" : " GHz, without the kernel's cycles",
                .perf_words = "GHz"};
    }
    return (struct ratio){0};
}

struct ratio usual_ratio(const struct stat_report *report, struct stat_part part,
                         const struct stat_row *row)
{
    if (row->running_share <= 0)
        return (struct ratio){0};
    if (is_cpu_clock(row->event))
        return (struct ratio){.value = stat_cpu_time_ns(row) / 1e9 / series_mean(report->elapsed_s),
                              .key = "cpus_used",
                              .words = " CPUs in use",
                              .perf_words = "CPUs utilized"};
    if (is_generic(row->event, (struct generic_code)HARDWARE(CPU_CYCLES)))
        return clock_rate(report, part, row);
    for (size_t i = 0; i < COUNT_OF(usual_ratios); i++) {
        struct ratio ratio = usual_ratios[i].ratio;
        double other = is_generic(row->event, usual_ratios[i].event)
                           ? count_beside(part, row->event, usual_ratios[i].per)
                           : 0;
        if (other > 0) {
            ratio.value *= series_mean(row->count) / other;
            return ratio;
        }
    }
    return (struct ratio){0};
}

struct metric_rows {
    const struct stat_report *report;
    struct stat_part part;
};

static int compare_with_row(const void *event, const void *row)
{
    return COMPARE((const struct event *)event, ((const struct stat_row *)row)->event);
}

static const struct stat_row *row_of(const struct metric_rows *rows, uint32_t event)
{
    return bsearch(&rows->report->events->items[event], rows->part.first,
                   (size_t)(rows->part.end - rows->part.first), sizeof *rows->part.first,
                   compare_with_row);
}

static double input_value(const void *context, uint32_t event)
{
    const struct metric_rows *rows = context;

    if (event == NO_EVENT)
        return series_mean(rows->report->elapsed_s);
    const struct stat_row *row = row_of(rows, event);
    return row && row->running_share > 0 ? series_mean(row->count) : NAN;
}

struct metric_value metric_value(const struct stat_report *report, struct stat_part part,
                                 const struct computed_metric *metric)
{
    struct metric_rows rows = {.report = report, .part = part};
    struct metric_value result = {.value = formula_value(&metric->steps, input_value, &rows),
                                  .running_share = 1};
    const struct event *first = NULL;

    vector_each (step, &metric->steps) {
        bool is_event = step->operation == FORMULA_INPUT && step->metric != NO_EVENT;
        const struct stat_row *row = is_event ? row_of(&rows, step->metric) : NULL;
        if (!row)
            continue;
        first = first ? first : row->event;
        result.running_share = MIN(result.running_share, row->running_share);
        result.is_pieced |=
            row->event != first && (!first->group || row->event->group != first->group);
    }
    result.is_pieced &= result.running_share < 1;
    return result;
}
