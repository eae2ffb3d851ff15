/* The page's metrics, what each of them means, and the columns that are derived from them. */
#include "formats/page.h"

#include <float.h>
#include <math.h>

static const struct {
    const char *name;
    const char *meaning;
} meanings[] = {
    {.name = CPU_TIME_METRIC, .meaning = "Time spent running on a CPU, added up over all threads."},
    {.name = WALL_TIME_METRIC,
     .meaning = "Time spent running or waiting, added up over all threads."},
    {.name = CAUSED_WAIT_METRIC,
     .meaning = "How long other threads waited for this code, added up over all of them. The "
                "cause is inferred."},
    {.name = ALLOCATED_METRIC, .meaning = "All the bytes that were asked for, freed or not."},
    {.name = ALLOCATIONS_METRIC, .meaning = "How many blocks were allocated, freed or not."},
    {.name = PEAK_METRIC,
     .meaning = "Bytes that were live when the heap was largest, by where they were allocated."},
    {.name = UNFREED_METRIC,
     .meaning = "Bytes that were not freed by the end, by where they were allocated. They may "
                "still have been in use."},
    {.name = READ_METRIC,
     .meaning = "Bytes that reads returned, whether or not they came from a disk."},
    {.name = WRITTEN_METRIC, .meaning = "Bytes written, whether or not they reached a disk."},
    {.name = RECEIVED_METRIC, .meaning = "Bytes received from sockets."},
    {.name = SENT_METRIC, .meaning = "Bytes sent to sockets."},
};

static const char *meaning_of(const struct profile *profile, const struct metric *metric)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (strcmp(profile_text(profile, metric->name), meanings[i].name) == 0)
            return meanings[i].meaning;
    }
    if (metric->combining == COMBINING_LEVEL)
        return "An amount that was held at one moment.";
    return metric->unit_kind == UNIT_COUNT ? "How often this occurred, as estimated from samples."
                                           : "";
}

static json_t *metric_json(const struct profile *profile, uint32_t index)
{
    static const char *const unit_kinds[] = {[UNIT_OTHER] = "other",
                                             [UNIT_TIME] = "time",
                                             [UNIT_BYTES] = "bytes",
                                             [UNIT_COUNT] = "count"};
    const struct metric *metric = &profile->metrics.items[index];

    return json_pack(
        "{s:o, s:o, s:s, s:s, s:b}", "name", json_text(profile_text(profile, metric->name)), "unit",
        json_text(profile_text(profile, metric->unit)), "unitKind", unit_kinds[metric->unit_kind],
        "meaning", meaning_of(profile, metric), "isTimeless", metric_is_timeless(profile, index));
}

/* Gives the other side's metric of this name and unit the same number, if there is one. */
static bool pair_metric(struct page *page, const struct metric *metric)
{
    const struct profile *before = page->sides[BEFORE].selection->profile;
    const struct profile *after = page->sides[AFTER].selection->profile;
    struct error unneeded;
    uint32_t other;

    if (!find_metric(after, profile_text(before, metric->name), &other, &unneeded) ||
        page->sides[AFTER].metric_ids[other] != NO_PAGE_METRIC ||
        strcmp(profile_text(before, metric->unit),
               profile_text(after, after->metrics.items[other].unit)) != 0)
        return false;
    page->sides[AFTER].metric_ids[other] = page->metric_count;
    return true;
}

static json_t *derived_json(const derived_list *list, const uint32_t *metric_ids)
{
    json_t *columns = json_array();

    vector_each (derived, list) {
        json_t *steps = json_array();
        vector_each (step, &derived->steps)
            json_array_append_new(steps, json_pack("[s#, f]", &step->operation, 1,
                                                   step->operation == 'm'
                                                       ? metric_ids[step->metric]
                                                       : fmin(step->constant, DBL_MAX)));
        json_array_append_new(
            columns, json_pack("{s:o, s:o}", "name", json_text(derived->name), "steps", steps));
    }
    return columns;
}

void page_put_metrics(struct page *page)
{
    struct page_side *first = &page->sides[BEFORE];
    const struct profile *profile = first->selection->profile;
    json_t *metrics = json_array();

    for (struct page_side *side = first; side < first + page->side_count; side++) {
        size_t count = side->selection->profile->metrics.count;
        side->metric_ids = allocate(count, sizeof *side->metric_ids);
        for (size_t index = 0; index < count; index++)
            side->metric_ids[index] = NO_PAGE_METRIC;
    }
    for (uint32_t index = 0; index < profile->metrics.count; index++) {
        if (page_compares(page) && !pair_metric(page, &profile->metrics.items[index]))
            continue;
        first->metric_ids[index] = page->metric_count++;
        json_array_append_new(metrics, metric_json(profile, index));
    }
    json_object_set_new(page->facts, "metrics", metrics);
    json_object_set_new(page->facts, "metric",
                        json_count(first->metric_ids[first->selection->metric]));
    json_object_set_new(page->facts, "derived",
                        derived_json(&page->request->sides[BEFORE].derived, first->metric_ids));
}
