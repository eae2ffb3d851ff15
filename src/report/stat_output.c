#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/csv.h"
#include "profile/figures.h"
#include "profile/profile.h"
#include "report/stat.h"
#include "report/table.h"

#include <math.h>

static double deviation_of(struct series series)
{
    return sqrt(series_variance(series));
}

static const char *name_of(const struct event *event)
{
    if (event->kind == EVENT_COUNTER)
        return event->name;
    return event->kind == EVENT_CPU_TIME ? CPU_TIME_METRIC : WALL_TIME_METRIC;
}

static bool is_hardware(const struct event *event, uint64_t which)
{
    return event->codes[0].type == PERF_TYPE_HARDWARE &&
           (uint32_t)event->codes[0].config[0] == which;
}

/* The count of a generic event in the same part, at the same privilege levels. */
static double count_beside(const struct stat_report *report, const struct stat_row *row,
                           uint64_t which)
{
    vector_each (other, &report->rows) {
        if (other->part == row->part && is_hardware(other->event, which) &&
            other->event->user_only == row->event->user_only &&
            other->event->kernel_only == row->event->kernel_only)
            return series_mean(other->count);
    }
    return 0;
}

struct ratio {
    double value;
    const char *key; /* for JSON; NULL if the event has no ratio */
    const char *words;
};

/* An event is shown as `scale` times its count, divided by the count of `per`. */
static const struct usual_ratio {
    uint64_t event;
    uint64_t per;
    double scale;
    const char *key;
    const char *words;
} usual_ratios[] = {
    {.event = PERF_COUNT_HW_INSTRUCTIONS,
     .per = PERF_COUNT_HW_CPU_CYCLES,
     .scale = 1,
     .key = "ipc",
     .words = " instructions a cycle (IPC)"},
    {.event = PERF_COUNT_HW_BRANCH_MISSES,
     .per = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
     .scale = 100,
     .key = "percent_missed",
     .words = "% of branches"},
    {.event = PERF_COUNT_HW_CACHE_MISSES,
     .per = PERF_COUNT_HW_CACHE_REFERENCES,
     .scale = 100,
     .key = "percent_missed",
     .words = "% of references"},
    {.event = PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
     .per = PERF_COUNT_HW_CPU_CYCLES,
     .scale = 100,
     .key = "percent_of_cycles",
     .words = "% of cycles"},
    {.event = PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
     .per = PERF_COUNT_HW_CPU_CYCLES,
     .scale = 100,
     .key = "percent_of_cycles",
     .words = "% of cycles"},
};

static struct ratio ratio_for(const struct stat_report *report, const struct stat_row *row)
{
    if (row->event->kind == EVENT_CPU_TIME)
        return (struct ratio){.value =
                                  series_mean(row->count) / 1e6 / series_mean(report->elapsed_s),
                              .key = "cpus_used",
                              .words = " CPUs in use"};
    for (size_t i = 0; i < COUNT_OF(usual_ratios); i++) {
        const struct usual_ratio *usual = &usual_ratios[i];
        double other =
            is_hardware(row->event, usual->event) ? count_beside(report, row, usual->per) : 0;
        if (other > 0)
            return (struct ratio){.value = usual->scale * series_mean(row->count) / other,
                                  .key = usual->key,
                                  .words = usual->words};
    }
    return (struct ratio){0};
}

static void add_remark(struct text_table *table, const struct stat_report *report,
                       const struct stat_row *row)
{
    AUTO_VECTOR char_vector remark = {0};
    struct ratio ratio = ratio_for(report, row);

    text_append(&remark, "");
    if (ratio.key)
        text_format(&remark, "%.2f%s", ratio.value, ratio.words);
    if (row->running_share <= 0)
        text_append(&remark, "never had a counter");
    else if (row->running_share < 1)
        text_format(&remark, "%sscaled up from %.1f%% of the time", remark.count ? "; " : "",
                    row->running_share * 100);
    table_text(table, remark.items);
}

static void add_text_row(struct text_table *table, const struct stat_report *report,
                         const struct stat_row *row)
{
    double mean = series_mean(row->count);
    uint64_t count = (uint64_t)llround(mean);
    bool is_clock = row->event->kind != EVENT_COUNTER;

    if (report->interval_end_s > 0)
        table_cell(table, "%9.3f", report->interval_end_s);
    if (report->split != SPLIT_NONE)
        table_cell(table, "%u %s", row->part, row->thread);
    table_cell(table, "%15s",
               row->running_share <= 0 ? "not counted"
               : is_clock              ? time_figure(count, count).text
                                       : count_figure(count).text);
    if (report->elapsed_s.count > 1)
        table_cell(table, "± %.1f%%", mean > 0 ? 100 * deviation_of(row->count) / mean : 0);
    table_text(table, name_of(row->event));
    table_cell(table, "%15s",
               is_clock
                   ? ""
                   : count_figure((uint64_t)llround(mean / series_mean(report->elapsed_s))).text);
    add_remark(table, report, row);
    table_end_row(table, EMPHASIS_NONE);
}

