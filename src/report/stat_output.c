#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/csv.h"
#include "profile/figures.h"
#include "profile/profile.h"
#include "report/stat_ratios.h"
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

static const char *unit_of(const struct event *event)
{
    if (event->unit)
        return event->unit;
    return event->kind == EVENT_COUNTER ? EVENT_UNIT : TIME_UNIT;
}

/* In its event's unit. */
static double amount_of(const struct stat_row *row)
{
    return series_mean(row->count) * event_scale(row->event);
}

static struct figure amount_figure(const struct event *event, double amount)
{
    struct figure figure = count_figure((uint64_t)llround(amount));

    if (event->unit || event_scale(event) < 1)
        snprintf(figure.text, sizeof figure.text, "%.2f %s", amount,
                 event->unit ? event->unit : "");
    return figure;
}

static void add_remark(struct text_table *table, const struct stat_report *report,
                       struct stat_part part, const struct stat_row *row)
{
    AUTO_VECTOR char_vector remark = {0};
    struct ratio ratio = usual_ratio(report, part, row);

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

static void begin_row(struct text_table *table, const struct stat_report *report,
                      const struct stat_row *row)
{
    if (report->interval_end_s > 0)
        table_cell(table, "%9.3f", report->interval_end_s);
    if (report->split != SPLIT_NONE)
        table_cell(table, "%u %s", row->part, row->thread);
}

static void add_text_row(struct text_table *table, const struct stat_report *report,
                         struct stat_part part, const struct stat_row *row)
{
    double mean = series_mean(row->count);
    uint64_t count = (uint64_t)llround(mean);
    bool is_clock = row->event->kind != EVENT_COUNTER;

    begin_row(table, report, row);
    table_cell(table, "%15s",
               row->running_share <= 0 ? "not counted"
               : is_clock              ? time_figure(count, count).text
                                       : amount_figure(row->event, amount_of(row)).text);
    if (report->elapsed_s.count > 1)
        table_cell(table, "± %.1f%%", mean > 0 ? 100 * deviation_of(row->count) / mean : 0);
    table_text(table, name_of(row->event));
    table_cell(
        table, "%15s",
        is_clock ? ""
                 : amount_figure(row->event, amount_of(row) / series_mean(report->elapsed_s)).text);
    add_remark(table, report, part, row);
    table_end_row(table, EMPHASIS_NONE);
}

static void add_metric_row(struct text_table *table, const struct stat_report *report,
                           struct stat_part part, const struct computed_metric *metric)
{
    struct metric_value result = metric_value(report, part, metric);
    AUTO_VECTOR char_vector remark = {0};

