#include "report/diff_rows.h"

#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"

#include <math.h>

/* Of a long path, so many frames are shown at its end, and as many at its head. */
#define FRAMES_AT_AN_END 2

char *row_name(const struct comparison *comparison, const struct compared_row *row, bool in_full)
{
    if (row->match.is_pooled)
        return copy_text(interned(&comparison->matching.keys, row->match.key));
    return scope_name(row->tree, tree_scope(row->tree, row->node), in_full);
}

char *row_label(const struct comparison *comparison, const struct compared_row *row, bool in_full)
{
    const struct scope *scope = tree_scope(row->tree, row->node);
    const char *file = base_name(scope_position(row->tree, scope).path);
    AUTO_FREE char *name = row_name(comparison, row, in_full);
    char_vector label = {0};

    text_append(&label, name);
    if (scope->line && !row->match.is_pooled)
        text_format(&label, ":%u", scope->line);
    if (row->match.has_namesake && *file)
        text_format(&label, " (%s)", file);
    return label.items;
}

char *origin_label(const struct comparison *paths, const struct change_origin *origin, bool in_full)
{
    const struct compared_row *rows = paths->rows.items;
    AUTO_VECTOR id_vector named = {0}; /* innermost first, as far as the head's caller */
    char_vector label = {0};
    uint32_t previous = 0;

    for (uint32_t row = origin->row; row; row = rows[row].parent) {
        AUTO_FREE char *name = row_name(paths, &rows[row], true);
        if (row != origin->row && (is_unnamed_code(&rows[row]) || !is_own_code(&rows[row])))
            continue;
        vector_push(&named, row);
        if (rows[row].depth < rows[origin->head].depth || strcmp(name, "main") == 0)
            break;
    }
    for (size_t i = named.count; i-- > 0;) {
        uint32_t row = named.items[i];
        if (i >= FRAMES_AT_AN_END && i + FRAMES_AT_AN_END < named.count)
            continue;
        AUTO_FREE char *name = row_label(paths, &rows[row], in_full);
        text_format(&label, "%s%s",
                    !previous                      ? ""
                    : rows[row].parent == previous ? " > "
                                                   : " > … > ",
                    name);
        previous = row;
    }
    return label.items;
}

uint32_t *find_sole_callees(const struct comparison *comparison, const struct comparison *paths)
{
    const struct compared_row *rows = comparison->rows.items;
    uint32_t *sole_callees = allocate(comparison->rows.count, sizeof *sole_callees);
    CLEANUP(map_deinit) struct map row_of_key = {0};

    vector_each (row, &comparison->notable) {
        if (rows[*row].parent && has_same_cost(&rows[rows[*row].parent], &rows[*row]))
            sole_callees[rows[*row].parent] = *row;
        map_put(&row_of_key, rows[*row].match.key, *row);
    }
    if (comparison->options.by_path || !comparison->options.uses_total)
        return sole_callees;
    /* A flat row stands for one path if that has most of its cost. Two functions that call each
     * other must not stand in for each other, so the first path of each decides. */
    CLEANUP(map_deinit) struct map is_met = {0};
    vector_each (index, &paths->notable) {
        const struct compared_row *callee = &paths->rows.items[*index];
        const struct compared_row *caller = &paths->rows.items[callee->parent];
        uint32_t from = callee->parent ? map_get(&row_of_key, caller->match.key) : 0;
        uint32_t to = map_get(&row_of_key, callee->match.key);
        if (from && to && !map_get(&is_met, to) &&
            callee->change.sides[AFTER].mean + callee->change.sides[BEFORE].mean >
                (rows[from].change.sides[AFTER].mean + rows[from].change.sides[BEFORE].mean) / 2 &&
            has_same_cost(&rows[from], &rows[to]))
            sole_callees[from] = to;
        map_put(&is_met, to, true);
    }
    return sole_callees;
}

/* Callers come first among rows that have equal changes under them, so a row has its callers. */
static bool *find_largest(const struct comparison *comparison, const uint32_t *sole_callees,
                          size_t most)
{
    const struct compared_row *rows = comparison->rows.items;
    AUTO_FREE double *largest = allocate(comparison->rows.count, sizeof *largest);
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    bool *is_shown = allocate(comparison->rows.count, sizeof *is_shown);

    for (size_t i = comparison->notable.count; i-- > 0;) {
        uint32_t row = comparison->notable.items[i];
        largest[row] = fmax(largest[row], fabs(change_size(&rows[row].change)));
        largest[rows[row].parent] = fmax(largest[rows[row].parent], largest[row]);
    }
    vector_each (row, &comparison->notable) {
        /* In a tree, the first frame of a branch says what the branch is. */
        bool is_branch = rows[*row].parent && !sole_callees[rows[*row].parent];
        if (!most || !sole_callees[*row] || is_branch)
            vector_push(&order, {.key = ~(uint64_t)largest[*row], .index = *row});
    }
    vector_sort_by_key(&order);
    for (size_t i = 0; i < order.count && (!most || i < most); i++)
        is_shown[order.items[i].index] = true;
    return is_shown;
}

shown_rows choose_shown_rows(const struct comparison *comparison, const uint32_t *sole_callees,
                             size_t most)
{
    const struct compared_row *rows = comparison->rows.items;
    AUTO_FREE bool *is_shown = find_largest(comparison, sole_callees, most);
    AUTO_FREE uint32_t *indents = allocate(comparison->rows.count, sizeof *indents);
    AUTO_FREE uint32_t *callers = allocate(comparison->rows.count, sizeof *callers);
    shown_rows shown = {0};
    AUTO_FREE bool *is_fed = allocate(comparison->rows.count, sizeof *is_fed);

    vector_each (row, &comparison->notable)
        is_fed[sole_callees[*row]] |= !is_shown[*row];
    vector_each (row, &comparison->notable) {
        for (uint32_t at = *row; !is_fed[*row] && !is_shown[at] && sole_callees[at];
             at = sole_callees[at])
            callers[sole_callees[at]] = callers[at] + 1;
    }
    vector_each (row, &comparison->notable) {
        indents[*row] = indents[rows[*row].parent] + is_shown[*row];
        if (is_shown[*row])
            vector_push(&shown, {.row = *row, .indent = indents[*row], .callers = callers[*row]});
    }
    return shown;
}
