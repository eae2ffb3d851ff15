/* The loops around an address, each with its place in the source. Each function is analyzed once.
 */
#pragma once

#include "base/map.h"
#include "binary/loops.h"
#include "symbols/symbolizer.h"

/* Set `symbolizer`, and leave the rest zero. */
struct loop_finder {
    struct symbolizer *symbolizer;
    VECTOR(struct function_loops) functions;
    struct map by_start;
    struct map verdicts; /* on whether callees return */
    size_t bytes_analyzed;
    bool is_closed; /* answers only for the functions that it has analyzed */
};

void loop_finder_deinit(struct loop_finder *finder);

/* The machine loops of the function around an address; NULL if its bounds or its code are unknown.
 * The result lasts until the next call. */
const struct function_loops *loop_finder_function(struct loop_finder *finder,
                                                  uint64_t link_address);

/* Replaces `nest` with the loops around an address. False as above. */
bool loop_finder_nest(struct loop_finder *finder, uint64_t link_address, struct loop_nest *nest);
