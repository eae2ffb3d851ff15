#include "profile/merge.h"

#include "profile/schema.h"

#include <sys/param.h>

struct merge {
    struct profile *whole;
    const struct profile *part;
    uint32_t *new_ids[TABLE_COUNT];
};

/* Room for a row of any table. */
union row {
    struct run run;
    struct metric metric;
    struct module module;
    struct location location;
    struct function function;
    struct frame frame;
    struct node node;
    struct loop loop;
    uint32_t of_location;
};

static bool is_same_module(const struct module *a, const struct module *b)
{
    if (a->kind != b->kind || a->path != b->path || a->build_id != b->build_id)
        return false;
    /* Each process has its own JIT code. */
    return a->kind != MODULE_JIT &&
           (a->build_id || (a->size == b->size && a->modified == b->modified));
}

static uint32_t add_module(struct profile *whole, const struct module *added)
{
    for (uint32_t id = 1; id < whole->modules.count; id++) {
        struct module *module = &whole->modules.items[id];
        if (is_same_module(module, added)) {
            module->names = MAX(module->names, added->names);
            return id;
        }
    }
    return vector_push(&whole->modules, *added);
}

static uint32_t add_metric(struct profile *whole, const struct metric *added)
{
    uint32_t id = profile_metric(whole, profile_text(whole, added->name),
                                 profile_text(whole, added->unit), added->period);
    struct metric *metric = &whole->metrics.items[id];

    metric->unscheduled = MAX(metric->unscheduled, added->unscheduled);
    metric->is_scaled |= added->is_scaled;
    return id;
}

static uint32_t add_row(struct merge *merge, enum table table, uint32_t old_id,
                        const union row *row)
{
    struct profile *whole = merge->whole;
    struct any_vector *rows = table_rows(whole, table);

    switch (table) {
    case TABLE_METRICS:
        return add_metric(whole, &row->metric);
    case TABLE_MODULES:
        return add_module(whole, &row->module);
    case TABLE_LOCATIONS:
        /* One address may have held different JIT code at different times. */
        if (whole->modules.items[row->location.module].kind == MODULE_JIT ||
            row->location.kind == LOCATION_NAME)
            return vector_push(&whole->locations, row->location);
        return profile_location(whole, row->location);
    case TABLE_FUNCTIONS:
        return profile_function(whole, row->function);
    case TABLE_FRAMES:
        return profile_frame(whole, row->frame);
    case TABLE_NODES:
        return profile_node(whole, row->node.parent, row->node.location);
    case TABLE_LOOPS:
        return profile_loop(whole, row->loop);
    case TABLE_LOCATION_FRAMES:
    case TABLE_LOCATION_LOOPS: {
        id_vector *column =
            table == TABLE_LOCATION_FRAMES ? &whole->location_frames : &whole->location_loops;
        uint32_t *known = vector_slot(column, merge->new_ids[TABLE_LOCATIONS][old_id]);
        *known = *known ? *known : row->of_location;
        return 0;
    }
    default:
        any_vector_splice(rows, rows->count, 0, row, 1, schema[table].row_size);
        return rows->count - 1;
    }
}

static void merge_table(struct merge *merge, enum table table)
{
    const struct table_schema *layout = &schema[table];
    const struct any_vector *rows = table_rows(merge->part, table);

    merge->new_ids[table] = allocate(rows->count, sizeof(uint32_t));
    for (uint32_t id = layout->has_none_row; id < rows->count; id++) {
        union row row;
        memcpy(&row, rows->items + id * layout->row_size, layout->row_size);
        for (size_t c = 0; c < layout->column_count; c++) {
            const struct column *column = &layout->columns[c];
            if (column->refers_to) {
                uint64_t old = column_get(column, (char *)&row);
                column_set(column, (char *)&row, merge->new_ids[column->refers_to][old]);
            }
        }
        merge->new_ids[table][id] = add_row(merge, table, id, &row);
    }
}

void profile_merge(struct profile *whole, const struct profile *part)
{
    struct merge merge = {.whole = whole, .part = part};

    merge.new_ids[TABLE_STRINGS] = allocate(part->strings.texts.count, sizeof(uint32_t));
    for (uint32_t id = 1; id < part->strings.texts.count; id++)
        merge.new_ids[TABLE_STRINGS][id] = profile_string(whole, profile_text(part, id));
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++)
        merge_table(&merge, table);
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
        free(merge.new_ids[table]);
}
