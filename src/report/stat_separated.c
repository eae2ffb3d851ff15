/* The lines of `perf stat -x`: the time and the CPU or thread where they apply, then the count, its
 * unit, the event, the spread of repeated runs, the nanoseconds and the percentage of the time for
 * which it was counted, and a ratio with its unit. A metric has a line with only the last two. */
#include "base/text.h"
#include "formats/csv.h"
#include "report/stat_ratios.h"

#include <math.h>

/* Scripts split these lines and expect no quotes, so only text that needs them has them. */
static void put_text(FILE *stream, const char *separator, const char *text)
{
    AUTO_FREE char *safe = printable(text);
    char first = safe[strspn(safe, " ")];

    if (strstr(safe, separator) || strchr(safe, '"') || (first && strchr("=+-@", first)))
        csv_put_text(stream, text);
    else
        fputs(safe, stream);
}

static void put_field(FILE *stream, const char *separator, const char *text)
{
    put_text(stream, separator, text);
    fputs(separator, stream);
}

static void begin_line(FILE *stream, const struct stat_report *report, const struct stat_row *row)
{
    AUTO_FREE char *thread = format_text("%s-%u", row->thread, row->part);

    if (report->interval_end_s > 0)
        fprintf(stream, "%16.9f%s", report->interval_end_s, report->separator);
    if (report->split == SPLIT_BY_CPU)
        fprintf(stream, "CPU%u%s", row->part, report->separator);
    else if (report->split == SPLIT_BY_THREAD)
        put_field(stream, report->separator, thread);
}

static void put_count(FILE *stream, const char *separator, const struct stat_row *row)
{
    const struct event *event = row->event;
    bool is_cpu_time = !isnan(stat_cpu_time_ns(row));
    const char *unit = event->unit ? event->unit : "";
    const char *name = event->kind == EVENT_CPU_TIME ? "task-clock" : event->name;

    if (row->running_share <= 0)
        fputs("<not counted>", stream);
    else if (is_cpu_time)
        fprintf(stream, "%.2f", stat_cpu_time_ns(row) / 1e6);
    else if (event->kind == EVENT_WALL_TIME)
        fprintf(stream, "%.2f", series_mean(row->count) / 1e3);
    else
        fprintf(stream, "%.*f", event_scale(event) < 1 ? 2 : 0,
                series_mean(row->count) * event_scale(event));
    fputs(separator, stream);
    put_field(stream, separator, is_cpu_time || event->kind == EVENT_WALL_TIME ? "msec" : unit);
    put_field(stream, separator, name);
}

static void put_row(FILE *stream, const struct stat_report *report, struct stat_part part,
                    const struct stat_row *row)
{
    const char *separator = report->separator;
    struct ratio ratio = usual_ratio(report, part, row);
    double mean = series_mean(row->count);

    begin_line(stream, report, row);
    put_count(stream, separator, row);
    /* perf gives the spread of the mean, and not that of the runs. */
    if (report->elapsed_s.count > 1)
        fprintf(stream, "%.2f%%%s",
                mean > 0 ? 100 * sqrt(series_variance(row->count) / (double)row->count.count) / mean
                         : 0,
                separator);
    fprintf(stream, "%.0f%s%.2f%s", series_mean(row->running_ns), separator,
            row->running_share * 100, separator);
    if (ratio.key)
        fprintf(stream, "%.3f", ratio.value);
    fprintf(stream, "%s%s\n", separator, ratio.key ? ratio.perf_words : "");
}

static void put_empty_fields(FILE *stream, const struct stat_report *report, int count)
{
    for (count += report->elapsed_s.count > 1; count > 0; count--)
        fputs(report->separator, stream);
}

static void put_metric(FILE *stream, const struct stat_report *report, struct stat_part part,
                       const struct computed_metric *metric)
{
    struct metric_value result = metric_value(report, part, metric);
    AUTO_FREE char *words =
        format_text("%s%s%s", metric->unit, *metric->unit ? "  " : "", metric->name);

    begin_line(stream, report, part.first);
    put_empty_fields(stream, report, 4);
    fprintf(stream, "%.2f%s", result.running_share * 100, report->separator);
    if (isfinite(result.value))
        fprintf(stream, "%.6g", result.value);
    fputs(report->separator, stream);
    put_text(stream, report->separator, words);
    fputc('\n', stream);
}

static void put_unsupported(FILE *stream, const struct stat_report *report, struct stat_part part,
                            const char *name)
{
    const char *separator = report->separator;

    begin_line(stream, report, part.first);
    fprintf(stream, "<not supported>%s%s%s", separator, separator, name);
    put_empty_fields(stream, report, 1);
    fprintf(stream, "0%s100.00%s%s\n", separator, separator, separator);
}

void print_separated_stat(FILE *stream, const struct stat_report *report)
{
    for (struct stat_part part = {0}; next_stat_part(report, &part);) {
        for (const struct stat_row *row = part.first; row < part.end; row++)
            put_row(stream, report, part, row);
        vector_each (name, &report->unsupported)
            put_unsupported(stream, report, part, *name);
        vector_each (metric, report->metrics)
            put_metric(stream, report, part, metric);
    }
}
