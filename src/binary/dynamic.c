#include "binary/dynamic.h"

#include <sys/param.h>

static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
    struct cursor cursor = cursor_from(image_bytes_at(image, segment->p_vaddr), 0);
    Elf64_Dyn entry;

    while (cursor_copy(&cursor, &entry, sizeof entry) && entry.d_tag != DT_NULL) {
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    }
    return 0;
}

static struct bytes table_of(const struct image *image, int64_t tag)
{
    uint64_t link_address = dynamic_value(image, tag);

    return link_address ? image_bytes_at(image, link_address) : (struct bytes){0};
}

/* The GNU table holds no count. Its last symbol ends the chain of the highest bucket. */
static uint64_t count_in_gnu_hash(struct bytes table)
{
    struct cursor cursor = cursor_from(table, 0);
    uint32_t bucket_count = cursor_u32(&cursor);
    uint64_t first_hashed = cursor_u32(&cursor);
    uint64_t filter_words = cursor_u32(&cursor);
    uint64_t last = 0;

    cursor_take(&cursor, sizeof(uint32_t) + filter_words * sizeof(uint64_t));
    for (uint32_t i = 0; i < bucket_count && !cursor.failed; i++) {
        uint32_t chain_start = cursor_u32(&cursor);
        last = MAX(last, chain_start);
    }
    if (last < first_hashed)
        return first_hashed;
    cursor_take(&cursor, (last - first_hashed) * sizeof(uint32_t));
    while (!(cursor_u32(&cursor) & 1) && !cursor.failed)
        last++;
    return cursor.failed ? 0 : last + 1;
}

static uint64_t count_symbols(const struct image *image)
{
    struct bytes classic_hash = table_of(image, DT_HASH);
    struct cursor chain_count = cursor_from(classic_hash, sizeof(uint32_t));

    return classic_hash.size ? cursor_u32(&chain_count)
                             : count_in_gnu_hash(table_of(image, DT_GNU_HASH));
}

void add_dynamic_sections(struct image *image)
{
    if (!image->is_native || !image_segment(image, PT_DYNAMIC))
        return;
    struct bytes names = table_of(image, DT_STRTAB);
    struct bytes symbols = table_of(image, DT_SYMTAB);
    uint64_t names_size = dynamic_value(image, DT_STRSZ);
    uint64_t symbols_size = count_symbols(image) * sizeof(Elf64_Sym);

    names.size = MIN(names.size, names_size);
    symbols.size = MIN(symbols.size, symbols_size);
    uint32_t names_index = vector_push(
        &image->sections, {.name = ".dynstr", .header.sh_type = SHT_STRTAB, .bytes = names});
    Elf64_Shdr header = {
        .sh_type = SHT_DYNSYM, .sh_link = names_index, .sh_entsize = sizeof(Elf64_Sym)};
    vector_push(&image->sections, {.name = ".dynsym", .header = header, .bytes = symbols});
}

void restore_link_addresses(void *dynamic_segment, size_t size, uint64_t bias)
{
    Elf64_Dyn entry;

    for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, (char *)dynamic_segment + at, sizeof entry);
        bool is_needed = entry.d_tag == DT_STRTAB || entry.d_tag == DT_SYMTAB ||
                         entry.d_tag == DT_HASH || entry.d_tag == DT_GNU_HASH;
        if (is_needed && entry.d_un.d_ptr >= bias)
            entry.d_un.d_ptr -= bias;
        memcpy((char *)dynamic_segment + at, &entry, sizeof entry);
    }
}
