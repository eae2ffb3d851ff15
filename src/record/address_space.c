#include "record/address_space.h"

#include "base/order.h"
#include "base/text.h"
#include "record/jit_code.h"
#include "record/module_file.h"

#include <sys/param.h>

/* A JIT compiler may map thousands of ranges, and each search reads the list of them all. */
#define MAX_VAIN_SEARCHES 8

static uint32_t jit_module_of(struct modules *modules, struct address_space *space)
{
    if (!space->jit_module)
        space->jit_module = jit_code_create(modules, space->pid, space->start_ns) + 1;
    return space->jit_module - 1;
}

struct jit_code *address_space_jit(struct modules *modules, struct address_space *space)
{
    uint32_t index = jit_module_of(modules, space);

    return modules->all.items[index]->jit;
}

static bool is_anonymous(const struct address_space *space, const struct code_range *range)
{
    return range->owner + 1 == space->jit_module;
}

static void unwind_as_jit(struct modules *modules, struct address_space *space,
                          struct code_range *range)
{
    uint32_t index = jit_module_of(modules, space);

    range->module = modules->all.items[index]->unwind;
    range->bias = 0;
}

void address_space_clear(struct modules *modules, struct address_space *space)
{
    if (space->jit_module)
        jit_code_end(modules, modules->all.items[space->jit_module - 1]);
    space->jit_module = 0;
    space->program = (struct code_range){0};
    space->vain_searches = 0;
    space->is_doubtful = false;
    vector_deinit(&space->code);
    map_deinit(&space->noted_mappings);
}

/* The preload engine shows JIT code only once it has been sampled, which the parent's may not be.
 */
static void inherit_unseen_jit_code(struct modules *modules, struct address_space *space,
                                    const struct address_space *parent)
{
    if (!modules->is_live || !parent->program.end ||
        !may_have_jit_names(parent->pid, module_of(modules, &parent->program)->root))
        return;
    uint32_t index = jit_code_create(modules, parent->pid, parent->start_ns);
    struct loaded_module *parents_jit = modules->all.items[index];
    jit_code_inherit(address_space_jit(modules, space), parents_jit->jit, space->start_ns);
    jit_code_end(modules, parents_jit);
}

void address_space_inherit(struct modules *modules, struct address_space *space,
                           const struct address_space *parent)
{
    space->is_doubtful = parent->is_doubtful;
    space->program = parent->program;
    space->vain_searches = parent->vain_searches;
    vector_append(&space->code, parent->code.items, parent->code.count);
    if (!parent->jit_module) {
        inherit_unseen_jit_code(modules, space, parent);
        return;
    }
    const struct loaded_module *parents_jit = modules->all.items[parent->jit_module - 1];
    jit_code_inherit(address_space_jit(modules, space), parents_jit->jit, space->start_ns);
    vector_each (range, &space->code) {
        if (is_anonymous(parent, range))
            range->owner = jit_module_of(modules, space);
        if (range->module == parents_jit->unwind)
            unwind_as_jit(modules, space, range);
    }
}

void address_space_forget_mappings(struct address_space *space)
{
    space->code.count = 0;
    space->is_doubtful = false;
}

static struct code_range part_of(struct code_range range, uint64_t start, uint64_t end)
{
    range.file_offset += start - range.start;
    range.start = start;
    range.end = end;
    return range;
}

/* Clears the addresses of a range, keeping the parts of others that stick out, and perhaps puts the
 * range in their place. */
static void replace_ranges(code_map *code, struct code_range range, bool keeps_range)
{
    size_t first = vector_count_up_to(code, range.start);
    size_t end = vector_count_up_to(code, range.end - 1);
    struct code_range pieces[3];
    size_t count = 0;

    if (first && code->items[first - 1].end > range.start)
        first--;
    if (first < end && code->items[first].start < range.start)
        pieces[count++] = part_of(code->items[first], code->items[first].start, range.start);
    if (keeps_range)
        pieces[count++] = range;
    if (first < end && code->items[end - 1].end > range.end)
        pieces[count++] = part_of(code->items[end - 1], range.end, code->items[end - 1].end);
    vector_splice(code, first, end - first, pieces, count);
}

static struct code_range range_of(const struct mapping_record *mapping)
{
    return (struct code_range){.start = mapping->start,
                               .end = mapping->start + mapping->size,
                               .file_offset = mapping->file_offset};
}

/* A mapping that was seen later than the stream's present must not replace what the stream has
 * shown. JIT code grows at its ends, though. */
static bool comes_too_early(const struct address_space *space, const struct mapping_record *mapping)
{
    const struct code_range *known = vector_floor(&space->code, mapping->start + mapping->size - 1);

    return mapping->only_if_unmapped && known && known->end > mapping->start &&
           !(is_anonymous_memory(mapping->path) && is_anonymous(space, known));
}

