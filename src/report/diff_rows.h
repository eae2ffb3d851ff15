/* The rows of a comparison as text shows them: their names, which of them fit on a screen, and the
 * call paths where the change arises. The caller frees every text. */
#pragma once

#include "analysis/change_origins.h"

char *row_name(const struct comparison *comparison, const struct compared_row *row, bool in_full);
/* The name, with whatever else tells the row from others. */
char *row_label(const struct comparison *comparison, const struct compared_row *row, bool in_full);

/* "serve > checkout > … > mix" */
char *origin_label(const struct comparison *paths, const struct change_origin *origin,
                   bool in_full);

struct shown_row {
    uint32_t row;
    uint32_t indent;
    uint32_t callers; /* how many above it only pass their cost on to it, and have no row */
};

typedef VECTOR(struct shown_row) shown_rows;

/* For each row with callees, the one that has all of its cost, or zero. */
uint32_t *find_sole_callees(const struct comparison *comparison, const struct comparison *paths);

/* The `most` notable rows with the largest change in or under them, apart from those with a sole
 * callee. With zero for `most`, all of the notable rows. */
shown_rows choose_shown_rows(const struct comparison *comparison, const uint32_t *sole_callees,
                             size_t most);
