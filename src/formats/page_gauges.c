/* The page's curves above the timeline: each gauge's value in each bucket of time. Where a profile
 * has several runs, as the ranks of a job, a curve has their least, mean and most. */
#include "analysis/usage.h"
#include "formats/page.h"

#include <math.h>
#include <sys/param.h>

#define MICROSECONDS_A_SECOND 1e6

static const struct gauge {
    const char *name;
    size_t field; /* of a usage_reading */
    bool is_rate; /* the field is a running total, and its growth is shown */
} gauges[] = {
    {.name = "resident memory", .field = offsetof(struct usage_reading, resident_bytes)},
    {.name = "read", .field = offsetof(struct usage_reading, read_bytes), .is_rate = true},
    {.name = "written", .field = offsetof(struct usage_reading, written_bytes), .is_rate = true},
};

/* What one run had in one bucket. */
struct part {
    double value; /* the highest level, or a rate times `length_us` */
    uint64_t length_us;
};

/* What the runs that were under way had in one bucket. */
struct spread {
    double least;
    double sum;
    double most;
    uint32_t count;
    uint32_t run_with_most;
};

struct curve {
    const struct gauge *gauge;
    const struct selection *selection;
    uint64_t bucket_us;
    size_t bucket_count;
    struct part *parts; /* of the run at hand */
    struct spread *spreads;
};

static double value_of(const struct curve *curve, const struct usage_reading *reading)
{
    return (double)*(const uint64_t *)((const char *)reading + curve->gauge->field);
}

static void add_stretch(struct curve *curve, struct span span, double value)
{
    uint64_t begin_us = MAX(span.begin_us, curve->selection->kept_span.begin_us);
    uint64_t end_us = MIN(span.end_us, curve->selection->kept_span.end_us);

    while (begin_us < end_us && begin_us / curve->bucket_us < curve->bucket_count) {
        struct part *part = &curve->parts[begin_us / curve->bucket_us];
        uint64_t length_us = MIN(end_us - begin_us, curve->bucket_us - begin_us % curve->bucket_us);
        part->value = curve->gauge->is_rate ? part->value + value * (double)length_us
                                            : fmax(part->value, value);
        part->length_us += length_us;
        begin_us += length_us;
    }
}

/* A level holds until the next reading, and a rate is the mean since the last. */
static void add_readings(struct curve *curve, const struct usage_reading *first,
                         const struct usage_reading *end, uint64_t offset_us)
{
    struct usage_reading last = {0};

    for (const struct usage_reading *reading = first; reading < end; reading++) {
        if (reading->time_us <= last.time_us)
            continue;
        struct span span = {.begin_us = last.time_us + offset_us,
                            .end_us = reading->time_us + offset_us};
        double growth = fmax(value_of(curve, reading) - value_of(curve, &last), 0);
        if (curve->gauge->is_rate)
            add_stretch(curve, span,
                        growth * MICROSECONDS_A_SECOND / (double)(reading->time_us - last.time_us));
        else if (reading > first)
            add_stretch(curve, span, value_of(curve, &last));
        last = *reading;
    }
}

static void end_run(struct curve *curve, uint32_t run)
{
    for (size_t bucket = 0; bucket < curve->bucket_count; bucket++) {
        struct part part = curve->parts[bucket];
        struct spread *spread = &curve->spreads[bucket];
        if (!part.length_us)
            continue;
        double value = part.value / (curve->gauge->is_rate ? (double)part.length_us : 1);
        spread->least = spread->count ? fmin(spread->least, value) : value;
        if (!spread->count++ || value > spread->most) {
            spread->most = value;
            spread->run_with_most = run;
        }
        spread->sum += value;
        curve->parts[bucket] = (struct part){0};
    }
}

static bool *find_kept_runs(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    bool *is_kept = allocate(profile->runs.count, sizeof *is_kept);

    for (uint32_t thread = 1; thread < profile->threads.count; thread++)
        is_kept[run_of_thread(profile, thread) - profile->runs.items] |=
            selection->thread_is_kept[thread];
    return is_kept;
}

static void add_runs(struct curve *curve)
{
    const struct profile *profile = curve->selection->profile;
    AUTO_FREE uint64_t *offsets_us = run_offsets_us(profile);
    AUTO_FREE bool *is_kept = find_kept_runs(curve->selection);

    for (size_t first = 0, end = 0; first < profile->usage.count; first = end) {
        uint32_t run = profile->usage.items[first].run;
        while (end < profile->usage.count && profile->usage.items[end].run == run)
            end++;
        if (!is_kept[run])
            continue;
        add_readings(curve, profile->usage.items + first, profile->usage.items + end,
                     offsets_us[run]);
        end_run(curve, run);
    }
}

static json_t *rounded(double value)
{
    return json_count((uint64_t)fmin(value + 0.5, 0x1p53));
}

/* NULL if the curve is empty or all zeroes. */
static json_t *curve_json(const struct curve *curve)
{
    const struct profile *profile = curve->selection->profile;
    json_t *points = json_array();
    double most = 0;

    for (const struct spread *spread = curve->spreads;
         spread < curve->spreads + curve->bucket_count; spread++) {
        const struct run *run = &profile->runs.items[spread->run_with_most];
        most = fmax(most, spread->most);
        json_array_append_new(
            points, spread->count
                        ? json_pack("[o, o, o, o, o]", rounded(spread->least),
                                    rounded(spread->sum / spread->count), rounded(spread->most),
                                    json_count(spread->count),
                                    run->flags & RUN_HAS_RANK ? json_count(run->rank) : json_null())
                        : json_null());
    }
    if (most < 1) {
        json_decref(points);
        return NULL;
    }
    return json_pack("{s:s, s:b, s:o}", "name", curve->gauge->name, "isRate", curve->gauge->is_rate,
                     "points", points);
}

json_t *page_gauges(const struct selection *selection, uint64_t bucket_us, size_t bucket_count)
{
    json_t *list = json_array();

    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        AUTO_FREE struct part *parts = allocate(bucket_count, sizeof *parts);
        AUTO_FREE struct spread *spreads = allocate(bucket_count, sizeof *spreads);
        struct curve curve = {.gauge = gauge,
                              .selection = selection,
                              .bucket_us = bucket_us,
                              .bucket_count = bucket_count,
                              .parts = parts,
                              .spreads = spreads};
        add_runs(&curve);
        json_t *drawn = curve_json(&curve);
        if (drawn)
            json_array_append_new(list, drawn);
    }
    return list;
}
