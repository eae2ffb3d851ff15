/* The contents of debug sections, which may be compressed with zlib or zstd. */
#pragma once

#include "binary/image.h"

/* Finds `.debug_NAME`, or its compressed form `.zdebug_NAME`. */
const struct section *image_debug_section(const struct image *image, const char *name);

/* Zero unless the section is compressed, and to a believable degree. */
size_t section_inflated_size(const struct section *section);

/* The stored bytes of a section that is compressed with zlib; otherwise empty. */
struct bytes section_zlib_stream(const struct section *section);

/* The contents: in the file if they are stored plainly, else appended to `storage`. Empty on
 * failure and for a NULL section. */
struct bytes section_contents(const struct section *section, byte_vector *storage);

/* Parts of some bytes. Each is empty if it would reach past their end. */
struct bytes bytes_from(struct bytes bytes, uint64_t offset);
struct bytes bytes_part(struct bytes bytes, uint64_t offset, uint64_t size);

/* The .debug_sup section, which ties a file to the one that `dwz -5` moved its shared DWARF to. */
struct supplement_link {
    bool is_supplement; /* this is the shared file, and so has no `path` */
    const char *path;
    struct build_id checksum; /* the same in both files */
};

bool image_supplement_link(const struct image *image, struct supplement_link *link);
