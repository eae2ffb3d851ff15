/* Finds the unit that covers an address in a module's DWARF. Units come from the cache where they
 * can, and the DWARF is opened only for one that the cache lacks. */
#pragma once

#include "symbols/unit.h"

struct debug_info;

/* The images must outlive the result. `shared` is dwz's file, or NULL. */
struct debug_info *debug_info_create(const struct image *image, const struct image *shared);
void debug_info_destroy(struct debug_info *info);

/* The unit lasts as long as `info`. */
bool debug_info_find(struct debug_info *info, uint64_t link_address, struct unit *unit);
