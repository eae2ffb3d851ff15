/* Names the stubs of the procedure linkage table (PLT), through which a module calls functions of
 * other modules. A stub jumps through a slot, and the slot's relocation names the function. */
#pragma once

#include "binary/symbol_table.h"

struct plt_target {
    uint64_t slot;     /* its link address */
    uint64_t resolver; /* for a function that is chosen at load time, the one that chooses it */
    uint32_t section;  /* otherwise, where its symbol is */
    uint32_t symbol;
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
