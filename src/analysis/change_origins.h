/* Where on the call paths a change arises. A flat comparison blames the function that was running,
 * often a small helper or a library, when it was a caller that changed. */
#pragma once

#include "analysis/comparison.h"

/* A change is followed down the calls for as long as one callee has most of it or the callees
 * changed unlike each other, and not into the standard library. */
struct change_origin {
    uint32_t row; /* the end of the path */
    uint32_t
        head;    /* the outermost of its callers that changed about as it did, or the row itself */
    double size; /* without that of the origins below it */
};

typedef VECTOR(struct change_origin) origin_list;

/* From a comparison by path; largest first. */
origin_list find_change_origins(const struct comparison *paths);

bool is_unnamed_code(const struct compared_row *row);
/* Neither the standard library nor a marker. */
bool is_own_code(const struct compared_row *row);

/* Whether one row has nearly all of another's cost, before and after. */
bool has_same_cost(const struct compared_row *row, const struct compared_row *other);
