/* The numbers of the page. A place is a frame at a location; a step is a place below another step;
 * a cell is the cost of one step in one metric, track and bucket of time. */
#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"
#include "base/varint.h"
#include "formats/page.h"

#include <sys/param.h>

#define BUCKET_BITS 9
#define TRACK_BITS 17
#define METRIC_BITS 10
#define STEP_SHIFT (BUCKET_BITS + TRACK_BITS + METRIC_BITS)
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

static void put_steps(const struct tree *tree, uint32_t *new_ids, byte_vector *numbers)
{
    const struct selection *selection = tree->selection;
    AUTO_VECTOR keyed_list order = order_steps(tree);
    AUTO_VECTOR byte_vector places = {0};
    AUTO_VECTOR byte_vector steps = {0};
    CLEANUP(map_deinit) struct map place_ids = {0};

    for (uint32_t id = 1; id <= order.count; id++) {
        uint32_t old = (uint32_t)order.items[id - 1].value;
        const struct step *step = &selection->steps.items[old];
        size_t known = place_ids.count;
        uint32_t place =
            map_get_or_put(&place_ids, pair_key(step->frame, step->location), known + 1);
        if (place > known) {
            const struct frame *frame = step_frame(selection, old);
            uint64_t fields[] = {tree->nodes.items[tree->node_of_step[old]].scope, frame->file,
                                 frame->line, step->location, step->is_inlined};
            for (size_t i = 0; i < COUNT_OF(fields); i++)
                append_varint(&places, fields[i]);
        }
        bool begins_node = id == 1 || order.items[id - 1].key != order.items[id - 2].key;
        new_ids[old] = id;
        append_varint(&steps, (uint64_t)(id - new_ids[step->parent]) << 1 | begins_node);
        append_varint(&steps, place);
    }
    append_varint(numbers, place_ids.count);
    vector_append(numbers, places.items, places.count);
    append_varint(numbers, order.count);
    append_varint(numbers, tree->nodes.count);
    vector_append(numbers, steps.items, steps.count);
}

static json_t *track_label(const struct page_request *request, uint32_t thread)
{
    const struct profile *profile = request->selection->profile;
    const struct thread *row = &profile->threads.items[thread];
    AUTO_FREE char *name =
        task_name(&(struct tree){.selection = request->selection, .grouping = request->tracks},
                  &(struct scope){.task = thread + 1});
    uint32_t id = request->tracks & BY_THREAD    ? row->tid
                  : request->tracks & BY_PROCESS ? profile->processes.items[row->process].pid
                                                 : 0;
    AUTO_FREE char *label = id ? format_text("%u %.80s", id, name) : copy_text(name);

    return json_text(label);
}

/* For each thread, the row that stands for its track. A renamed thread has one, by its last name.
 */
static uint32_t *group_into_tracks(const struct profile *profile, unsigned grouping)
{
    uint32_t *groups = group_threads(profile, grouping);

    for (uint32_t id = 0; id < profile->threads.count; id++)
        groups[id] = grouping & BY_THREAD ? id : groups[id] - 1;
    for (uint32_t id = profile->threads.count - 1; id && (grouping & BY_THREAD); id--) {
        if (thread_was_renamed(profile, id))
            groups[profile->threads.items[id].continues] = groups[id];
    }
    return groups;
}

/* Gives each thread's track. Groups with no cost get none. */
static uint32_t *make_tracks(const struct page_request *request, json_t *labels)
{
    const struct profile *profile = request->selection->profile;
    AUTO_FREE uint32_t *groups = group_into_tracks(profile, request->tracks);
    AUTO_FREE bool *needs_track = allocate(profile->threads.count, sizeof *needs_track);
    uint32_t *tracks = allocate(profile->threads.count, sizeof *tracks);
    const size_t last = ((size_t)1 << TRACK_BITS) - 1;

    vector_each (sample, &profile->samples)
        needs_track[groups[sample->thread]] |=
            selection_step(request->selection, sample) != DROPPED_STACK;
    for (uint32_t thread = 0; thread < profile->threads.count; thread++) {
        uint32_t group = groups[thread];
        size_t count = json_array_size(labels);
        if (needs_track[group]) {
            needs_track[group] = false;
            tracks[group] = MIN(count, last);
            if (count <= last)
                json_array_append_new(labels, count < last ? track_label(request, group)
                                                           : json_string("all the others"));
        }
        tracks[thread] = tracks[group];
    }
    return tracks;
}

