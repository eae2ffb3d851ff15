#include "binary/go_table.h"

#include "binary/section.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

/* The runtime's `moduledata` begins with a pointer to the table. This is an offset in it. */
#define MODULE_TEXT_START (22 * sizeof(uint64_t))

struct table_header {
    uint32_t magic;
    uint16_t padding;
    uint8_t instruction_size;
    uint8_t pointer_size;
    uint64_t function_count;
    uint64_t file_count;
    uint64_t text_start;
    uint64_t names;
    uint64_t units;
    uint64_t files;
    uint64_t values;
    uint64_t functions;
};

struct function_header {
    uint32_t start;
    uint32_t name;
    uint32_t argument_size;
    uint32_t defer_return;
    uint32_t frame_sizes;
    uint32_t files;
    uint32_t lines;
    uint32_t data_count;
    uint32_t unit;
};

static const struct section *relocations_of(const struct image *image)
{
    const struct section *section = image_section(image, ".rela.dyn");

    return section ? section : image_section(image, ".rela"); /* as Go's own linker names it */
}

/* A pointer in the image's data. lld leaves a position-independent one to its relocation. */
static uint64_t pointer_at(const struct image *image, uint64_t link_address)
{
    struct cursor stored = cursor_from(image_bytes_at(image, link_address), 0);
    uint64_t pointer = cursor_u64(&stored);
    const struct section *section = pointer ? NULL : relocations_of(image);
    struct cursor relocations = cursor_from(section ? section->bytes : (struct bytes){0}, 0);

    for (Elf64_Rela relocation; cursor_copy(&relocations, &relocation, sizeof relocation);) {
        if (relocation.r_offset == link_address)
            return (uint64_t)relocation.r_addend;
    }
    return pointer;
}

static bool read_header(struct bytes bytes, struct table_header *header)
{
    struct cursor cursor = cursor_from(bytes, 0);

    return cursor_copy(&cursor, header, sizeof *header) &&
           (header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) && !header->padding &&
           header->pointer_size == sizeof(uint64_t) && header->names >= sizeof *header &&
           header->names < header->values && header->values < header->functions &&
           header->functions < bytes.size;
}

/* The table's link address, or zero. The system's linker, which Go uses for cgo, merges the table
 * of a position-independent program into .data.rel.ro. */
static uint64_t find_table(const struct image *image)
{
    const struct section *section = image_section(image, ".gopclntab");
    struct table_header header;

    if (!section)
        section = image_section(image, ".data.rel.ro.gopclntab");
    if (!section && image_section(image, ".go.buildinfo"))
        section = image_section(image, ".data.rel.ro");
    for (size_t at = 0; section && at < section->bytes.size; at += sizeof(uint64_t)) {
        if (read_header(bytes_from(section->bytes, at), &header))
            return section->header.sh_addr + at;
    }
    return 0;
}

/* Where Go's code starts, which beside C code is somewhere inside .text. Since Go 1.26 only the
 * runtime's `moduledata` says so, and that has a section of its own. */
static uint64_t find_text_start(const struct image *image, uint64_t table_address)
{
    const struct section *module = image_section(image, ".go.module");

    if (module && pointer_at(image, module->header.sh_addr) == table_address)
        return pointer_at(image, module->header.sh_addr + MODULE_TEXT_START);
    return pointer_at(image, table_address + offsetof(struct table_header, text_start));
}

void go_table_init(struct go_table *table, const struct image *image)
{
    uint64_t address = find_table(image);
    struct bytes bytes = image_bytes_at(image, address);
    uint64_t text_start = address ? find_text_start(image, address) : 0;
    struct table_header header;

    *table = (struct go_table){0};
    if (!text_start || !read_header(bytes, &header))
        return;
    *table = (struct go_table){
        .function_count = header.function_count,
        .text_start = text_start,
        .instruction_size = header.instruction_size,
        .flags_offset = sizeof(struct function_header) + (header.magic == MAGIC_GO_1_20 ? 5 : 1),
        .names = bytes_from(bytes, header.names),
        .values = bytes_from(bytes, header.values),
        .functions = bytes_from(bytes, header.functions),
    };
}

static uint32_t word_at(struct bytes bytes, uint64_t index)
{
    struct cursor cursor = cursor_from(bytes, index * sizeof(uint32_t));

    return cursor_u32(&cursor);
}

static const char *text_at(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_from(bytes, offset);

    return cursor_text(&cursor);
}

/* Runs a list of (change of value, length of code) pairs up to an offset in the function. */
static int32_t value_at(const struct go_table *table, uint32_t list, uint64_t offset)
{
    struct cursor cursor = cursor_from(table->values, list);
    uint32_t value = UINT32_MAX;

    for (uint64_t end = 0; list && cursor.left;) {
        uint32_t change = (uint32_t)cursor_uleb(&cursor);
        if (!change && end)
            break;
        value += change >> 1 ^ -(change & 1);
        end += cursor_uleb(&cursor) * table->instruction_size;
        if (offset < end)
            return (int32_t)value;
    }
    return -1;
}

bool go_table_find(const struct go_table *table, uint64_t link_address, struct go_place *place)
{
    uint64_t offset = link_address - table->text_start;
    uint64_t index = 0;

    for (uint64_t count = table->function_count; count > 1; count -= count / 2) {
        if (word_at(table->functions, (index + count / 2) * 2) <= offset)
            index += count / 2;
    }
    place->range.start = table->text_start + word_at(table->functions, index * 2);
    place->range.end = table->text_start + word_at(table->functions, index * 2 + 2);
    if (!range_contains(place->range, link_address))
        return false;

    uint64_t header_offset = word_at(table->functions, index * 2 + 1);
    struct cursor cursor = cursor_from(table->functions, header_offset);
    struct cursor flags_cursor = cursor_from(table->functions, header_offset + table->flags_offset);
    struct function_header header;
    if (!cursor_copy(&cursor, &header, sizeof header))
        return false;

    uint8_t flags = cursor_u8(&flags_cursor);
    uint64_t inside = link_address - place->range.start;
    place->function = text_at(table->names, header.name);
    place->frame_size = value_at(table, header.frame_sizes, inside);
    place->is_outermost = flags & FLAG_TOP_FRAME;
    place->switches_stack = flags & FLAG_WRITES_SP;
    return true;
}
