/* The contents of sections that may be compressed with zlib or zstd. */
#pragma once

#include "binary/image.h"

/* Finds `.debug_NAME`, or its compressed form `.zdebug_NAME`. */
const struct section *image_debug_section(const struct image *image, const char *name);

bool section_is_compressed(const struct section *section);
/* The size once inflated; zero if the section is malformed or claims an absurd size. */
size_t section_size(const struct section *section);
/* Fills section_size() bytes. */
bool section_inflate(const struct section *section, void *destination);

/* The contents: in the file if they are stored plainly, else in `storage`. Empty on failure and for
 * a NULL section. */
struct bytes section_contents(const struct section *section, byte_vector *storage);
