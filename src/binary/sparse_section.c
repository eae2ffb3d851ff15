#include "binary/sparse_section.h"

#include "base/order.h"
#include "binary/section.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#define WINDOW_SIZE (32 * KIB)
#define USUAL_BLOCK_COUNT 128
#define SMALLEST_BLOCK (256 * KIB)
#define LARGEST_BLOCK (4 * MIB)
#define ZLIB_HEADER_SIZE 2

/* The parts of z_stream's data_type. */
#define UNUSED_BITS 7
#define IN_LAST_BLOCK 64
#define AT_BLOCK_END 128

/* All that inflating needs to go on from some place. The last one is the section's end. */
struct restart {
    uint64_t offset;
    uint64_t stored_offset;
    uint32_t unused_bits; /* of the stored byte before that */
    uint32_t checksum;    /* of the contents so far */
    uint8_t window[WINDOW_SIZE];
};

struct sparse_section {
    struct bytes stored;
    bool stored_is_mapped;
    uint8_t *contents;
    size_t size;
    size_t block_size; /* the least that a block holds, but for the last */
    byte_vector restarts;
    VECTOR(bool) is_loaded; /* for each block */
    size_t loaded_size;
    bool is_damaged;
};

struct sparse_section *sparse_section_create(const struct image *image,
                                             const struct section *section)
{
    struct bytes stored = section_zlib_stream(section);
    size_t size = section_inflated_size(section);

    if (stored.size < ZLIB_HEADER_SIZE || !size)
        return NULL;
    /* One byte more, so that the last text ends whatever the section holds. */
    void *contents = memory_has_room(size, PRIORITY_DEBUG_INFO)
                         ? mmap(NULL, size + 1, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                         : MAP_FAILED;
    if (contents == MAP_FAILED)
        out_of_memory();
    madvise(contents, size, MADV_NOHUGEPAGE);

    struct sparse_section sparse = {
        .stored = stored,
        .stored_is_mapped = image->mappings.count != 0,
        .contents = contents,
        .size = size,
        .block_size = MIN(MAX(size / USUAL_BLOCK_COUNT, SMALLEST_BLOCK), LARGEST_BLOCK)};
    return copy_bytes(&sparse, sizeof sparse);
}

void sparse_section_destroy(struct sparse_section *sparse)
{
    if (!sparse)
        return;
    munmap(sparse->contents, sparse->size + 1);
    vector_deinit(&sparse->restarts);
    vector_deinit(&sparse->is_loaded);
    free(sparse);
}

struct bytes sparse_section_contents(const struct sparse_section *sparse)
{
    return (struct bytes){.data = sparse->contents, .size = sparse->size};
}

byte_vector *sparse_section_restarts(struct sparse_section *sparse)
{
    return &sparse->restarts;
}

static size_t restart_count(const struct sparse_section *sparse)
{
    return sparse->restarts.count / sizeof(struct restart);
}

static struct restart *restart_at(const struct sparse_section *sparse, size_t index)
{
    return (struct restart *)sparse->restarts.items + index;
}

/* Pages of a file count as resident too. The kernel maps some around each one that is read. */
static void forget_stored_pages(const struct sparse_section *sparse)
{
    size_t misalignment = (uintptr_t)sparse->stored.data % (size_t)getpagesize();

    if (sparse->stored_is_mapped)
        madvise((void *)(sparse->stored.data - misalignment), sparse->stored.size + misalignment,
                MADV_DONTNEED);
}

/* Inflates one block, and fills in where it ends, but for the window and the checksum. */
static bool inflate_block(const struct sparse_section *sparse, const struct restart *from,
                          struct restart *end)
{
    z_stream stream = {.next_in = sparse->stored.data + from->stored_offset,
                       .avail_in = MIN(sparse->stored.size - from->stored_offset, UINT_MAX),
                       .next_out = sparse->contents + from->offset,
                       .avail_out = MIN(sparse->size - from->offset, UINT_MAX)};
    int bits = (int)from->unused_bits;
    int status;

    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        out_of_memory();
    inflatePrime(&stream, bits, stream.next_in[-1] >> (CHAR_BIT - bits));
    inflateSetDictionary(&stream, from->window, WINDOW_SIZE);
    do
        status = inflate(&stream, Z_BLOCK);
    while (status == Z_OK && (stream.total_out < sparse->block_size || !stream.avail_out ||
                              (stream.data_type & (AT_BLOCK_END | IN_LAST_BLOCK)) != AT_BLOCK_END));
    end->offset = from->offset + stream.total_out;
    end->stored_offset = from->stored_offset + stream.total_in;
    end->unused_bits = stream.data_type & UNUSED_BITS;
    inflateEnd(&stream);
    forget_stored_pages(sparse);
    return status == (end->offset == sparse->size ? Z_STREAM_END : Z_OK);
}

static void note_loaded(struct sparse_section *sparse, size_t block)
{
    *vector_slot(&sparse->is_loaded, block) = true;
    sparse->loaded_size +=
        restart_at(sparse, block + 1)->offset - restart_at(sparse, block)->offset;
}

static void unload(struct sparse_section *sparse)
{
    madvise(sparse->contents, sparse->size, MADV_DONTNEED);
    sparse->is_loaded.count = 0;
    sparse->loaded_size = 0;
}

/* Takes the first pass one block further. */
static void find_next_block(struct sparse_section *sparse)
{
    size_t block = restart_count(sparse) - 1;

    vector_resize(&sparse->restarts, (block + 2) * sizeof(struct restart));
    const struct restart *from = restart_at(sparse, block);
    struct restart *end = restart_at(sparse, block + 1);
    if (!inflate_block(sparse, from, end)) {
        sparse->is_damaged = true;
        end->offset = sparse->size;
        return;
    }
    size_t size = end->offset - from->offset;
    end->checksum = libdeflate_adler32(from->checksum, sparse->contents + from->offset, size);
    if (size >= WINDOW_SIZE)
        memcpy(end->window, sparse->contents + end->offset - WINDOW_SIZE, WINDOW_SIZE);
    note_loaded(sparse, block);
}

/* How far the first pass has come. */
static uint64_t known_size(struct sparse_section *sparse)
{
    if (!restart_count(sparse)) {
        vector_resize(&sparse->restarts, sizeof(struct restart));
        restart_at(sparse, 0)->stored_offset = ZLIB_HEADER_SIZE;
        restart_at(sparse, 0)->checksum = 1;
    }
    return restart_at(sparse, restart_count(sparse) - 1)->offset;
}

/* Unloads the blocks that it passes, and with them all others. */
static void pass_on_to(struct sparse_section *sparse, uint64_t offset)
{
    while (known_size(sparse) <= offset) {
        find_next_block(sparse);
        if (known_size(sparse) <= offset)
            unload(sparse);
    }
}

bool sparse_section_check(struct sparse_section *sparse)
{
    pass_on_to(sparse, sparse->size - 1);
    const struct restart *end = restart_at(sparse, restart_count(sparse) - 1);
    struct cursor trailer = cursor_from(sparse->stored, end->stored_offset);
    return !sparse->is_damaged && __builtin_bswap32(cursor_u32(&trailer)) == end->checksum;
}

/* Loads the block around an offset, and gives the offset of the next. */
static uint64_t load_block_at(struct sparse_section *sparse, uint64_t offset)
{
    pass_on_to(sparse, offset);
    size_t block =
        count_up_to(sparse->restarts.items, restart_count(sparse), sizeof(struct restart), offset) -
        1;
    if (!*vector_slot(&sparse->is_loaded, block)) {
        inflate_block(sparse, restart_at(sparse, block), &(struct restart){0});
        note_loaded(sparse, block);
    }
    return restart_at(sparse, block + 1)->offset;
}

void sparse_section_load(struct sparse_section *sparse, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset; sparse && at < sparse->size && at - offset < size;)
        at = load_block_at(sparse, at);
}

const char *sparse_section_load_text(struct sparse_section *sparse, const char *text)
{
    uint64_t offset = sparse ? (uintptr_t)text - (uintptr_t)sparse->contents : 0;

    while (sparse && offset < sparse->size) {
        uint64_t end = load_block_at(sparse, offset);
        if (memchr(sparse->contents + offset, '\0', end - offset))
            break;
        offset = end;
    }
    return text;
}

void sparse_section_restore(struct sparse_section *sparse, uint64_t offset, struct bytes copy)
{
    if (!sparse || offset >= sparse->size)
        return;
    memcpy(sparse->contents + offset, copy.data, MIN(copy.size, sparse->size - offset));
    sparse->loaded_size += copy.size + (size_t)getpagesize();
}

void sparse_section_trim(struct sparse_section *sparse, size_t most_blocks)
{
    if (sparse && sparse->loaded_size > most_blocks * sparse->block_size)
        unload(sparse);
}
