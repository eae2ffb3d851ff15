/* What each track was doing at each moment, for the page's time-ordered views. web/stretches.js
 * reads it. Samples may overlap in time; the stretches that are written do not. */
#include "base/order.h"
#include "base/varint.h"
#include "formats/page.h"

#include <sys/param.h>

#define TIME_BITS 44
#define LATEST_US (((uint64_t)1 << TIME_BITS) - 1)
#define MOST_STRETCHES 1500000 /* in one metric; beyond that, time is made coarser */
#define TICKS_A_SAMPLE 4
#define USUAL_PERIOD_US 1000

enum {
    FOLLOWS_PAUSE = 1 << 0,
    BEGINS_TRACK = 1 << 1,
    FLAG_BITS = 2,
};

/* A time in which one track had one stack. */
struct stretch {
    uint64_t key; /* the track, above the TIME_BITS of its beginning */
    uint64_t end_us;
    uint32_t step;
};

typedef VECTOR(struct stretch) stretch_list;

static uint64_t track_of(const struct stretch *stretch)
{
    return stretch->key >> TIME_BITS;
}

static uint64_t begin_us_of(const struct stretch *stretch)
{
    return stretch->key & LATEST_US;
}

static stretch_list gather_stretches(const struct page_layout *layout, uint32_t metric)
{
    const struct selection *selection = layout->selection;
    uint64_t latest_us = MIN(selection->kept_span.end_us, LATEST_US);
    stretch_list list = {0};

    vector_each (sample, &selection->profile->samples) {
        bool has_no_moment = !sample->thread && sample->quality == QUALITY_NOT_A_SAMPLE;
        if (sample->metric != metric || has_no_moment || !sample->weight)
            continue;
        uint32_t step = selection_step(selection, sample);
        struct span span = sample_span(selection, sample);
        uint64_t end_us = MIN(span.end_us, latest_us);
        uint64_t begin_us = MIN(MAX(span.begin_us, selection->kept_span.begin_us), end_us);
        if (step != DROPPED_STACK)
            vector_push(&list,
                        {.key = (uint64_t)layout->tracks[sample->thread] << TIME_BITS | begin_us,
                         .end_us = end_us,
                         .step = layout->step_ids[step]});
    }
    vector_sort_by_key(&list);
    return list;
}

/* The median time from one sample of a track to its next. */
static uint64_t usual_interval_us(const stretch_list *list)
{
    AUTO_VECTOR cost_vector intervals = {0};

    for (size_t i = 1; i < list->count; i++) {
        const struct stretch *stretch = &list->items[i];
        if (track_of(stretch) == track_of(stretch - 1) && stretch->key != stretch[-1].key)
            vector_push(&intervals, stretch->key - stretch[-1].key);
    }
    vector_sort_by_key(&intervals);
    return intervals.count ? intervals.items[intervals.count / 2] : USUAL_PERIOD_US;
}

/* A sample of events is an instant. It is drawn back to the one before, but over no long pause. */
static void widen_instants(stretch_list *list, uint64_t most_us)
{
    for (size_t i = 0; i < list->count; i++) {
        struct stretch *stretch = &list->items[i];
        bool is_first = !i || track_of(stretch) != track_of(stretch - 1);
        uint64_t free_from_us = is_first ? 0 : stretch[-1].end_us;
        if (begin_us_of(stretch) == stretch->end_us)
            stretch->key -= MIN(saturating_sub(stretch->end_us, free_from_us), most_us);
    }
}

/* Times are in ticks, but for `jitter_us`: a pause that short is only a timer's unsteadiness. */
struct stretch_writer {
    byte_vector *numbers;
    uint64_t tick_us;
    uint64_t jitter_us;
    size_t count;
    uint64_t written_track; /* plus one */
    uint64_t written_end;
    struct {
        uint64_t track;
        uint64_t begin;
        uint64_t end;
        uint64_t end_us;
        uint32_t step;
    } held; /* the next may continue it */
};

