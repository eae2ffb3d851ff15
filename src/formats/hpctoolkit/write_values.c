/* profile.db and cct.db: every thread's cost in each context, metric and scope. Both files hold the
 * same values, in different orders. */
#include "base/order.h"
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/output.h"

#include <xxhash.h>

static double value_of(const struct draft *draft, const struct cell *cell, int scope)
{
    bool is_time = metric_is_time(draft->selection->profile, metric_place(draft, cell_place(cell)));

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

static void write_profile_block(byte_vector *file, const struct draft *draft, uint64_t block_at,
                                const cell_list *cells)
{
    AUTO_VECTOR VECTOR(struct db_metric_value) values = {0};
    AUTO_VECTOR VECTOR(struct db_context_row) rows = {0};

    vector_each (cell, cells) {
        if (!rows.count || vector_last(&rows)->context != cell_context(cell))
            vector_push(&rows, {.context = cell_context(cell), .first_value = values.count});
        for (int scope = 0; scope < SCOPE_COUNT; scope++) {
            if (cell->costs[scope])
                vector_push(&values, {.id = cell_place(cell) * SCOPE_COUNT + scope,
                                      .value = value_of(draft, cell, scope)});
        }
    }
    uint64_t values_at = output_vector(file, &values);
    uint64_t rows_at = output_vector(file, &rows);
    fill_block(output_at(file, struct db_block, block_at, 0), values.count, values_at, rows.count,
               rows_at);
}

static cell_list sum_over_threads(const struct draft *draft)
{
    size_t metric_count = draft->selection->profile->metrics.count;
    AUTO_FREE uint32_t *sum_of = allocate(draft->contexts.count * metric_count, sizeof *sum_of);
    cell_list sums = {0};

    vector_each (thread, &draft->threads) {
        vector_each (cell, &thread->cells)
            sum_of[cell_context(cell) * metric_count + cell_place(cell)] = true;
    }
    for (size_t i = 0; i < draft->contexts.count * metric_count; i++) {
        if (sum_of[i])
            sum_of[i] = vector_push(&sums, {.key = pair_key(i / metric_count, i % metric_count)});
    }
    vector_each (thread, &draft->threads) {
        vector_each (cell, &thread->cells) {
            struct cell *sum =
                &sums.items[sum_of[cell_context(cell) * metric_count + cell_place(cell)]];
            for (int scope = 0; scope < SCOPE_COUNT; scope++)
                sum->costs[scope] += cell->costs[scope];
        }
    }
    return sums;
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

void write_profile_db(byte_vector *file, const struct draft *draft)
{
    CLEANUP(map_deinit) struct map nodes = {0};
    AUTO_VECTOR cell_list sums = sum_over_threads(draft);

    output_begin(file, PROFILE_DB);
    uint64_t list_at = output_list(file, PROFILE_INFOS, sizeof(struct db_list),
                                   draft->threads.count + 1, sizeof(struct db_profile));
    uint64_t tuples_at = file->count;
    output_at(file, struct db_profile, list_at, 0)->flags = DB_PROFILE_IS_SUMMARY;
    for (uint32_t i = 1; i <= draft->threads.count; i++) {
        uint64_t at = write_id_tuple(file, draft, &draft->threads.items[i - 1], &nodes);
        output_at(file, struct db_profile, list_at, i)->id_tuple_at = at;
    }
    output_section(file, PROFILE_ID_TUPLES, tuples_at);
    for (uint32_t i = 0; i <= draft->threads.count; i++)
        write_profile_block(file, draft, list_at + i * sizeof(struct db_profile),
                            i ? &draft->threads.items[i - 1].cells : &sums);
    output_end(file, PROFILE_DB);
}

struct cell_address {
    uint64_t key;
    uint32_t thread;
    uint32_t index;
};

struct context_block {
    VECTOR(struct db_profile_value) values;
    VECTOR(struct db_metric_row) rows;
};

/* Adds a row for each scope of cells that have one key. */
static void add_metric_rows(struct context_block *block, const struct draft *draft,
                            const struct cell_address *cells, size_t count)
{
    for (int scope = 0; scope < SCOPE_COUNT; scope++) {
        size_t first_value = block->values.count;
        for (const struct cell_address *at = cells; at < cells + count; at++) {
            const struct cell *cell = &draft->threads.items[at->thread].cells.items[at->index];
            if (cell->costs[scope])
                vector_push(&block->values,
                            {.profile = at->thread + 1, .value = value_of(draft, cell, scope)});
        }
        if (block->values.count > first_value)
            vector_push(&block->rows, {.id = (uint32_t)cells->key * SCOPE_COUNT + scope,
                                       .first_value = first_value});
    }
}

void write_cct_db(byte_vector *file, const struct draft *draft)
{
    AUTO_VECTOR VECTOR(struct cell_address) cells = {0};
    struct context_block block = {0};

    for (uint32_t thread = 0; thread < draft->threads.count; thread++) {
        const cell_list *own = &draft->threads.items[thread].cells;
        for (uint32_t i = 0; i < own->count; i++)
            vector_push(&cells, {.key = own->items[i].key, .thread = thread, .index = i});
    }
    vector_sort_by_key(&cells);
    output_begin(file, CCT_DB);
    uint64_t list_at = output_list(file, ONLY_SECTION, sizeof(struct db_list),
                                   draft->contexts.count, sizeof(struct db_block));
    for (size_t id = 0, end = 0; id < draft->contexts.count; id++) {
        block.values.count = block.rows.count = 0;
        for (size_t first = end; first < cells.count && cells.items[first].key >> 32 == id;
             first = end) {
            while (end < cells.count && cells.items[end].key == cells.items[first].key)
                end++;
            add_metric_rows(&block, draft, cells.items + first, end - first);
        }
        uint64_t values_at = output_vector(file, &block.values);
        uint64_t rows_at = output_vector(file, &block.rows);
        fill_block(output_at(file, struct db_block, list_at, id), block.values.count, values_at,
                   block.rows.count, rows_at);
    }
    output_end(file, CCT_DB);
    vector_deinit(&block.values);
    vector_deinit(&block.rows);
}
