#include "binary/frame_table.h"

#include "base/order.h"
#include "binary/section.h"

#include <dwarf.h>
#include <sys/param.h>

#define FORMAT_MASK 0x0f
#define APPLICATION_MASK 0x70

struct header_pair {
    int32_t start;
    int32_t entry;
};

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, uint64_t own_address)
{
    uint64_t base = (encoding & APPLICATION_MASK) == DW_EH_PE_pcrel ? own_address : 0;

    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return base + cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return base + cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_uleb128:
        return base + cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)cursor_sleb(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static void read_search_table(struct frame_table *table, const Elf64_Phdr *segment)
{
    struct cursor cursor = cursor_from(image_bytes_at(table->image, segment->p_vaddr), 0);
    uint8_t version = cursor_u8(&cursor);
    uint8_t frame_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor);
    uint8_t pair_encoding = cursor_u8(&cursor);
    uint64_t frame_address = read_encoded(&cursor, frame_encoding, segment->p_vaddr + 4);

    if (cursor.failed || version != 1)
        return;
    table->eh_frame.link_address = frame_address;
    table->eh_frame.bytes = image_bytes_at(table->image, frame_address);
    uint64_t count = read_encoded(&cursor, count_encoding, 0);
    if (pair_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
        count <= cursor.left / sizeof(struct header_pair)) {
        table->header_address = segment->p_vaddr;
        table->sorted_pairs =
            (struct bytes){.data = cursor.at, .size = count * sizeof(struct header_pair)};
    }
}

void frame_table_init(struct frame_table *table, const struct image *image)
{
    *table = (struct frame_table){.image = image, .eh_frame.is_eh_frame = true};

    const Elf64_Phdr *header = image_segment(image, PT_GNU_EH_FRAME);
    if (header)
        read_search_table(table, header);
    const struct section *section =
        table->sorted_pairs.size ? NULL : image_section(image, ".eh_frame");
    if (section) {
        table->eh_frame.bytes = section->bytes;
        table->eh_frame.link_address = section->header.sh_addr;
    }
}

void frame_table_deinit(struct frame_table *table)
{
    vector_deinit(&table->eh_frame.index);
    vector_deinit(&table->debug_frame.index);
    vector_deinit(&table->inflated);
}

static bool read_augmentation(const char *letters, struct cursor data, struct frame_common *common)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            common->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'P')
            read_encoded(&data, cursor_u8(&data), 0);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'S')
            common->is_signal_frame = true;
    }
    return !data.failed;
}

static bool read_common(const struct frame_section *section, uint64_t offset,
                        struct frame_common *common)
{
    struct cursor rest = cursor_from(section->bytes, offset);
    size_t offset_size;
    struct cursor record = cursor_dwarf_record(&rest, &offset_size);

    cursor_take(&record, section->is_eh_frame ? 4 : offset_size);
    uint8_t version = cursor_u8(&record);
    const char *augmentation = cursor_text(&record);
    if (version >= 4)
        cursor_take(&record, 2); /* the sizes of an address and of a segment selector */
    *common = (struct frame_common){.has_augmentation_data = *augmentation == 'z'};
    common->code_alignment = cursor_uleb(&record);
    common->data_alignment = cursor_sleb(&record);
    common->return_column = version == 1 ? cursor_u8(&record) : cursor_uleb(&record);

    struct cursor data = cursor_split(&record, *augmentation == 'z' ? cursor_uleb(&record) : 0);
    common->program = record;
    return !record.failed && read_augmentation(augmentation, data, common);
}

/* False for a CIE too. */
static bool read_entry(struct frame_section *section, uint64_t offset, struct frame_entry *entry)
{
    struct cursor rest = cursor_from(section->bytes, offset);
    size_t offset_size;
    struct cursor record = cursor_dwarf_record(&rest, &offset_size);

    if (record.failed)
        return false;
    uint64_t id_offset = (uint64_t)(record.at - section->bytes.data);
    uint64_t id = cursor_integer(&record, section->is_eh_frame ? 4 : offset_size);
    if (section->is_eh_frame ? id == 0 : id == UINT32_MAX || id == UINT64_MAX)
        return false;

    uint64_t common_offset = section->is_eh_frame ? id_offset - id : id;
    if (!section->has_last_common || section->last_common_offset != common_offset) {
        section->last_common_offset = common_offset;
        section->has_last_common = read_common(section, common_offset, &section->last_common);
    }
    entry->common = section->last_common;

    uint8_t encoding = entry->common.pointer_encoding;
    uint64_t own_address = section->link_address + (uint64_t)(record.at - section->bytes.data);
    entry->range.start = read_encoded(&record, encoding, own_address);
    entry->range.end = entry->range.start + read_encoded(&record, encoding & FORMAT_MASK, 0);
    if (entry->common.has_augmentation_data)
        cursor_take(&record, cursor_uleb(&record));
    entry->program = record;
    return section->has_last_common && !record.failed;
}

