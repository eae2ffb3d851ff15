/* The numbers of the page. A place is a frame at a location; a step is a place below another step;
 * a cell is the cost of one step in one metric, track and bucket of time. */
#include "analysis/heap.h"
#include "base/order.h"
#include "base/varint.h"
#include "formats/page.h"

#include <sys/param.h>

#define BUCKET_BITS 9
#define METRIC_BITS 11 /* for each metric, and for the variances of the heap's */
#define METRIC_SHIFT (BUCKET_BITS + PAGE_TRACK_BITS)
#define STEP_SHIFT (METRIC_SHIFT + METRIC_BITS)
#define LOW_BITS(value, count) ((value) & (((uint64_t)1 << (count)) - 1))
#define MOST_CELLS 1500000
#define FEWEST_BUCKETS 32
#define SHORTEST_BUCKET_US 4000 /* several samples at the usual rate */

struct keyed {
    uint64_t key;
    uint64_t value;
};

typedef VECTOR(struct keyed) keyed_list;

/* The sampled steps, in the order in which a walk of the tree meets their nodes. */
static keyed_list order_steps(const struct tree *tree)
{
    AUTO_FREE uint32_t *rank_of_node = allocate(tree->nodes.count, sizeof *rank_of_node);
    keyed_list order = {0};
    size_t depth = 0;

    for (uint32_t node = 0, rank = 1; (node = tree_next(tree, node, true, &depth)); rank++)
        rank_of_node[node] = rank;
    for (uint32_t step = 1; step < tree->selection->steps.count; step++) {
        if (tree->node_of_step[step])
            vector_push(&order, {.key = rank_of_node[tree->node_of_step[step]], .value = step});
    }
    vector_sort_by_key(&order);
    return order;
}

/* The places and steps of all sides, each side's after those of the one before. */
struct stack_list {
    byte_vector places;
    byte_vector steps;
    uint32_t place_count;
    uint32_t step_count;
    uint32_t node_count;
};

static void add_place(struct page *page, struct page_side *side, uint32_t step, byte_vector *places)
{
    const struct selection *selection = side->selection;
    const struct frame *frame = step_frame(selection, step);
    uint32_t file = frame->file ? frame->file : step_function(selection, step)->file;
    uint32_t instruction = side->listings.number_of_location[selection->steps.items[step].location];
    uint64_t fields[] = {
        side->function_ids[side->tree.nodes.items[side->tree.node_of_step[step]].scope],
        page_source_id(page, side, file), frame->line,
        instruction ? side->instructions_before + instruction : 0,
        selection->steps.items[step].is_inlined};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        append_varint(places, fields[i]);
}

static void add_steps(struct page *page, struct page_side *side, struct stack_list *list)
{
    AUTO_VECTOR keyed_list order = order_steps(&side->tree);
    CLEANUP(map_deinit) struct map place_ids = {0};

    side->step_ids = allocate(side->selection->steps.count, sizeof *side->step_ids);
    vector_each (ordered, &order) {
        uint32_t old = (uint32_t)ordered->value;
        const struct step *step = &side->selection->steps.items[old];
        uint32_t place = map_get_or_put(&place_ids, pair_key(step->frame, step->location),
                                        list->place_count + 1);
        if (place > list->place_count) {
            list->place_count++;
            add_place(page, side, old, &list->places);
        }
        bool begins_node = ordered == order.items || ordered->key != ordered[-1].key;
        uint32_t id = side->step_ids[old] = ++list->step_count;
        list->node_count += begins_node;
        append_varint(&list->steps,
                      (uint64_t)(id - side->step_ids[step->parent]) << 1 | begins_node);
        append_varint(&list->steps, place);
    }
}

static void put_steps(struct page *page)
{
    struct stack_list list = {.node_count = 1};

    for (size_t which = 0; which < page->side_count; which++)
        add_steps(page, &page->sides[which], &list);
    append_varint(&page->numbers, list.place_count);
    vector_append(&page->numbers, list.places.items, list.places.count);
    append_varint(&page->numbers, list.step_count);
    append_varint(&page->numbers, list.node_count);
    vector_append(&page->numbers, list.steps.items, list.steps.count);
    vector_deinit(&list.places);
    vector_deinit(&list.steps);
}

/* Adds up sorted cells, after dropping low bits of their buckets. */
static void join_cells(keyed_list *cells, unsigned dropped_bits)
{
    size_t kept = 0;

    vector_each (cell, cells) {
        uint64_t bucket = LOW_BITS(cell->key, BUCKET_BITS);
        uint64_t key = cell->key - bucket + (bucket >> dropped_bits);
        if (kept && cells->items[kept - 1].key == key)
            cells->items[kept - 1].value += cell->value;
        else
            cells->items[kept++] = (struct keyed){.key = key, .value = cell->value};
    }
    cells->count = kept;
}

/* Adds a cell for each bucket that a sample covers. */
static void spread_sample(keyed_list *cells, uint64_t key, const struct selection *selection,
                          const struct sample *sample, uint64_t bucket_us)
{
    struct span span = sample_span(selection, sample);
    uint64_t last = span.end_us / bucket_us;
    uint64_t left = selection_weight(selection, sample);

    for (uint64_t bucket = span.begin_us / bucket_us; bucket < last; bucket++) {
        struct span part = {.begin_us = bucket * bucket_us, .end_us = (bucket + 1) * bucket_us};
        uint64_t weight = sample_weight_in(selection, sample, part);
        if (weight)
            vector_push(cells, {.key = key | bucket, .value = weight});
        left -= weight;
    }
    if (left)
        vector_push(cells, {.key = key | last, .value = left});
}

