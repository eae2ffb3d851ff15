/* Where functions begin in code that has neither symbols nor unwind tables. A function begins at
 * the target of a call, or where control cannot fall in from the code before and no jump ties the
 * two together. In doubt, code is split: a function shown as two rows misleads less than two
 * functions shown as one. */
#pragma once

#include "base/map.h"
#include "binary/image.h"

typedef VECTOR(uint64_t) address_vector;

/* Code is decoded in chunks, on first use. All zeroes is ready for use. */
struct function_starts {
    VECTOR(address_vector) chunks;
    struct map chunk_by_address;
};

/* The start of the function around an address. `stretch` is the code between the known functions on
 * either side of the address. */
uint64_t function_start_at(struct function_starts *starts, const struct image *image,
                           struct address_range stretch, uint64_t link_address);
void function_starts_deinit(struct function_starts *starts);
