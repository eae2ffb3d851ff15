#include "profile/merge.h"

#include "profile/schema.h"

#include <sys/param.h>

#define DROPPED_ROW UINT32_MAX

struct merge {
    struct profile *whole;
    struct profile *part;
    uint32_t *new_ids[TABLE_COUNT];
};

static bool is_same_module(const struct module *a, const struct module *b)
{
    if (a->kind != b->kind || a->path != b->path || a->build_id != b->build_id)
        return false;
    return a->build_id || (a->size == b->size && a->modified_ns == b->modified_ns);
}

static uint32_t add_module(struct profile *whole, const struct module *added)
{
    for (uint32_t id = 1; id < whole->modules.count; id++) {
        const struct module *module = &whole->modules.items[id];
        if (!is_same_module(module, added))
            continue;
        if (added->names > module->names)
            profile_edit_module(whole, id)->names = added->names;
        return id;
    }
    return profile_add_module(whole, *added);
}

static uint32_t add_metric(struct profile *whole, const struct metric *added)
{
    size_t known_count = whole->metrics.count;
    uint32_t id = profile_metric(whole, profile_text(whole, added->name),
                                 profile_text(whole, added->unit), added->period);
    struct metric *metric = profile_edit_metric(whole, id);

    if (id == known_count)
        *metric = *added;
    if (added->combining == COMBINING_UNTIMED)
        metric->combining = COMBINING_UNTIMED;
    metric->unscheduled = MAX(metric->unscheduled, added->unscheduled);
    metric->is_scaled |= added->is_scaled;
    return id;
}

/* One address may have held different JIT code at different times. */
static uint32_t add_location(struct profile *whole, const struct location *added)
{
    if (whole->modules.items[added->module].kind == MODULE_JIT || added->kind == LOCATION_NAME)
        return vector_push(&whole->locations, *added);
    return profile_location(whole, *added);
}

/* A location keeps the first frame and loop that any profile gives it. */
static void describe_location(struct profile *whole, enum table table, uint32_t location,
                              uint32_t row)
{
    if (table == TABLE_LOCATION_FRAMES && row && !profile_frame_of(whole, location))
        profile_set_frame(whole, location, row);
    if (table == TABLE_LOCATION_LOOPS && row && !profile_loop_of(whole, location))
        profile_set_loop(whole, location, row);
}

/* Whether profiles have rows of this table in common. */
static bool is_shared(enum table table)
{
    return table != TABLE_RUNS && table != TABLE_PROCESSES && table != TABLE_THREADS &&
           table != TABLE_SKIPPED_PROGRAMS && table != TABLE_USAGE && table != TABLE_MAPPINGS &&
           table != TABLE_HOLDS && table != TABLE_HEAP_BLOCKS && table != TABLE_SAMPLES;
}

static uint32_t add_shared_row(struct merge *merge, enum table table, uint32_t old_id,
                               const void *row)
{
    struct profile *whole = merge->whole;
    const struct node *node = row;

    switch (table) {
    case TABLE_METRICS:
        return add_metric(whole, row);
    case TABLE_MODULES:
        return add_module(whole, row);
    case TABLE_LOCATIONS:
        return add_location(whole, row);
    case TABLE_FUNCTIONS:
        return profile_function(whole, *(const struct function *)row);
    case TABLE_FRAMES:
        return profile_frame(whole, *(const struct frame *)row);
    case TABLE_NODES:
        return profile_node(whole, node->parent, node->location);
    case TABLE_SOURCES:
        return row_intern(&whole->source_index, &whole->sources, *(const struct source_file *)row);
    case TABLE_LOOPS:
        return profile_loop(whole, *(const struct loop *)row);
    default:
        describe_location(whole, table, merge->new_ids[TABLE_LOCATIONS][old_id],
                          *(const uint32_t *)row);
        return 0;
    }
}

