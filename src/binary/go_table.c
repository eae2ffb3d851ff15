#include "binary/go_table.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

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

static struct bytes rest_from(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_from(bytes, offset);

    return (struct bytes){cursor.at, cursor.left};
}

void go_table_init(struct go_table *table, const struct image *image)
{
    const struct section *section = image_section(image, ".gopclntab");
    const struct section *text = image_section(image, ".text");
    struct table_header header;

    *table = (struct go_table){0};
    section = section ? section : image_section(image, ".data.rel.ro.gopclntab");
    if (!section || !text)
        return;
    struct cursor cursor = cursor_from(section->bytes, 0);
    if (!cursor_copy(&cursor, &header, sizeof header) || header.pointer_size != sizeof(uint64_t) ||
        (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20))
        return;
    /* Beside C code, Go's own starts somewhere inside .text, and only the header says where. */
    if (!header.text_start && image_segment(image, PT_GNU_EH_FRAME))
        return;
    *table = (struct go_table){
        .function_count = header.function_count,
        .text_start = header.text_start ? header.text_start : text->header.sh_addr,
        .instruction_size = header.instruction_size,
        .flags_offset = sizeof(struct function_header) + (header.magic == MAGIC_GO_1_20 ? 5 : 1),
        .names = rest_from(section->bytes, header.names),
        .values = rest_from(section->bytes, header.values),
        .functions = rest_from(section->bytes, header.functions),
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
