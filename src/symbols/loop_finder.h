/* Finds the machine loops around an address, and where each is written in the source. Each function
 * is analyzed once, and so is each loop. */
#pragma once

#include "base/map.h"
#include "binary/loops.h"
#include "symbols/symbolizer.h"

/* Set `symbolizer`, and leave the rest zero. */
struct loop_finder {
    struct symbolizer *symbolizer;
    VECTOR(struct function_loops) functions;
    struct map by_start;
    struct map returns_by_callee;
    VECTOR(source_frames) chains; /* the inline chain that each loop is written in */
    struct map chain_by_loop;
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
