/* Finds the unit that covers an address in a module's DWARF. Units come from the cache where they
 * can, and the DWARF is opened only for one that the cache lacks. */
#pragma once

#include "symbols/unit.h"

struct debug_info;

/* The files that hold a module's DWARF. They must outlive what is made from them. */
struct debug_images {
    const struct image *own;
    const struct image *shared;  /* dwz's file, or NULL */
    const struct image *package; /* the .dwp file, or NULL */
};

struct debug_info *debug_info_create(struct debug_images images);
void debug_info_destroy(struct debug_info *info);

/* The unit lasts as long as `info`. */
bool debug_info_find(struct debug_info *info, uint64_t link_address, struct unit *unit);