    text_append(&remark, metric->unit);
    if (result.running_share < 1)
        text_append(&remark, *metric->unit ? "; " : "");
    if (result.running_share <= 0)
        text_append(&remark, "an event never had a counter");
    else if (result.running_share < 1)
        text_format(&remark, "multiplexed: from %.1f%% of the time%s", result.running_share * 100,
                    result.is_pieced ? ", and from events counted at different times" : "");
    begin_row(table, report, part.first);
    table_cell(table, "%15s", ratio_figure(result.value).text);
    if (report->elapsed_s.count > 1)
        table_text(table, "");
    table_text(table, metric->name);
    table_text(table, "");
    table_text(table, remark.items);
    table_end_row(table, EMPHASIS_NONE);
}

static void add_text_rows(struct text_table *table, const struct stat_report *report)
{
    for (struct stat_part part = {0}; next_stat_part(report, &part);) {
        for (const struct stat_row *row = part.first; row < part.end; row++)
            add_text_row(table, report, part, row);
        if (report->metrics->count && report->split == SPLIT_NONE && report->interval_end_s <= 0) {
            table_text(table, "");
            table_end_row(table, EMPHASIS_NONE);
        }
        vector_each (metric, report->metrics)
            add_metric_row(table, report, part, metric);
    }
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
    add_text_rows(&table, report);
    table_print(&table, stream, 0);
    if (report->peak_resident_bytes)
        print_line(stream, "Peak resident memory %s%s in the largest process",
                   report->peak_is_exact ? "" : "at most ",
                   size_figure(report->peak_resident_bytes).text);
    if (report->note && has_heading)
        print_line(stream, "%s", report->note);
}

static void begin_csv_row(FILE *stream, const struct stat_report *report,
                          const struct stat_row *row, const char *name)
{
    fprintf(stream, "%.6f,",
            report->interval_end_s > 0 ? report->interval_end_s : series_mean(report->elapsed_s));
    fprintf(stream,
            report->split == SPLIT_NONE     ? ",,"
            : report->split == SPLIT_BY_CPU ? "%u,,"
                                            : ",%u,",
            row->part);
    csv_put_text(stream, row->thread);
    fputc(',', stream);
    csv_put_text(stream, name);
    fputc(',', stream);
}

static void put_csv_count(FILE *stream, const struct stat_report *report,
                          const struct stat_row *row)
{
    int decimals = event_scale(row->event) < 1 ? 6 : 0;

    begin_csv_row(stream, report, row, name_of(row->event));
    fprintf(stream, "%.*f,", decimals, amount_of(row));
    if (row->event->unit)
        csv_put_text(stream, row->event->unit);
    else
        fputs(unit_of(row->event), stream);
    fprintf(stream, ",%.4f,%.*f\r\n", row->running_share, decimals + 1,
            deviation_of(row->count) * event_scale(row->event));
}

static void put_csv_metric(FILE *stream, const struct stat_report *report, struct stat_part part,
                           const struct computed_metric *metric)
{
    struct metric_value result = metric_value(report, part, metric);

    begin_csv_row(stream, report, part.first, metric->name);
    if (isfinite(result.value))
        fprintf(stream, "%.9g", result.value);
    fputc(',', stream);
    csv_put_text(stream, metric->unit);
    fprintf(stream, ",%.4f,\r\n", result.running_share);
}

static void print_csv(FILE *stream, const struct stat_report *report)
{
    if (report->interval_end_s <= 0 || report->is_first)
        fputs("seconds,cpu,tid,thread,event,count,unit,running,deviation\r\n", stream);
    for (struct stat_part part = {0}; next_stat_part(report, &part);) {
        for (const struct stat_row *row = part.first; row < part.end; row++)
            put_csv_count(stream, report, row);
        vector_each (metric, report->metrics)
            put_csv_metric(stream, report, part, metric);
    }
}

static json_t *with_part(json_t *entry, const struct stat_report *report,
                         const struct stat_row *row)
{
    if (report->split != SPLIT_NONE)
        json_object_set_new(entry, report->split == SPLIT_BY_CPU ? "cpu" : "tid",
                            json_count(row->part));
    if (report->split == SPLIT_BY_THREAD)
        json_object_set_new(entry, "thread", json_text(row->thread));
    return entry;
}

static json_t *row_json(const struct stat_report *report, struct stat_part part,
                        const struct stat_row *row)
{
    struct ratio ratio = usual_ratio(report, part, row);
    double scale = event_scale(row->event);
    json_t *entry = json_pack(
        "{s:o, s:o, s:f, s:o, s:f}", "name", json_text(name_of(row->event)), "count",
        scale < 1 ? json_real(amount_of(row)) : json_count((uint64_t)llround(amount_of(row))),
        "running", row->running_share, "unit", json_text(unit_of(row->event)), "per_second",
        amount_of(row) / series_mean(report->elapsed_s));

    if (report->elapsed_s.count > 1)
        json_object_set_new(entry, "deviation", json_real(deviation_of(row->count) * scale));
    if (ratio.key)
        json_object_set_new(entry, ratio.key, json_real(ratio.value));
    return with_part(entry, report, row);
}

static json_t *metric_json(const struct stat_report *report, struct stat_part part,
                           const struct computed_metric *metric)
{
    struct metric_value result = metric_value(report, part, metric);

    return with_part(json_pack("{s:o, s:o, s:o, s:f, s:b}", "name", json_text(metric->name),
                               "value",
                               isfinite(result.value) ? json_real(result.value) : json_null(),
                               "unit", json_text(metric->unit), "running", result.running_share,
                               "together", !result.is_pieced),
                     report, part.first);
}

/* One line, so that intervals make a stream of them. */
static void print_as_json(FILE *stream, const struct stat_report *report)
{
    json_t *events = json_array();
    json_t *metrics = report->metrics->count ? json_array() : NULL;

    for (struct stat_part part = {0}; next_stat_part(report, &part);) {
        for (const struct stat_row *row = part.first; row < part.end; row++)
            json_array_append_new(events, row_json(report, part, row));
        vector_each (metric, report->metrics)
            json_array_append_new(metrics, metric_json(report, part, metric));
    }
    json_t *whole =
        json_pack("{s:o, s:o*, s:f, s:o, s:o*}", "events", events, "metrics", metrics, "elapsed",
                  series_mean(report->elapsed_s), "runs", json_count(report->elapsed_s.count),
                  "note", report->note ? json_text(report->note) : NULL);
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
    else if (report->style == STAT_SEPARATED)
        print_separated_stat(stream, report);
    else
        print_as_json(stream, report);
    fflush(stream);
}
