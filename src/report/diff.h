/* What `sonde diff` shows: a comparison as text or JSON, and on stderr the reasons for its verdict.
 */
#pragma once

#include "analysis/verdict.h"
#include "formats/input.h"

struct diff_request {
    struct comparison_options compare;
    bool is_gate;
    double limit; /* the slowdown that the gate allows, as a fraction */
    bool metric_was_chosen;
    bool shows_scaling;
    size_t most_rows; /* of text; zero for all */
    bool full_names;
    bool as_json;
};

/* Without a gate, the verdict is always that it passed. */
bool print_diff(const struct input sides[SIDE_COUNT], const struct diff_request *request,
                enum verdict *verdict, struct error *error);
