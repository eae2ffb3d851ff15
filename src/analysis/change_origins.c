#include "analysis/change_origins.h"

#include "analysis/library_calls.h"
#include "base/order.h"

#include <math.h>

/* One callee has "most" of a change from this part up. */
#define MOST 0.75
/* A callee changed like its caller if it is off by no more than its margin and this part. */
#define LIKENESS 0.1
#define SAME_COST_TOLERANCE 0.02

/* What a row's callees say about it. */
struct findings {
    double explained; /* the change that origins below it account for */
    bool has_uneven_callees;
    bool is_origin;
    bool is_inside_origin; /* a caller accounts for all of its change */
};

static const struct function *function_of(const struct compared_row *row)
{
    return &row->tree->selection->profile->functions
                .items[tree_scope(row->tree, row->node)->function];
}

bool has_same_cost(const struct compared_row *row, const struct compared_row *other)
{
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        double cost = row->change.sides[side].mean;
        if (fabs(cost - other->change.sides[side].mean) > SAME_COST_TOLERANCE * cost)
            return false;
    }
    return true;
}

bool is_unnamed_code(const struct compared_row *row)
{
    return function_of(row)->kind == FUNCTION_UNNAMED;
}

static bool stands_out(const struct compared_row *callee_row, const struct compared_row *caller_row)
{
    const struct change *callee = &callee_row->change;
    const struct change *caller = &caller_row->change;
    double before = caller->sides[BEFORE].mean;
    double size = change_size(callee);
    bool has_most = fabs(size) >= MOST * fabs(change_size(caller));

    if (!callee_row->parent || !change_is_significant(callee))
        return false;
    /* What is new or gone as a whole goes by its first name. */
    if (before <= 0 || caller->sides[AFTER].mean <= 0)
        return has_most && is_unnamed_code(caller_row);
    double expected = change_size(caller) * callee->sides[BEFORE].mean / before;
    return has_most || fabs(size - expected) > callee->margin + LIKENESS * fabs(size);
}

bool is_own_code(const struct compared_row *row)
{
    const struct function *function = function_of(row);

    /* Some formats have names and no modules. */
    return function->module ? !is_standard_library(row->tree, row->node)
                            : function->kind == FUNCTION_ORDINARY;
}

static bool may_be_origin(const struct compared_row *row)
{
    bool is_whole_stack = !row->parent && !row->tree->nodes.items[row->node].first_child;

    return is_whole_stack || is_own_code(row);
}

static uint32_t head_of(const struct comparison *paths, uint32_t row)
{
    const struct compared_row *rows = paths->rows.items;
    const struct change *change = &rows[row].change;

    for (uint32_t caller; (caller = rows[row].parent); row = caller) {
        for (int side = BEFORE; side < SIDE_COUNT; side++) {
            if (change->sides[side].mean < MOST * rows[caller].change.sides[side].mean)
                return row;
        }
    }
    return row;
}

static int compare_origins(const void *first, const void *second)
{
    const struct change_origin *one = first;
    const struct change_origin *other = second;

    return one->size == other->size ? COMPARE(one->row, other->row)
                                    : COMPARE(fabs(other->size), fabs(one->size));
}

origin_list find_change_origins(const struct comparison *paths)
{
    const struct compared_row *rows = paths->rows.items;
    const struct change *whole = whole_change(paths);
    double least =
        paths->options.least_share * fmax(whole->sides[BEFORE].mean, whole->sides[AFTER].mean);
    AUTO_FREE struct findings *findings = allocate(paths->rows.count, sizeof *findings);
    origin_list origins = {0};

    /* Backwards, callees come before their callers. */
    for (size_t i = paths->notable.count; i-- > 0;) {
        const struct compared_row *row = &rows[paths->notable.items[i]];
        struct findings *own = &findings[paths->notable.items[i]];
        double rest = change_size(&row->change) - (own->has_uneven_callees ? own->explained : 0);
        own->is_origin = may_be_origin(row) && fabs(rest) > fmax(least, row->change.margin);
        findings[row->parent].explained +=
            own->is_origin ? change_size(&row->change) : own->explained;
        findings[row->parent].has_uneven_callees |=
            stands_out(row, &rows[row->parent]) ||
            (own->has_uneven_callees && !change_is_significant(&row->change));
    }
    vector_each (row, &paths->notable) {
        struct findings *own = &findings[*row];
        const struct findings *caller = &findings[rows[*row].parent];
        own->is_inside_origin =
            caller->is_inside_origin || (caller->is_origin && !caller->has_uneven_callees);
        if (own->is_origin && !own->is_inside_origin)
            vector_push(&origins, {.row = *row,
                                   .head = head_of(paths, *row),
                                   .size = change_size(&rows[*row].change) -
                                           (own->has_uneven_callees ? own->explained : 0)});
    }
    vector_sort(&origins, compare_origins);
    return origins;
}
