/* Opens an image's DWARF for libdw. libdw would inflate every section, with zlib alone, so a file
 * with compressed sections is rebuilt in memory from just those that are needed. */
#pragma once

#include "binary/image.h"

#include <elfutils/libdw.h>

struct dwarf_file {
    Dwarf *dwarf;
    Elf *elf;
    struct image *inflated;
    uid_t owner;
    struct bytes line;
    struct bytes line_strings;
    struct bytes strings;
};

bool image_has_dwarf(const struct image *image);

/* The image must outlive the file. Deinitialize the file even if this fails. */
bool dwarf_file_init(struct dwarf_file *file, const struct image *image);
void dwarf_file_deinit(struct dwarf_file *file);
