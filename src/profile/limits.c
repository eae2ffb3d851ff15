#include "profile/limits.h"

#include "profile/schema.h"

/* Each row's distance from the root, in a table whose rows name their parents at an offset. */
static uint32_t *depths_in(const struct profile *profile, enum table table, size_t parent_offset)
{
    const struct any_vector *rows = table_rows(profile, table);
    const struct column parent = {.offset = parent_offset, .size = sizeof(uint32_t)};
    uint32_t *depths = allocate(rows->count, sizeof *depths);

    for (size_t row = 1; row < rows->count; row++)
        depths[row] = depths[column_get(&parent, rows->items + row * schema[table].row_size)] + 1;
    return depths;
}

uint32_t *profile_inline_depths(const struct profile *profile)
{
    return depths_in(profile, TABLE_FRAMES, offsetof(struct frame, inlined_into));
}

bool profile_check_limits(const struct profile *profile, struct error *error)
{
    static const struct {
        enum table table;
        size_t parent_offset;
        uint32_t most;
        const char *what;
    } chains[] = {
        {TABLE_NODES, offsetof(struct node, parent), MAX_STACK_DEPTH, "a stack"},
        {TABLE_FRAMES, offsetof(struct frame, inlined_into), MAX_INLINE_DEPTH, "inlining"},
        {TABLE_LOOPS, offsetof(struct loop, parent), MAX_LOOP_DEPTH, "a nest of loops"},
    };

    if (profile->metrics.count > MAX_METRICS)
        return fail(error, "has more than %d metrics", MAX_METRICS);
    if (!profile_costs_fit(profile))
        return fail(error, "has over %zu costs: one for each metric in each stack", MAX_COSTS);
    vector_each (text, &profile->strings.texts) {
        if (strlen(*text) > MAX_STRING_LENGTH)
            return fail(error, "has a name of over %zu KiB", MAX_STRING_LENGTH / KIB);
    }
    for (size_t i = 0; i < COUNT_OF(chains); i++) {
        AUTO_FREE uint32_t *depths = depths_in(profile, chains[i].table, chains[i].parent_offset);
        for (size_t row = 0; row < table_rows(profile, chains[i].table)->count; row++) {
            if (depths[row] > chains[i].most)
                return fail(error, "has %s over %u deep", chains[i].what, chains[i].most);
        }
    }
    return true;
}