static void print_text(FILE *stream, const struct stat_report *report)
{
    CLEANUP(table_deinit) struct text_table table = {0};
    uint64_t elapsed_us = (uint64_t)(series_mean(report->elapsed_s) * 1e6);
    bool has_heading = report->interval_end_s <= 0 || report->is_first;

    if (report->interval_end_s > 0)
        table_column(&table, has_heading ? "seconds" : "", ALIGN_RIGHT);
    else if (report->elapsed_s.count > 1)
        print_line(stream, "%s: the mean of %zu runs of %s ± %.1f%%", report->subject,
                   report->elapsed_s.count, time_figure(elapsed_us, elapsed_us).text,
                   100 * deviation_of(report->elapsed_s) / series_mean(report->elapsed_s));
    else
        print_line(stream, "%s: %s", report->subject, time_figure(elapsed_us, elapsed_us).text);
    if (report->split != SPLIT_NONE)
        table_column(&table,
                     !has_heading                    ? ""
                     : report->split == SPLIT_BY_CPU ? "cpu"
                                                     : "thread",
                     ALIGN_LEFT);
    table_column(&table, has_heading ? "count" : "", ALIGN_RIGHT);
    if (report->elapsed_s.count > 1)
        table_column(&table, "spread", ALIGN_RIGHT);
    table_column(&table, has_heading ? "event" : "", ALIGN_LEFT);
    table_column(&table, has_heading ? "a second" : "", ALIGN_RIGHT);
    table_column(&table, "", ALIGN_LEFT);
    vector_each (row, &report->rows)
        add_text_row(&table, report, row);
    table_print(&table, stream, 0);
    if (report->peak_resident_bytes)
        print_line(stream, "Peak resident memory %s%s in the largest process",
                   report->peak_is_exact ? "" : "at most ",
                   size_figure(report->peak_resident_bytes).text);
    if (report->note && has_heading)
        print_line(stream, "%s", report->note);
}

static void print_csv(FILE *stream, const struct stat_report *report)
{
    if (report->interval_end_s <= 0 || report->is_first)
        fputs("seconds,cpu,tid,thread,event,count,unit,running,deviation\r\n", stream);
    vector_each (row, &report->rows) {
        fprintf(stream, "%.6f,",
                report->interval_end_s > 0 ? report->interval_end_s
                                           : series_mean(report->elapsed_s));
        fprintf(stream,
                report->split == SPLIT_NONE     ? ",,"
                : report->split == SPLIT_BY_CPU ? "%u,,"
                                                : ",%u,",
                row->part);
        csv_put_text(stream, row->thread);
        fputc(',', stream);
        csv_put_text(stream, name_of(row->event));
        fprintf(stream, ",%.0f,%s,%.4f,%.1f\r\n", series_mean(row->count),
                row->event->kind == EVENT_COUNTER ? EVENT_UNIT : TIME_UNIT, row->running_share,
                deviation_of(row->count));
    }
}

static json_t *row_json(const struct stat_report *report, const struct stat_row *row)
{
    struct ratio ratio = ratio_for(report, row);
    json_t *entry = json_pack(
        "{s:o, s:o, s:f, s:s, s:f}", "name", json_text(name_of(row->event)), "count",
        json_count((uint64_t)llround(series_mean(row->count))), "running", row->running_share,
        "unit", row->event->kind == EVENT_COUNTER ? EVENT_UNIT : TIME_UNIT, "per_second",
        series_mean(row->count) / series_mean(report->elapsed_s));

    if (report->split != SPLIT_NONE)
        json_object_set_new(entry, report->split == SPLIT_BY_CPU ? "cpu" : "tid",
                            json_count(row->part));
    if (report->split == SPLIT_BY_THREAD)
        json_object_set_new(entry, "thread", json_text(row->thread));
    if (report->elapsed_s.count > 1)
        json_object_set_new(entry, "deviation", json_real(deviation_of(row->count)));
    if (ratio.key)
        json_object_set_new(entry, ratio.key, json_real(ratio.value));
    return entry;
}

/* One line, so that intervals make a stream of them. */
static void print_as_json(FILE *stream, const struct stat_report *report)
{
    json_t *events = json_array();

    vector_each (row, &report->rows)
        json_array_append_new(events, row_json(report, row));
    json_t *whole = json_pack("{s:o, s:f, s:o, s:s*}", "events", events, "elapsed",
                              series_mean(report->elapsed_s), "runs",
                              json_count(report->elapsed_s.count), "note", report->note);
    if (report->interval_end_s > 0)
        json_object_set_new(whole, "time", json_real(report->interval_end_s));
    if (report->peak_resident_bytes)
        json_object_set_new(whole,
                            report->peak_is_exact ? "peak_resident" : "peak_resident_at_most",
                            json_count(report->peak_resident_bytes));
    json_dumpf(whole, stream, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fputc('\n', stream);
    json_decref(whole);
}

void print_stat_report(FILE *stream, const struct stat_report *report)
{
    if (report->style == STAT_TEXT)
        print_text(stream, report);
    else if (report->style == STAT_CSV)
        print_csv(stream, report);
    else
        print_as_json(stream, report);
    fflush(stream);
}
