/* Opens DWARF for libdw. Given a real file, libdw would inflate every section, with zlib alone, and
 * could not open one unit of a .dwp package. So it is given only the sections that naming needs,
 * from wherever they are in memory. */
#pragma once

#include "symbols/sparse_dwarf.h"

/* .debug_info, .debug_abbrev and so on. */
enum dwarf_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_SECTION_COUNT,
};

struct dwarf_file {
    struct bytes sections[DEBUG_SECTION_COUNT];
    byte_vector inflated;       /* holds those that were compressed */
    struct sparse_dwarf sparse; /* holds those that are too large for that */
    bool is_split;              /* its sections' names end in .dwo */
    uid_t owner;
    struct elf_headers *headers;
    Elf *elf;
    Dwarf *dwarf;
};

bool image_has_dwarf(const struct image *image);

/* Fills in the sections. The image must outlive the file. */
void dwarf_file_init(struct dwarf_file *file, const struct image *image, bool is_split);
/* The same for a module's own DWARF, of which it inflates only what is read if there is much. */
void dwarf_file_init_sparse(struct dwarf_file *file, const struct image *image,
                            struct cache *cache);
/* Hands the sections to libdw. */
bool dwarf_file_open(struct dwarf_file *file);
void dwarf_file_deinit(struct dwarf_file *file);