static void write_held(struct stretch_writer *writer)
{
    if (writer->held.begin == writer->held.end)
        return;
    bool begins_track = writer->held.track + 1 != writer->written_track;
    uint64_t pause = writer->held.begin - (begins_track ? 0 : writer->written_end);

    append_varint(writer->numbers, (uint64_t)writer->held.step << FLAG_BITS |
                                       (begins_track ? BEGINS_TRACK : 0) |
                                       (pause ? FOLLOWS_PAUSE : 0));
    if (begins_track)
        append_varint(writer->numbers, writer->held.track);
    if (pause)
        append_varint(writer->numbers, pause);
    append_varint(writer->numbers, writer->held.end - writer->held.begin);
    writer->written_track = writer->held.track + 1;
    writer->written_end = writer->held.end;
    writer->count++;
}

static void write_part(struct stretch_writer *writer, const struct stretch *stretch,
                       struct span part)
{
    bool adjoins = writer->held.step && writer->held.track == track_of(stretch) &&
                   part.begin_us - writer->held.end_us <= writer->jitter_us;

    if (!adjoins || writer->held.step != stretch->step) {
        write_held(writer);
        writer->held.begin = adjoins ? writer->held.end : part.begin_us / writer->tick_us;
        writer->held.track = track_of(stretch);
        writer->held.step = stretch->step;
    }
    writer->held.end = part.end_us / writer->tick_us;
    writer->held.end_us = part.end_us;
}

/* Where stretches overlap, the one that began last is seen, so that a long wait or a sum from the
 * accounting shows only between the samples. */
static void write_stretches(struct stretch_writer *writer, const stretch_list *list)
{
    AUTO_VECTOR stretch_list begun = {0};

    for (size_t i = 0; i < list->count; i++) {
        const struct stretch *stretch = &list->items[i];
        bool is_last = i + 1 == list->count || track_of(stretch + 1) != track_of(stretch);
        uint64_t next_us = is_last ? UINT64_MAX : begin_us_of(stretch + 1);
        uint64_t now_us = begin_us_of(stretch);

        vector_push(&begun, *stretch);
        while (begun.count && now_us < next_us) {
            const struct stretch *top = vector_last(&begun);
            struct span part = {.begin_us = now_us, .end_us = MIN(top->end_us, next_us)};
            if (part.end_us > now_us) {
                write_part(writer, top, part);
                now_us = part.end_us;
            }
            begun.count -= top->end_us <= now_us;
        }
    }
    write_held(writer);
}

static json_t *put_metric(const struct page_layout *layout, uint32_t metric, size_t offset,
                          byte_vector *numbers)
{
    AUTO_VECTOR stretch_list list = gather_stretches(layout, metric);
    uint64_t usual_us = usual_interval_us(&list);
    uint64_t period_us = MIN(usual_us, USUAL_PERIOD_US);
    uint64_t covered_us = 0;

    widen_instants(&list, usual_us);
    vector_each (stretch, &list)
        covered_us += stretch->end_us - begin_us_of(stretch);
    uint64_t coarse_us = list.count > MOST_STRETCHES ? covered_us / MOST_STRETCHES : 0;
    struct stretch_writer writer = {.numbers = numbers,
                                    .tick_us = MAX(period_us / TICKS_A_SAMPLE, coarse_us + 1),
                                    .jitter_us = period_us / 2};
    write_stretches(&writer, &list);
    return json_pack("{s:o, s:o, s:o}", "offset", json_count(offset), "count",
                     json_count(writer.count), "tick", json_count(writer.tick_us));
}

void page_put_stretches(const struct page_layout *layout, json_t *facts, byte_vector *numbers)
{
    const struct profile *profile = layout->selection->profile;
    json_t *series = json_array();
    size_t start = numbers->count;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        bool has_times =
            layout->bucket_count > 1 && profile->metrics.items[metric].combining != COMBINING_LEVEL;
        json_array_append_new(
            series,
            has_times ? put_metric(layout, metric, numbers->count - start, numbers) : json_null());
    }
    json_object_set_new(facts, "stretches", series);
}
