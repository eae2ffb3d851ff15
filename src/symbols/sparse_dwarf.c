#include "symbols/sparse_dwarf.h"

#include "base/order.h"

#include <sys/param.h>

#define HEAD_SIZE 256
#define LONGEST_LENGTH_FIELD 12
#define KEPT_BLOCKS 2
#define KEPT_STRING_BLOCKS 8
/* Each unit has strings all over their section, which are worth keeping if many units are read. */
#define KEPT_STRING_BLOCKS_WHEN_COLD 128

struct unit_head {
    uint64_t offset;
    uint64_t size; /* of the whole unit */
    uint8_t bytes[HEAD_SIZE];
};

void sparse_dwarf_deinit(struct sparse_dwarf *sparse)
{
    sparse_section_destroy(sparse->info);
    sparse_section_destroy(sparse->strings);
    sparse_section_destroy(sparse->lines);
    vector_deinit(&sparse->unit_heads);
    *sparse = (struct sparse_dwarf){0};
}

/* Of the unit or line table at an offset, with its length field; zero if it is malformed. */
static uint64_t record_size(struct sparse_section *section, uint64_t offset)
{
    struct bytes contents = sparse_section_contents(section);
    struct cursor cursor = cursor_from(contents, offset);
    size_t offset_size;

    sparse_section_load(section, offset, LONGEST_LENGTH_FIELD);
    cursor_dwarf_record(&cursor, &offset_size);
    return cursor.failed ? 0 : contents.size - offset - cursor.left;
}

static void find_unit_heads(struct sparse_dwarf *sparse)
{
    struct bytes contents = sparse_section_contents(sparse->info);

    for (struct unit_head head = {0}; (head.size = record_size(sparse->info, head.offset));) {
        sparse_section_load(sparse->info, head.offset, HEAD_SIZE);
        memcpy(head.bytes, contents.data + head.offset, MIN(head.size, HEAD_SIZE));
        vector_append(&sparse->unit_heads, &head, sizeof head);
        head.offset += head.size;
        sparse_section_trim(sparse->info, KEPT_BLOCKS);
    }
}

static bool index_section(struct sparse_section *section, struct cache *cache, uint64_t key)
{
    byte_vector *restarts = section ? sparse_section_restarts(section) : NULL;

    if (!section || (!restarts->count && cache_get(cache, key, restarts)))
        return true;
    if (!sparse_section_check(section))
        return false;
    cache_put(cache, key, restarts);
    return true;
}

bool sparse_dwarf_index(struct sparse_dwarf *sparse, struct cache *cache)
{
    bool lacks_heads = sparse->info && !cache_get(cache, FIRST_SPARSE_KEY, &sparse->unit_heads);

    sparse->is_cold = lacks_heads;
    if (lacks_heads)
        find_unit_heads(sparse);
    if (!index_section(sparse->info, cache, FIRST_SPARSE_KEY + 1))
        return false;
    if (lacks_heads)
        cache_put(cache, FIRST_SPARSE_KEY, &sparse->unit_heads);
    return index_section(sparse->strings, cache, FIRST_SPARSE_KEY + 2) &&
           index_section(sparse->lines, cache, FIRST_SPARSE_KEY + 3);
}

static size_t unit_count(const struct sparse_dwarf *sparse)
{
    return sparse->unit_heads.count / sizeof(struct unit_head);
}

static const struct unit_head *head_at(const struct sparse_dwarf *sparse, size_t index)
{
    return (const struct unit_head *)sparse->unit_heads.items + index;
}

static void restore_head(const struct sparse_dwarf *sparse, const struct unit_head *head)
{
    sparse_section_trim(sparse->info, KEPT_BLOCKS);
    sparse_section_restore(sparse->info, head->offset,
                           (struct bytes){.data = head->bytes, .size = MIN(head->size, HEAD_SIZE)});
}

/* NULL for a DIE of another file. */
static const struct unit_head *head_of(const struct sparse_dwarf *sparse, const Dwarf_Die *die)
{
    if (!sparse->info)
        return NULL;
    struct bytes contents = sparse_section_contents(sparse->info);
    uint64_t offset = (uintptr_t)die->addr - (uintptr_t)contents.data;
    size_t count =
        count_up_to(sparse->unit_heads.items, unit_count(sparse), sizeof(struct unit_head), offset);
    return count && offset < contents.size ? head_at(sparse, count - 1) : NULL;
}

/* A DIE that the head cuts short goes on as zeroes, and so still ends beyond it. */
static void complete_root(const struct sparse_dwarf *sparse, const struct unit_head *head,
                          Dwarf_Die root)
{
    const uint8_t *head_end = sparse_section_contents(sparse->info).data + head->offset + HEAD_SIZE;
    Dwarf_Die child;

    if (head->size > HEAD_SIZE &&
        (dwarf_child(&root, &child) != 0 || (const uint8_t *)child.addr >= head_end))
        sparse_section_load(sparse->info, head->offset, head->size);
}

void sparse_dwarf_introduce_units(const struct sparse_dwarf *sparse, Dwarf *dwarf)
{
    Dwarf_CU *unit = NULL;

    for (size_t i = 0; i < unit_count(sparse); i++) {
        restore_head(sparse, head_at(sparse, i));
        if (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) != 0)
            break;
    }
}

void sparse_dwarf_load_root(const struct sparse_dwarf *sparse, Dwarf_Die *root)
{
    const struct unit_head *head = head_of(sparse, root);

    if (head) {
        restore_head(sparse, head);
        complete_root(sparse, head, *root);
    }
}

void sparse_dwarf_load_unit(const struct sparse_dwarf *sparse, const Dwarf_Die *die)
{
    const struct unit_head *head = head_of(sparse, die);

    if (head)
        sparse_section_load(sparse->info, head->offset, head->size);
}

void sparse_dwarf_load_line_table(const struct sparse_dwarf *sparse, uint64_t offset)
{
    if (sparse->lines)
        sparse_section_load(sparse->lines, offset, record_size(sparse->lines, offset));
}

void sparse_dwarf_trim(const struct sparse_dwarf *sparse)
{
    sparse_section_trim(sparse->info, KEPT_BLOCKS);
    sparse_section_trim(sparse->lines, KEPT_BLOCKS);
}

void sparse_dwarf_trim_strings(const struct sparse_dwarf *sparse)
{
    sparse_section_trim(sparse->strings,
                        sparse->is_cold ? KEPT_STRING_BLOCKS_WHEN_COLD : KEPT_STRING_BLOCKS);
}
