/* A zlib section that is too large to inflate whole. Its contents have their addresses all along,
 * but read as zeroes until a part is loaded. One pass notes where inflating can start again, and
 * from then on a part costs only the blocks that hold it. */
#pragma once

#include "binary/image.h"

struct sparse_section;

/* NULL unless the section is compressed with zlib. The image must outlive it. */
struct sparse_section *sparse_section_create(const struct image *image,
                                             const struct section *section);
void sparse_section_destroy(struct sparse_section *sparse);

struct bytes sparse_section_contents(const struct sparse_section *sparse);

/* Where its blocks start. They may be saved once the last byte has been loaded, and put back into
 * another sparse_section of the same file before its first load. */
byte_vector *sparse_section_restarts(struct sparse_section *sparse);

/* Finishes the first pass, and says whether the section is undamaged. */
bool sparse_section_check(struct sparse_section *sparse);

/* Each of the rest does nothing with NULL, or with what lies outside the contents. */

void sparse_section_load(struct sparse_section *sparse, uint64_t offset, uint64_t size);
/* Loads up to the terminator, and gives the text back. */
const char *sparse_section_load_text(struct sparse_section *sparse, const char *text);
/* Loads bytes that the caller kept a copy of. */
void sparse_section_restore(struct sparse_section *sparse, uint64_t offset, struct bytes copy);
/* Unloads everything, if more than so many blocks' worth is loaded. */
void sparse_section_trim(struct sparse_section *sparse, size_t most_blocks);
