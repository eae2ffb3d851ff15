/* profile.db and cct.db: every thread's cost in each context, metric and scope. Both files hold the
 * same values, in different orders. */
#include "base/order.h"
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/output.h"

#include <xxhash.h>

/* One thread's cost in one context and metric, in each scope. */
struct cell {
    uint64_t key; /* the context, and then the metric's place */
    uint64_t costs[SCOPE_COUNT];
    uint32_t profile;
};

typedef VECTOR(struct cell) cell_list;

static uint32_t context_of(const struct cell *cell)
{
    return cell->key >> 32;
}

static uint32_t place_of(const struct cell *cell)
{
    return (uint32_t)cell->key;
}

struct writer {
    const struct draft *draft;
    cell_list cells;
    VECTOR(struct db_metric_value) metric_values;
    VECTOR(struct db_context_row) context_rows;
    VECTOR(struct db_profile_value) profile_values;
    VECTOR(struct db_metric_row) metric_rows;
};

static void add_to_parent(struct cell *parent, const struct cell *child,
                          const struct context *context, bool is_in_loop)
{
    parent->costs[SCOPE_EXECUTION] += child->costs[SCOPE_EXECUTION];
    if (!context->parent || context->relation != RELATION_NESTED)
        return;
    parent->costs[SCOPE_FUNCTION] += child->costs[SCOPE_FUNCTION];
    if (!is_in_loop || context->type != CONTEXT_LOOP)
        parent->costs[SCOPE_LEX_AWARE] += child->costs[SCOPE_FUNCTION];
}

/* Gives a context a cell, and those of its ancestors that have none yet. `cell_of` holds indexes
 * plus one, and those up to `first` are left from other threads and metrics. */
static struct cell *reach(struct writer *writer, size_t *cell_of, size_t first, uint32_t context,
                          struct cell blank)
{
    const struct context *contexts = writer->draft->contexts.items;

    for (uint32_t id = context; cell_of[id] <= first; id = contexts[id].parent) {
        blank.key = pair_key(id, place_of(&blank));
        cell_of[id] = vector_push(&writer->cells, blank) + 1;
    }
    return &writer->cells.items[cell_of[context] - 1];
}

/* Adds the cells of one thread and metric, in order. */
static void add_cells(struct writer *writer, size_t *cell_of, uint32_t profile, uint32_t place)
{
    const struct draft *draft = writer->draft;
    const struct context *contexts = draft->contexts.items;
    uint32_t metric = metric_place(draft, place);
    size_t first = writer->cells.count;

    vector_each (placed, &draft->threads.items[profile - 1].samples) {
        const struct sample *sample = sample_of(draft, placed);
        if (sample->metric != metric)
            continue;
        struct cell *cell = reach(writer, cell_of, first, placed->context,
                                  (struct cell){.key = place, .profile = profile});
        uint64_t weight = selection_weight(draft->selection, sample);
        for (int scope = 0; scope < SCOPE_COUNT; scope++)
            cell->costs[scope] += weight;
    }
    if (writer->cells.count == first)
        return;

    struct cell *cells = writer->cells.items;
    sort_by_key(cells + first, writer->cells.count - first, sizeof *cells);
    for (size_t i = first; i < writer->cells.count; i++)
        cell_of[context_of(&cells[i])] = i + 1;
    for (size_t i = writer->cells.count - 1; i > first; i--) {
        const struct context *context = &contexts[context_of(&cells[i])];
        add_to_parent(&cells[cell_of[context->parent] - 1], &cells[i], context,
                      contexts[context->parent].type == CONTEXT_LOOP);
    }
}

static double value_of(const struct draft *draft, const struct cell *cell, int scope)
{
    bool is_time = metric_is_time(draft->selection->profile, metric_place(draft, place_of(cell)));

    return (double)cell->costs[scope] / (is_time ? US_A_SECOND : 1);
}

static void fill_block(struct db_block *block, size_t value_count, uint64_t values_at,
                       size_t row_count, uint64_t rows_at)
{
    block->value_count = value_count;
    block->values_at = values_at;
    block->row_count = row_count;
    block->rows_at = rows_at;
}

/* Writes the cells from `first` on, which are in order. Neighbours with one key are added up. */
static void write_profile_block(struct writer *writer, byte_vector *file, uint64_t block_at,
                                size_t first)
{
    const cell_list *cells = &writer->cells;

    writer->metric_values.count = writer->context_rows.count = 0;
    for (size_t i = first; i < cells->count;) {
        struct cell sum = cells->items[i++];
        for (; i < cells->count && cells->items[i].key == sum.key; i++) {
            for (int scope = 0; scope < SCOPE_COUNT; scope++)
                sum.costs[scope] += cells->items[i].costs[scope];
        }
        if (!writer->context_rows.count ||
            vector_last(&writer->context_rows)->context != context_of(&sum))
            vector_push(&writer->context_rows,
                        {.context = context_of(&sum), .first_value = writer->metric_values.count});
        for (int scope = 0; scope < SCOPE_COUNT; scope++) {
            if (sum.costs[scope])
                vector_push(&writer->metric_values,
                            {.id = place_of(&sum) * SCOPE_COUNT + scope,
                             .value = value_of(writer->draft, &sum, scope)});
        }
    }
    uint64_t values_at = output_vector(file, &writer->metric_values);
    uint64_t rows_at = output_vector(file, &writer->context_rows);
    fill_block(output_at(file, struct db_block, block_at, 0), writer->metric_values.count,
               values_at, writer->context_rows.count, rows_at);
}