/* A comparison's two tracks are its sides. */
static uint32_t *make_sides(const struct page_request *request, json_t *labels)
{
    const struct profile *profile = request->selection->profile;
    uint32_t *tracks = allocate(profile->threads.count, sizeof *tracks);

    json_array_append_new(labels, json_string("before"));
    json_array_append_new(labels, json_string("after"));
    for (uint32_t thread = 0; thread < profile->threads.count; thread++)
        tracks[thread] =
            run_of_thread(profile, thread) >= profile->runs.items + request->runs_before;
    return tracks;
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

/* A comparison has no timeline, so all of its time is one bucket. */
static keyed_list make_cells(const struct page_request *request, const uint32_t *step_ids,
                             uint64_t bucket_us, json_t *labels)
{
    const struct selection *selection = request->selection;
    AUTO_FREE uint32_t *tracks = (request->runs_before ? make_sides : make_tracks)(request, labels);
    keyed_list cells = {0};
    uint32_t thread = 0;

    vector_each (sample, &selection->profile->samples) {
        uint32_t step = selection_step(selection, sample);
        thread = request->runs_before ? thread_for_run(sample, thread) : sample->thread;
        if (step == DROPPED_STACK)
            continue;
        uint64_t key = (uint64_t)step_ids[step] << STEP_SHIFT |
                       (uint64_t)sample->metric << (BUCKET_BITS + TRACK_BITS) |
                       (uint64_t)tracks[thread] << BUCKET_BITS;
        if (request->runs_before)
            vector_push(&cells, {.key = key, .value = selection_weight(selection, sample)});
        else
            spread_sample(&cells, key, selection, sample, bucket_us);
    }
    vector_sort_by_key(&cells);
    join_cells(&cells, 0);
    return cells;
}

static void put_heap(const struct page_request *request, const uint32_t *step_ids,
                     uint64_t bucket_us, uint64_t end_us, json_t *facts, byte_vector *numbers)
{
    json_t *unneeded = json_array();
    AUTO_FREE uint32_t *tracks = make_tracks(request, unneeded);

    json_decref(unneeded);
    page_put_heap(&(struct page_heap){.selection = request->selection,
                                      .step_ids = step_ids,
                                      .tracks = tracks,
                                      .bucket_us = bucket_us,
                                      .bucket_count = end_us / bucket_us + 1},
                  facts, numbers);
}

static void put_cells(const struct page_request *request, const uint32_t *step_ids, json_t *facts,
                      byte_vector *numbers)
{
    const struct selection *selection = request->selection;
    json_t *labels = json_array();
    uint64_t end_us = 0;
    uint64_t last_step = 0;

    vector_each (sample, &selection->profile->samples)
        end_us = MAX(end_us, request->runs_before ? 0 : selection_time(selection, sample));
    uint64_t bucket_us = MAX((end_us >> BUCKET_BITS) + 1, SHORTEST_BUCKET_US);
    AUTO_VECTOR keyed_list cells = make_cells(request, step_ids, bucket_us, labels);
    for (; cells.count > MOST_CELLS && end_us / bucket_us >= FEWEST_BUCKETS; bucket_us *= 2)
        join_cells(&cells, 1);
    json_object_set_new(facts, "tracks", labels);
    json_object_set_new(facts, "bucketSpan", json_count(bucket_us));
    json_object_set_new(facts, "buckets", json_count(end_us / bucket_us + 1));
    json_object_set_new(facts, "gauges", page_gauges(selection, bucket_us, end_us / bucket_us + 1));

    append_varint(numbers, cells.count);
    vector_each (cell, &cells) {
        append_varint(numbers, (cell->key >> STEP_SHIFT) - last_step);
        append_varint(numbers, LOW_BITS(cell->key >> (BUCKET_BITS + TRACK_BITS), METRIC_BITS));
        append_varint(numbers, LOW_BITS(cell->key >> BUCKET_BITS, TRACK_BITS));
        append_varint(numbers, LOW_BITS(cell->key, BUCKET_BITS));
        append_varint(numbers, cell->value);
        last_step = cell->key >> STEP_SHIFT;
    }
    if (selection->heap_peaks_us && !request->runs_before)
        put_heap(request, step_ids, bucket_us, end_us, facts, numbers);
}

/* A side's cost is the mean of its runs, and the ranks of a job are one run. */
static json_t *runs_of_sides(const struct page_request *request)
{
    const struct profile *profile = request->selection->profile;
    size_t before = request->runs_before;

    if (!before)
        return json_null();
    return json_pack("[o, o]", json_count(profile->runs.items[0].flags & RUN_HAS_RANK ? 1 : before),
                     json_count(profile->runs.items[before].flags & RUN_HAS_RANK
                                    ? 1
                                    : profile->runs.count - before));
}

void page_put_costs(const struct page_request *request, const struct tree *tree, json_t *facts,
                    byte_vector *numbers)
{
    AUTO_FREE uint32_t *step_ids = allocate(tree->selection->steps.count, sizeof *step_ids);

    json_object_set_new(facts, "sideRuns", runs_of_sides(request));
    put_steps(tree, step_ids, numbers);
    put_cells(request, step_ids, facts, numbers);
}