static uint64_t cell_key(uint32_t step, uint32_t metric, uint32_t track)
{
    return (uint64_t)step << STEP_SHIFT | (uint64_t)metric << METRIC_SHIFT |
           (uint64_t)track << BUCKET_BITS;
}

/* A comparison has no timeline, so all of its time is one bucket. */
static void add_side(keyed_list *cells, const struct page *page, enum side which)
{
    const struct page_side *side = &page->sides[which];

    vector_each (sample, &side->selection->profile->samples) {
        uint32_t step = selection_step(side->selection, sample);
        uint32_t metric = side->metric_ids[sample->metric];
        if (step != DROPPED_STACK && metric != NO_PAGE_METRIC)
            vector_push(cells, {.key = cell_key(side->step_ids[step], metric, which),
                                .value = selection_weight(side->selection, sample)});
    }
}

static void add_sample(keyed_list *cells, const struct page_layout *layout,
                       const struct selection *selection, const struct sample *sample,
                       uint32_t metric)
{
    uint32_t step = selection_step(selection, sample);

    if (step != DROPPED_STACK)
        spread_sample(cells,
                      cell_key(layout->step_ids[step], metric, layout->tracks[sample->thread]),
                      selection, sample, layout->bucket_us);
}

/* The variance of a metric of the heap adds up as a metric does. Its cells have that metric's
 * number, plus the count of metrics. */
static void add_variances(keyed_list *cells, struct page *page, const struct page_layout *layout)
{
    struct selection selection = *layout->selection;

    for (selection.metric = 0; selection.metric < page->metric_count; selection.metric++) {
        CLEANUP(heap_margins_deinit) struct heap_margins margins;
        if (!heap_margins_init(&margins, &selection))
            continue;
        json_object_set_new(
            json_array_get(json_object_get(page->facts, "metrics"), selection.metric), "unseen",
            json_real(margins.unseen));
        vector_each (sample, &margins.profile.samples) {
            if (sample->metric == margins.variance_metric)
                add_sample(cells, layout, &margins.selection, sample,
                           page->metric_count + selection.metric);
        }
    }
}

/* Chooses the layout's buckets too: as many as the page can sum quickly. */
static void add_timeline(keyed_list *cells, struct page *page, struct page_layout *layout)
{
    const struct selection *selection = layout->selection;
    uint64_t end_us = 0;

    vector_each (sample, &selection->profile->samples)
        end_us = MAX(end_us, selection_time(selection, sample));
    layout->bucket_us = MAX((end_us >> BUCKET_BITS) + 1, SHORTEST_BUCKET_US);
    vector_each (sample, &selection->profile->samples)
        add_sample(cells, layout, selection, sample, sample->metric);
    add_variances(cells, page, layout);
    vector_sort_by_key(cells);
    join_cells(cells, 0);
    while (cells->count > MOST_CELLS && end_us / layout->bucket_us >= FEWEST_BUCKETS) {
        join_cells(cells, 1);
        layout->bucket_us *= 2;
    }
    layout->bucket_count = end_us / layout->bucket_us + 1;
}

static void put_cells(const keyed_list *cells, byte_vector *numbers)
{
    uint64_t last_step = 0;

    append_varint(numbers, cells->count);
    vector_each (cell, cells) {
        append_varint(numbers, (cell->key >> STEP_SHIFT) - last_step);
        append_varint(numbers, LOW_BITS(cell->key >> METRIC_SHIFT, METRIC_BITS));
        append_varint(numbers, LOW_BITS(cell->key >> BUCKET_BITS, PAGE_TRACK_BITS));
        append_varint(numbers, LOW_BITS(cell->key, BUCKET_BITS));
        append_varint(numbers, cell->value);
        last_step = cell->key >> STEP_SHIFT;
    }
}

void page_put_costs(struct page *page)
{
    AUTO_FREE uint32_t *tracks = page_put_tracks(page);
    AUTO_VECTOR keyed_list cells = {0};

    put_steps(page);
    struct page_layout layout = {.selection = page->sides[BEFORE].selection,
                                 .step_ids = page->sides[BEFORE].step_ids,
                                 .tracks = tracks,
                                 .track_count =
                                     json_array_size(json_object_get(page->facts, "tracks")),
                                 .bucket_us = SHORTEST_BUCKET_US,
                                 .bucket_count = 1};
    if (page_compares(page)) {
        add_side(&cells, page, BEFORE);
        add_side(&cells, page, AFTER);
        vector_sort_by_key(&cells);
        join_cells(&cells, 0);
    } else {
        add_timeline(&cells, page, &layout);
    }
    put_cells(&cells, &page->numbers);
    json_object_set_new(page->facts, "bucketSpan", json_count(layout.bucket_us));
    json_object_set_new(page->facts, "buckets", json_count(layout.bucket_count));
    json_object_set_new(page->facts, "gauges",
                        page_compares(page)
                            ? json_array()
                            : page_gauges(layout.selection, layout.bucket_us, layout.bucket_count));
    if (page_compares(page))
        return;
    if (layout.selection->heap_peaks_us)
        page_put_heap(&layout, page->facts, &page->numbers);
    page_put_stretches(&layout, page->facts, &page->numbers);
}
