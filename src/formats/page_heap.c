/* What the page needs to show the heap's levels for any range of buckets, as analysis/heap.h
 * defines them for a span of time. Each bucket has a moment at which the heap was largest, and each
 * block a run of buckets at whose moments it was live. */
#include "analysis/heap.h"
#include "base/order.h"
#include "base/varint.h"
#include "formats/page.h"

#include <sys/param.h>

/* Gives each bucket's score, by which the page picks the peak of a range. */
static json_t *find_moments(const struct page_layout *layout, cost_vector *moments_us)
{
    const struct selection *selection = layout->selection;
    AUTO_VECTOR plateau_list plateaus = find_plateaus(selection, selection->thread_is_kept);
    json_t *scores = json_array();
    size_t first = 0;

    for (size_t bucket = 0; bucket < layout->bucket_count; bucket++) {
        struct span span = {.begin_us = bucket * layout->bucket_us,
                            .end_us = (bucket + 1) * layout->bucket_us};
        double score;
        while (first < plateaus.count && plateaus.items[first].span.end_us <= span.begin_us)
            first++;
        size_t end = vector_count_up_to(&plateaus, span.end_us - 1);
        vector_push(moments_us,
                    choose_peak(plateaus.items + first, saturating_sub(end, first), span, &score));
        json_array_append_new(scores, json_count(score > 0 ? (uint64_t)score : 0));
    }
    return scores;
}

/* The first bucket whose moment is not before a time. */
static size_t bucket_from(const cost_vector *moments_us, uint64_t time_us)
{
    return time_us ? vector_count_up_to(moments_us, time_us - 1) : 0;
}

/* `changes` has, for each run and bucket, how much more was live than in the bucket before. */
static size_t put_blocks(const struct page_layout *layout, const cost_vector *moments_us,
                         uint64_t *changes, byte_vector *rows)
{
    const struct selection *selection = layout->selection;
    const struct profile *profile = selection->profile;
    size_t count = 0;

    vector_each (block, &profile->heap_blocks) {
        uint32_t step = selection->step_of_stack[block->stack];
        if (!block->sample_weight || !selection->thread_is_kept[block->thread] ||
            step == DROPPED_STACK)
            continue;
        struct span life = block_lifetime(selection, block);
        uint64_t bytes = block->size * block->sample_weight;
        uint64_t born = MIN(life.begin_us / layout->bucket_us, layout->bucket_count);
        uint64_t freed = block->flags & BLOCK_WAS_FREED
                             ? MIN(life.end_us / layout->bucket_us, layout->bucket_count)
                             : layout->bucket_count;
        uint64_t first = bucket_from(moments_us, life.begin_us);
        uint64_t end = bucket_from(moments_us, life.end_us);
        size_t run = run_of_thread(profile, block->thread) - profile->runs.items;
        changes[run * (layout->bucket_count + 1) + first] += bytes;
        changes[run * (layout->bucket_count + 1) + end] -= bytes;
        if ((born == freed && first == end) || !layout->step_ids[step])
            continue;
        uint64_t fields[] = {layout->step_ids[step],
                             layout->tracks[block->thread],
                             bytes,
                             bytes - block->size,
                             born,
                             freed,
                             first,
                             end};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            append_varint(rows, fields[i]);
        count++;
    }
    return count;
}

/* In the shape that page_gauges gives. */
static json_t *live_gauge(const struct page_layout *layout, const uint64_t *changes)
{
    const struct profile *profile = layout->selection->profile;
    AUTO_FREE uint64_t *levels = allocate(profile->runs.count, sizeof *levels);
    json_t *points = json_array();

    for (size_t bucket = 0; bucket < layout->bucket_count; bucket++) {
        uint64_t least = UINT64_MAX;
        uint64_t sum = 0;
        size_t count = 0;
        size_t most = 0;
        for (size_t run = 0; run < profile->runs.count; run++) {
            if (!(levels[run] += changes[run * (layout->bucket_count + 1) + bucket]))
                continue;
            least = MIN(least, levels[run]);
            most = levels[run] > levels[most] ? run : most;
            sum += levels[run];
            count++;
        }
        const struct run *largest = &profile->runs.items[most];
        json_array_append_new(
            points, count ? json_pack("[o, o, o, o, o]", json_count(least), json_count(sum / count),
                                      json_count(levels[most]), json_count(count),
                                      largest->flags & RUN_HAS_RANK ? json_count(largest->rank)
                                                                    : json_null())
                          : json_null());
    }
    return json_pack("{s:s, s:b, s:o}", "name", "live heap", "isRate", false, "points", points);
}

void page_put_heap(const struct page_layout *layout, json_t *facts, byte_vector *numbers)
{
    const struct profile *profile = layout->selection->profile;
    AUTO_FREE uint64_t *changes =
        allocate(profile->runs.count * (layout->bucket_count + 1), sizeof *changes);
    AUTO_VECTOR cost_vector moments_us = {0};
    AUTO_VECTOR byte_vector rows = {0};
    uint32_t peak;
    uint32_t unfreed;

    if (profile->heap_blocks.count < 2 || !find_heap_metric(profile, HEAP_PEAK_BYTES, &peak) ||
        !find_heap_metric(profile, HEAP_UNFREED_BYTES, &unfreed))
        return;
    json_object_set_new(facts, "heap",
                        json_pack("{s:o, s:o, s:o}", "peak", json_count(peak), "unfreed",
                                  json_count(unfreed), "scores",
                                  find_moments(layout, &moments_us)));
    append_varint(numbers, put_blocks(layout, &moments_us, changes, &rows));
    vector_append(numbers, rows.items, rows.count);
    json_array_insert_new(json_object_get(facts, "gauges"), 0, live_gauge(layout, changes));
}
