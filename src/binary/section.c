#include "binary/section.h"

#include "base/text.h"

#include <libdeflate.h>
#include <stdio.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
#define MAX_EXPANSION 1024

struct stored {
    uint32_t method;
    uint64_t size;
    struct cursor data;
};

const struct section *image_debug_section(const struct image *image, const char *name)
{
    char full_name[64];

    snprintf(full_name, sizeof full_name, ".debug_%s", name);
    const struct section *section = image_section(image, full_name);
    snprintf(full_name, sizeof full_name, ".zdebug_%s", name);
    return section ? section : image_section(image, full_name);
}

bool section_is_compressed(const struct section *section)
{
    return (section->header.sh_flags & SHF_COMPRESSED) || starts_with(section->name, ".zdebug_");
}

static struct stored describe(const struct section *section)
{
    struct stored stored = {.size = section->bytes.size, .data = cursor_from(section->bytes, 0)};
    Elf64_Chdr header = {0};

    if (section->header.sh_flags & SHF_COMPRESSED) {
        cursor_copy(&stored.data, &header, sizeof header);
        stored.method = header.ch_type;
        stored.size = header.ch_size;
    } else if (section_is_compressed(section)) {
        cursor_take(&stored.data, strlen("ZLIB"));
        stored.method = ELFCOMPRESS_ZLIB;
        stored.size = __builtin_bswap64(cursor_u64(&stored.data));
    }
    if (stored.size > stored.data.left * MAX_EXPANSION)
        stored.size = 0;
    return stored;
}

size_t section_size(const struct section *section)
{
    return describe(section).size;
}

bool section_inflate(const struct section *section, void *destination)
{
    struct stored stored = describe(section);
    struct cursor data = stored.data;

    if (!section_is_compressed(section))
        return cursor_copy(&data, destination, stored.size);
    if (stored.method == COMPRESSED_WITH_ZSTD)
        return ZSTD_decompress(destination, stored.size, data.at, data.left) == stored.size;

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool inflated = inflater && stored.method == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(inflater, data.at, data.left, destination,
                                               stored.size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return inflated;
}

struct bytes section_contents(const struct section *section, byte_vector *storage)
{
    if (!section)
        return (struct bytes){0};
    if (!section_is_compressed(section))
        return section->bytes;
    size_t size = section_size(section);
    vector_reserve(storage, size);
    storage->count = section_inflate(section, storage->items) ? size : 0;
    return (struct bytes){storage->items, storage->count};
}
