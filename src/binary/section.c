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

static bool section_is_compressed(const struct section *section)
{
    return (section->header.sh_flags & SHF_COMPRESSED) || starts_with(section->name, ".zdebug_");
}

static struct stored describe(const struct section *section)
{
    struct stored stored = {.data = cursor_from(section->bytes, 0)};
    Elf64_Chdr header = {0};

    if (section->header.sh_flags & SHF_COMPRESSED) {
        cursor_copy(&stored.data, &header, sizeof header);
        stored.method = header.ch_type;
        stored.size = header.ch_size;
    } else {
        cursor_take(&stored.data, strlen("ZLIB"));
        stored.method = ELFCOMPRESS_ZLIB;
        stored.size = __builtin_bswap64(cursor_u64(&stored.data));
    }
    return stored;
}

static bool inflate_into(struct stored stored, void *destination)
{
    struct cursor data = stored.data;

    if (stored.method == COMPRESSED_WITH_ZSTD)
        return ZSTD_decompress(destination, stored.size, data.at, data.left) == stored.size;

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool inflated = inflater && stored.method == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(inflater, data.at, data.left, destination,
                                               stored.size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return inflated;
}

size_t section_inflated_size(const struct section *section)
{
    if (!section || !section_is_compressed(section))
        return 0;
    struct stored stored = describe(section);
    return stored.size <= stored.data.left * MAX_EXPANSION ? stored.size : 0;
}

struct bytes section_zlib_stream(const struct section *section)
{
    if (!section_inflated_size(section) || describe(section).method != ELFCOMPRESS_ZLIB)
        return (struct bytes){0};
    struct cursor data = describe(section).data;
    return (struct bytes){.data = data.at, .size = data.left};
}

struct bytes section_contents(const struct section *section, byte_vector *storage)
{
    size_t size = section_inflated_size(section);

    if (!size)
        return section && !section_is_compressed(section) ? section->bytes : (struct bytes){0};
    vector_reserve(storage, storage->count + size);
    uint8_t *contents = storage->items + storage->count;
    if (!inflate_into(describe(section), contents))
        return (struct bytes){0};
    storage->count += size;
    return (struct bytes){.data = contents, .size = size};
}

struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    struct cursor rest = cursor_from(bytes, offset);

    return (struct bytes){.data = rest.at, .size = rest.left};
}

struct bytes bytes_part(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct bytes rest = bytes_from(bytes, offset);

    return (struct bytes){.data = rest.data, .size = size <= rest.size ? size : 0};
}

bool image_supplement_link(const struct image *image, struct supplement_link *link)
{
    const struct section *section = image_section(image, ".debug_sup");

    if (!section)
        return false;
    struct cursor cursor = cursor_from(section->bytes, sizeof(uint16_t)); /* after the version */
    link->is_supplement = cursor_u8(&cursor);
    link->path = cursor_text(&cursor);
    struct cursor checksum = cursor_split(&cursor, cursor_uleb(&cursor));
    build_id_set(&link->checksum, checksum.at, checksum.left);
    return true;
}