static void merge_table(struct merge *merge, enum table table)
{
    const struct table_schema *layout = &schema[table];
    const struct any_vector *rows = table_rows(merge->part, table);
    struct any_vector *added = table_rows(merge->whole, table);
    struct column references[MAX_COLUMNS];
    size_t reference_count = 0;

    for (size_t c = 0; c < layout->column_count; c++) {
        if (layout->columns[c].refers_to)
            references[reference_count++] = layout->columns[c];
    }
    merge->new_ids[table] = allocate(rows->count, sizeof(uint32_t));
    for (uint32_t id = layout->has_none_row; id < rows->count; id++) {
        char *row = rows->items + id * layout->row_size;
        for (const struct column *column = references; column < references + reference_count;
             column++)
            column_set(column, row, merge->new_ids[column->refers_to][column_get(column, row)]);
        if (is_shared(table))
            merge->new_ids[table][id] = add_shared_row(merge, table, id, row);
        else
            merge->new_ids[table][id] = added->count + id - layout->has_none_row;
    }
    if (!is_shared(table) && rows->count)
        any_vector_splice(added, added->count, 0,
                          rows->items + layout->has_none_row * layout->row_size,
                          rows->count - layout->has_none_row, layout->row_size);
}

void profile_merge(struct profile *whole, struct profile *part)
{
    struct merge merge = {.whole = whole, .part = part};

    merge.new_ids[TABLE_STRINGS] = allocate(part->strings.texts.count, sizeof(uint32_t));
    for (uint32_t id = 1; id < part->strings.texts.count; id++)
        merge.new_ids[TABLE_STRINGS][id] = profile_string(whole, profile_text(part, id));
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++)
        merge_table(&merge, table);
    for (int quality = 0; quality < QUALITY_COUNT; quality++)
        whole->summed[quality] += part->summed[quality];
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
        free(merge.new_ids[table]);
}

void profile_take_over(struct profile *whole, struct profile *part)
{
    struct profile empty = *whole;

    /* A writer may be following `whole`, and its marks stay with it. */
    memcpy(empty.saved, part->saved, sizeof empty.saved);
    memcpy(part->saved, whole->saved, sizeof part->saved);
    *whole = *part;
    *part = empty;
}

/* Points a row at the rows that are kept. False if one that it refers to is dropped. */
static bool renumber(uint32_t *const new_ids[TABLE_COUNT], enum table table, char *row)
{
    for (size_t c = 0; c < schema[table].column_count; c++) {
        const struct column *column = &schema[table].columns[c];
        if (!new_ids[column->refers_to])
            continue;
        uint32_t id = new_ids[column->refers_to][column_get(column, row)];
        if (id == DROPPED_ROW)
            return false;
        column_set(column, row, id);
    }
    return true;
}

void profile_drop_runs(struct profile *profile, const bool *is_dropped)
{
    uint32_t *new_ids[TABLE_COUNT] = {0};

    for (enum table table = TABLE_RUNS; table < TABLE_COUNT; table++) {
        struct any_vector *rows = table_rows(profile, table);
        size_t size = schema[table].row_size;
        uint32_t kept_count = schema[table].has_none_row;
        bool is_kept = !is_dropped[0];
        if (is_shared(table))
            continue;
        new_ids[table] = allocate(rows->count, sizeof(uint32_t));
        for (uint32_t id = kept_count; id < rows->count; id++) {
            char *row = rows->items + id * size;
            /* A sample with no thread goes with the one before it. */
            if (table != TABLE_SAMPLES || profile->samples.items[id].thread)
                is_kept = table == TABLE_RUNS ? !is_dropped[id] : renumber(new_ids, table, row);
            new_ids[table][id] = is_kept ? kept_count : DROPPED_ROW;
            if (is_kept)
                memmove(rows->items + kept_count++ * size, row, size);
        }
        rows->count = kept_count;
    }
    for (enum table table = TABLE_RUNS; table < TABLE_COUNT; table++)
        free(new_ids[table]);
}