void address_space_map(struct modules *modules, struct address_space *space,
                       const struct record *record)
{
    const struct mapping_record *mapping = &record->mapping;
    struct code_range range = range_of(mapping);

    if (range.end <= range.start)
        return;
    if (announces_jit_names(mapping->path)) {
        jit_code_add_announced(address_space_jit(modules, space), mapping->path);
        return;
    }
    if (comes_too_early(space, mapping))
        return;
    range.owner = is_anonymous_memory(mapping->path) ? jit_module_of(modules, space)
                                                     : modules_for_mapping(modules, record);
    /* Code that takes the place of a file's is worth a search, however many have been in vain. */
    const struct code_range *replaced = vector_floor(&space->code, range.end - 1);
    if (replaced && replaced->end > range.start && !is_anonymous(space, replaced) &&
        !module_of(modules, replaced)->is_not_elf)
        space->vain_searches = 0;
    if (!space->program.end && !is_anonymous(space, &range))
        space->program = range;
    replace_ranges(&space->code, range, true);
}

void address_space_unmap(struct address_space *space, const struct record *record)
{
    struct code_range range = range_of(&record->mapping);

    if (range.start < range.end)
        replace_ranges(&space->code, range, false);
}

/* Loads the range that was found from the file that its header is mapped from. */
static bool load_from_file(struct modules *modules, uint32_t tid, const struct loaded_code *found,
                           struct code_range *range)
{
    struct record record = {.kind = RECORD_MAPPING, .tid = tid, .time_ns = now()};

    range->file_offset = found->header_offset + found->offset;
    record.mapping = (struct mapping_record){.start = range->start,
                                             .size = range->end - range->start,
                                             .file_offset = range->file_offset,
                                             .path = found->path,
                                             .inode = found->inode};
    range->owner = modules_for_mapping(modules, &record);
    return modules_load_range(modules, range);
}

/* `wanted` is the build ID that the stream gave for the range, if any. */
static bool load_from_memory(struct modules *modules, uint32_t tid, const struct loaded_code *found,
                             const struct build_id *wanted, struct code_range *range)
{
    range->file_offset = found->offset;
    range->owner = modules_for_loaded_code(modules, tid, found);
    return modules_load_range(modules, range) &&
           (!wanted->size || build_id_equal(wanted, &module_of(modules, range)->build_id));
}

/* Replaces the range, or a part of it, if a header is found for it. */
static enum code_origin search_memory(struct modules *modules, struct address_space *space,
                                      uint32_t tid, const struct code_range *range)
{
    const struct loaded_module *module = module_of(modules, range);
    bool is_likely_jit = is_anonymous(space, range) || module->is_not_elf;
    struct address_range code = {.start = range->start, .end = range->end};
    struct loaded_code found;

    if (!modules->is_live || (is_likely_jit && space->vain_searches >= MAX_VAIN_SEARCHES))
        return CODE_UNREADABLE;
    enum code_origin origin =
        find_loaded_code(tid, code, is_anonymous(space, range) ? NULL : module->path, &found);
    if (origin != CODE_IN_ELF && origin != CODE_IN_PE) {
        space->vain_searches++;
        return origin;
    }
    struct code_range part = {.start = found.range.start, .end = found.range.end};
    /* If the stream's own file did not serve, the same path is no better now. */
    bool may_be_in_file = found.inode && (is_likely_jit || !strstr(found.path, module->path));
    bool is_loaded = may_be_in_file && load_from_file(modules, tid, &found, &part);
    if (origin == CODE_IN_PE) {
        if (!may_be_in_file)
            return CODE_BARE;
        module_of(modules, &part)->is_not_elf = true;
        unwind_as_jit(modules, space, &part);
    } else if (!is_loaded && !load_from_memory(modules, tid, &found, &module->build_id, &part)) {
        return CODE_UNREADABLE;
    }
    replace_ranges(&space->code, part, true);
    return origin;
}

/* Programs move their own code onto huge pages by mapping anonymous memory over it. */
static bool restore_program(struct modules *modules, struct address_space *space,
                            const struct code_range *range)
{
    struct code_range part = part_of(space->program, MAX(range->start, space->program.start),
                                     MIN(range->end, space->program.end));

    if (part.start >= part.end || !modules_load_range(modules, &part))
        return false;
    replace_ranges(&space->code, part, true);
    return true;
}

void address_space_load_range(struct modules *modules, struct address_space *space, uint32_t tid,
                              struct code_range *range)
{
    struct loaded_module *module = module_of(modules, range);

    module_renew_root(modules, module, tid);
    if (!is_anonymous(space, range) && modules_load_range(modules, range))
        return;
    enum code_origin origin = search_memory(modules, space, tid, range);
    if (origin == CODE_IN_ELF || origin == CODE_IN_PE)
        return;
    if (is_anonymous(space, range) && origin == CODE_UNREADABLE &&
        restore_program(modules, space, range))
        return;
    if (origin == CODE_BARE && !module->image && !module->build_id.size)
        module->is_not_elf = true;
    if (module->is_not_elf && is_memory_file(module->path))
        range->owner = jit_module_of(modules, space);
    /* With an image, the range is data that the program has made executable. */
    if (is_anonymous(space, range) || module->is_not_elf || module->image)
        unwind_as_jit(modules, space, range);
}