static void build_index(struct frame_section *section)
{
    struct cursor rest = cursor_from(section->bytes, 0);

    while (rest.left) {
        uint64_t offset = section->bytes.size - rest.left;
        size_t offset_size;
        struct frame_entry entry;
        cursor_dwarf_record(&rest, &offset_size);
        /* The linker leaves the entries of discarded functions at address zero. */
        if (read_entry(section, offset, &entry) && entry.range.start &&
            entry.range.end > entry.range.start)
            vector_push(&section->index, {.start = entry.range.start, .offset = offset});
    }
    vector_sort_by_key(&section->index);
    section->is_indexed = true;
}

/* Each search gives the last entry that starts at or before the address, and ends `gap` at the
 * next. */
static bool search_index(struct frame_section *section, uint64_t address, struct frame_entry *entry,
                         struct address_range *gap)
{
    if (!section->is_indexed)
        build_index(section);
    size_t next = vector_count_up_to(&section->index, address);
    if (next < section->index.count)
        gap->end = MIN(gap->end, section->index.items[next].start);
    return next && read_entry(section, section->index.items[next - 1].offset, entry);
}

static struct header_pair pair_at(const struct frame_table *table, size_t index)
{
    struct header_pair pair;

    memcpy(&pair, table->sorted_pairs.data + index * sizeof pair, sizeof pair);
    return pair;
}

static bool search_header(struct frame_table *table, uint64_t address, struct frame_entry *entry,
                          struct address_range *gap)
{
    int64_t wanted = (int64_t)(address - table->header_address);
    size_t total = table->sorted_pairs.size / sizeof(struct header_pair);
    size_t low = 0;

    for (size_t count = total; count > 1;) {
        size_t half = count / 2;
        /* The table is rarely in the cache. Ask now for what the step after next may read. */
        for (size_t eighth = 1; eighth < 8; eighth += 2)
            __builtin_prefetch(table->sorted_pairs.data +
                               (low + count * eighth / 8) * sizeof(struct header_pair));
        if (pair_at(table, low + half).start <= wanted)
            low += half;
        count -= half;
    }
    size_t next = low + (pair_at(table, low).start <= wanted);
    if (next < total)
        gap->end = table->header_address + (uint64_t)pair_at(table, next).start;
    uint64_t entry_address = table->header_address + (uint64_t)pair_at(table, low).entry;
    return read_entry(&table->eh_frame, entry_address - table->eh_frame.link_address, entry);
}

static bool search_debug_frame(struct frame_table *table, uint64_t address,
                               struct frame_entry *entry, struct address_range *gap)
{
    if (!table->debug_frame.is_indexed) {
        const struct section *section = image_debug_section(table->image, "frame");
        table->debug_frame.bytes = section_contents(section, &table->inflated);
    }
    return search_index(&table->debug_frame, address, entry, gap);
}

static bool covers(const struct frame_entry *entry, uint64_t address, struct address_range *gap)
{
    if (entry->range.end <= address)
        gap->start = MAX(gap->start, entry->range.end);
    return range_contains(entry->range, address);
}

bool frame_table_find(struct frame_table *table, uint64_t link_address, struct frame_entry *entry)
{
    struct address_range gap = {.start = 0, .end = UINT64_MAX};
    bool found = table->sorted_pairs.size
                     ? search_header(table, link_address, entry, &gap)
                     : search_index(&table->eh_frame, link_address, entry, &gap);

    if (found && covers(entry, link_address, &gap))
        return true;
    if (search_debug_frame(table, link_address, entry, &gap) && covers(entry, link_address, &gap))
        return true;
    entry->range = gap;
    return false;
}