static void add_id(byte_vector *file, uint64_t tuple_at, enum id_kind kind, uint32_t logical,
                   uint64_t physical)
{
    uint64_t at = output_reserve(file, 1, sizeof(struct db_id));
    struct db_id *id = output_at(file, struct db_id, at, 0);

    id->kind = kind;
    id->flags = kind == ID_NODE ? DB_ID_IS_PHYSICAL : 0;
    id->logical = logical;
    id->physical = physical;
    output_at(file, struct db_id_tuple, tuple_at, 0)->count++;
}

/* A node is known by a 32-bit host ID, for which a hash of its name stands in. */
static uint64_t write_id_tuple(byte_vector *file, const struct draft *draft,
                               const struct draft_thread *thread, struct map *nodes)
{
    const struct profile *profile = draft->selection->profile;
    const struct run *run = &profile->runs.items[thread->run];
    const char *host = profile_text(profile, run->host);
    uint64_t at = output_reserve(file, 1, sizeof(struct db_id_tuple));

    add_id(file, at, ID_NODE, map_get_or_put(nodes, run->host, nodes->count + 1) - 1,
           XXH32(host, strlen(host), 0));
    if (run->flags & RUN_HAS_RANK)
        add_id(file, at, ID_RANK, run->rank, run->rank);
    add_id(file, at, ID_THREAD, thread->number, thread->number);
    return at;
}

/* Leaves all the cells in order. */
static void write_by_thread(struct writer *writer, byte_vector *file)
{
    const struct draft *draft = writer->draft;
    AUTO_FREE size_t *cell_of = allocate(draft->contexts.count, sizeof *cell_of);
    CLEANUP(map_deinit) struct map nodes = {0};
    uint64_t list_at = output_list(file, PROFILE_INFOS, sizeof(struct db_list),
                                   draft->threads.count + 1, sizeof(struct db_profile));
    uint64_t tuples_at = file->count;

    for (uint32_t i = 1; i <= draft->threads.count; i++) {
        uint64_t at = write_id_tuple(file, draft, &draft->threads.items[i - 1], &nodes);
        output_at(file, struct db_profile, list_at, i)->id_tuple_at = at;
    }
    output_section(file, PROFILE_ID_TUPLES, tuples_at);
    for (uint32_t i = 1; i <= draft->threads.count; i++) {
        size_t first = writer->cells.count;
        for (uint32_t place = 0; place < draft->selection->profile->metrics.count; place++)
            add_cells(writer, cell_of, i, place);
        sort_by_key(writer->cells.items + first, writer->cells.count - first, sizeof(struct cell));
        write_profile_block(writer, file, list_at + i * sizeof(struct db_profile), first);
    }
    vector_sort_by_key(&writer->cells);
    write_profile_block(writer, file, list_at, 0);
    output_at(file, struct db_profile, list_at, 0)->flags = DB_PROFILE_IS_SUMMARY;
}

/* Adds a row for each scope of the cells from `first` that have its key, and gives their end. */
static size_t add_metric_rows(struct writer *writer, size_t first)
{
    const struct cell *cells = writer->cells.items;
    size_t end = first;

    while (end < writer->cells.count && cells[end].key == cells[first].key)
        end++;
    for (int scope = 0; scope < SCOPE_COUNT; scope++) {
        size_t first_value = writer->profile_values.count;
        for (const struct cell *cell = cells + first; cell < cells + end; cell++) {
            if (cell->costs[scope])
                vector_push(
                    &writer->profile_values,
                    {.profile = cell->profile, .value = value_of(writer->draft, cell, scope)});
        }
        if (writer->profile_values.count > first_value)
            vector_push(&writer->metric_rows, {.id = place_of(&cells[first]) * SCOPE_COUNT + scope,
                                               .first_value = first_value});
    }
    return end;
}

static void write_by_context(struct writer *writer, byte_vector *file)
{
    size_t count = writer->draft->contexts.count;
    uint64_t list_at =
        output_list(file, ONLY_SECTION, sizeof(struct db_list), count, sizeof(struct db_block));
    size_t next = 0;

    for (uint32_t id = 0; id < count; id++) {
        writer->profile_values.count = writer->metric_rows.count = 0;
        while (next < writer->cells.count && context_of(&writer->cells.items[next]) == id)
            next = add_metric_rows(writer, next);
        uint64_t values_at = output_vector(file, &writer->profile_values);
        uint64_t rows_at = output_vector(file, &writer->metric_rows);
        fill_block(output_at(file, struct db_block, list_at, id), writer->profile_values.count,
                   values_at, writer->metric_rows.count, rows_at);
    }
}

void write_value_dbs(byte_vector *by_thread, byte_vector *by_context, const struct draft *draft)
{
    struct writer writer = {.draft = draft};

    output_begin(by_thread, PROFILE_DB);
    write_by_thread(&writer, by_thread);
    output_end(by_thread, PROFILE_DB);
    output_begin(by_context, CCT_DB);
    write_by_context(&writer, by_context);
    output_end(by_context, CCT_DB);
    vector_deinit(&writer.cells);
    vector_deinit(&writer.metric_values);
    vector_deinit(&writer.context_rows);
    vector_deinit(&writer.profile_values);
    vector_deinit(&writer.metric_rows);
}
