#include "record/address_space.h"

#include "base/order.h"
#include "base/text.h"
#include "record/jit_code.h"

static uint32_t jit_module_of(struct modules *modules, struct address_space *space)
{
    if (!space->jit_module)
        space->jit_module = jit_code_create(modules, space->pid, space->start_ns) + 1;
    return space->jit_module - 1;
}

static void make_jit_range(struct modules *modules, struct address_space *space,
                           struct code_range *range)
{
    range->owner = jit_module_of(modules, space);
    range->module = module_of(modules, range)->unwind;
    range->bias = 0;
}

void address_space_clear(struct modules *modules, struct address_space *space)
{
    if (space->jit_module)
        jit_code_end(modules, modules->all.items[space->jit_module - 1]);
    space->jit_module = 0;
    space->is_doubtful = false;
    vector_deinit(&space->code);
    map_deinit(&space->noted_mappings);
}

void address_space_inherit(struct modules *modules, struct address_space *space,
                           const struct address_space *parent)
{
    space->is_doubtful = parent->is_doubtful;
    vector_append(&space->code, parent->code.items, parent->code.count);
    vector_each (range, &space->code) {
        if (range->owner + 1 == parent->jit_module)
            make_jit_range(modules, space, range);
    }
}

void address_space_forget_mappings(struct address_space *space)
{
    space->code.count = 0;
    space->is_doubtful = false;
}

/* Puts a range in place of whatever it overlaps, keeping the parts that stick out. */
static void insert_range(code_map *code, struct code_range range)
{
    size_t first = vector_count_up_to(code, range.start);
    size_t end = vector_count_up_to(code, range.end - 1);
    struct code_range pieces[3];
    size_t count = 0;

    if (first && code->items[first - 1].end > range.start)
        first--;
    if (first < end && code->items[first].start < range.start) {
        pieces[count] = code->items[first];
        pieces[count++].end = range.start;
    }
    pieces[count++] = range;
    if (first < end && code->items[end - 1].end > range.end) {
        pieces[count] = code->items[end - 1];
        pieces[count].file_offset += range.end - pieces[count].start;
        pieces[count++].start = range.end;
    }
    vector_splice(code, first, end - first, pieces, count);
}

static bool is_anonymous(const char *path)
{
    if (*path != '/')
        return strcmp(path, "[vdso]") != 0 && strcmp(path, "[vsyscall]") != 0;
    return starts_with(path, "//anon") || starts_with(path, "/anon_hugepage") ||
           starts_with(path, "/dev/zero") || starts_with(path, "/SYSV");
}

static bool is_covered(const code_map *code, const struct code_range *range)
{
    const struct code_range *known = vector_floor(code, range->end - 1);

    return known && known->end > range->start;
}

void address_space_map(struct modules *modules, struct address_space *space,
                       const struct record *record)
{
    const struct mapping_record *mapping = &record->mapping;
    struct code_range range = {.start = mapping->start,
                               .end = mapping->start + mapping->size,
                               .file_offset = mapping->file_offset};

    if (range.end <= range.start)
        return;
    if (is_jit_dump(mapping->path)) {
        uint32_t index = jit_module_of(modules, space);
        jit_code_add_dump(modules->all.items[index]->jit, mapping->path);
        return;
    }
    if (mapping->only_if_unmapped && is_covered(&space->code, &range)) {
        /* JIT code grows at its ends. */
        const struct code_range *known = vector_floor(&space->code, range.end - 1);
        if (!is_anonymous(mapping->path) || known->owner + 1 != space->jit_module)
            return;
    }
    if (is_anonymous(mapping->path))
        make_jit_range(modules, space, &range);
    else
        range.owner = modules_for_mapping(modules, record);
    insert_range(&space->code, range);
}

void address_space_load_range(struct modules *modules, struct address_space *space, uint32_t tid,
                              struct code_range *range)
{
    (void)tid;
    if (!modules_load_range(modules, range))
        make_jit_range(modules, space, range);
}
