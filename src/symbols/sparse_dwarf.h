/* The three sections that make up nearly all of a large module's DWARF, inflated only where they
 * are read. libdw knows nothing of this, so whoever hands it a DIE or takes a text from it loads
 * that first. All zeroes is DWARF that is in memory whole, for which the functions do nothing. */
#pragma once

#include "binary/sparse_section.h"
#include "symbols/cache.h"

#include <elfutils/libdw.h>

struct sparse_dwarf {
    struct sparse_section *info;
    struct sparse_section *strings;
    struct sparse_section *lines;
    byte_vector unit_heads; /* the first bytes of each unit, with its offset */
    bool is_cold;           /* the cache had nothing */
};

void sparse_dwarf_deinit(struct sparse_dwarf *sparse);

/* Makes the first pass over each section, unless the cache has its results. False if one is
 * damaged. It takes the cache's keys from FIRST_SPARSE_KEY on. */
#define FIRST_SPARSE_KEY (UINT64_MAX - 16)
bool sparse_dwarf_index(struct sparse_dwarf *sparse, struct cache *cache);

/* libdw finds a unit by reading the headers of all before it, once. This has it do so now. */
void sparse_dwarf_introduce_units(const struct sparse_dwarf *sparse, Dwarf *dwarf);

/* Loads a unit's own DIE, and maybe not its children. */
void sparse_dwarf_load_root(const struct sparse_dwarf *sparse, Dwarf_Die *root);
/* Loads the whole unit around a DIE. */
void sparse_dwarf_load_unit(const struct sparse_dwarf *sparse, const Dwarf_Die *die);
void sparse_dwarf_load_line_table(const struct sparse_dwarf *sparse, uint64_t offset);

/* May unload all DIEs and line tables, or all texts, so none can be in use. */
void sparse_dwarf_trim(const struct sparse_dwarf *sparse);
void sparse_dwarf_trim_strings(const struct sparse_dwarf *sparse);
