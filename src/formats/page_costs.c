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
#define SHORTEST_BUCKET 4000 /* microseconds: several samples at the usual rate */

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
            vector_push(&order, {rank_of_node[tree->node_of_step[step]], step});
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

/* Gives each thread's track. Groups with no cost get none. */
static uint32_t *make_tracks(const struct page_request *request, json_t *facts)
{
    const struct profile *profile = request->selection->profile;
    AUTO_FREE uint32_t *groups = group_threads(profile, request->tracks);
    AUTO_FREE bool *has_cost = allocate(profile->threads.count, sizeof *has_cost);
    uint32_t *tracks = allocate(profile->threads.count, sizeof *tracks);
    json_t *labels = request->runs_before ? json_pack("[s, s]", "before", "after") : json_array();
    const size_t last = ((size_t)1 << TRACK_BITS) - 1;

    vector_each (sample, &profile->samples)
        has_cost[groups[sample->thread] - 1] |=
            selection_step(request->selection, sample) != DROPPED_STACK;
    for (uint32_t thread = 0; thread < profile->threads.count; thread++) {
        size_t count = json_array_size(labels);
        if (request->runs_before)
            tracks[thread] = (size_t)(run_of_thread(profile, thread) - profile->runs.items) >=
                             request->runs_before;
        else
            tracks[thread] = has_cost[thread] ? MIN(count, last) : tracks[groups[thread] - 1];
        if (!request->runs_before && has_cost[thread] && count <= last)
            json_array_append_new(labels, count < last ? track_label(request, thread)
                                                       : json_string("all the others"));
    }
    json_object_set_new(facts, "tracks", labels);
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
            cells->items[kept++] = (struct keyed){key, cell->value};
    }
    cells->count = kept;
}

static void put_cells(const struct page_request *request, const uint32_t *step_ids, json_t *facts,
                      byte_vector *numbers)
{
    const struct selection *selection = request->selection;
    AUTO_FREE uint32_t *tracks = make_tracks(request, facts);
    AUTO_VECTOR keyed_list cells = {0};
    uint64_t end = 0;
    uint64_t last_step = 0;

    vector_each (sample, &selection->profile->samples)
        end = MAX(end, request->runs_before ? 0 : selection_time(selection, sample));
    uint64_t span = MAX((end >> BUCKET_BITS) + 1, SHORTEST_BUCKET);
    vector_each (sample, &selection->profile->samples) {
        uint32_t step = selection_step(selection, sample);
        if (step == DROPPED_STACK)
            continue;
        uint64_t key = (uint64_t)step_ids[step] << STEP_SHIFT |
                       (uint64_t)sample->metric << (BUCKET_BITS + TRACK_BITS) |
                       (uint64_t)tracks[sample->thread] << BUCKET_BITS;
        uint64_t time = MIN(selection_time(selection, sample), end);
        uint64_t left = sample->weight;
        /* A long wait is entered when it ends, and belongs to all the buckets that it spans. */
        if (left > span && metric_is_time(selection->profile, sample->metric)) {
            for (; time >= span && left > time % span + 1; time -= time % span + 1) {
                vector_push(&cells, {key | time / span, time % span + 1});
                left -= time % span + 1;
            }
        }
        vector_push(&cells, {key | time / span, left});
    }
    vector_sort_by_key(&cells);
    join_cells(&cells, 0);
    for (; cells.count > MOST_CELLS && end / span >= 32; span *= 2)
        join_cells(&cells, 1);
    json_object_set_new(facts, "bucketSpan", json_count(span));
    json_object_set_new(facts, "buckets", json_count(end / span + 1));

    append_varint(numbers, cells.count);
    vector_each (cell, &cells) {
        append_varint(numbers, (cell->key >> STEP_SHIFT) - last_step);
        append_varint(numbers, LOW_BITS(cell->key >> (BUCKET_BITS + TRACK_BITS), METRIC_BITS));
        append_varint(numbers, LOW_BITS(cell->key >> BUCKET_BITS, TRACK_BITS));
        append_varint(numbers, LOW_BITS(cell->key, BUCKET_BITS));
        append_varint(numbers, cell->value);
        last_step = cell->key >> STEP_SHIFT;
    }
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
