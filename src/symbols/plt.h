/* Names the stubs of the procedure linkage table (PLT), through which a module calls functions of
 * other modules. A stub jumps through a slot, and the slot's relocation names the function. */
#pragma once

#include "binary/symbol_table.h"

struct plt_target {
    uint64_t slot;     /* its link address */
    const char *name;  /* NULL for a function chosen at load time */
    uint64_t resolver; /* which chooses it */
};

/* All zeroes is ready for use. */
struct plt_index {
    bool is_built;
    VECTOR(struct plt_target) targets;
};

bool is_in_plt(const struct image *image, uint64_t link_address);

/* The linker's name for the function that the stub at an address leads to, or NULL. */
const char *plt_target_name(struct plt_index *index, const struct image *image,
                            const struct symbol_table *symbols, uint64_t link_address);
void plt_index_deinit(struct plt_index *index);
