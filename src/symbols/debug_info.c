#include "symbols/debug_info.h"

#include "base/file.h"
#include "base/order.h"
#include "symbols/cache.h"

#include <dwarf.h>
#include <inttypes.h>

/* Smaller DWARF is read as fast as its cache file would be. */
#define SMALLEST_CACHED_FILE (256 * KIB)
#define LARGEST_CACHED_WHOLE (32 * MIB) /* inflated */
#define RANGES_KEY UINT64_MAX
#define MAX_OVERLAPPING_RANGES 16

struct unit_range {
    uint64_t start;
    uint64_t end;
    uint64_t unit_offset;
};

struct debug_info {
    struct debug_images images;
    bool was_indexed;
    bool was_opened;
    struct module_dwarf files;
    struct cache cache;
    byte_vector ranges; /* struct unit_range, sorted */
    VECTOR(byte_vector) units;
    size_t built_size;
    struct map unit_by_offset;
};

static Dwarf *open_dwarf(struct debug_info *info)
{
    struct module_dwarf *files = &info->files;

    if (info->was_opened)
        return files->own.dwarf;
    info->was_opened = true;
    dwarf_file_init_sparse(&files->own, info->images.own, &info->cache);
    if (info->images.shared)
        dwarf_file_init(&files->shared, info->images.shared, false);
    if (info->images.package)
        dwarf_package_init(&files->package, info->images.package);
    if (!dwarf_file_open(&files->own) || (info->images.shared && !dwarf_file_open(&files->shared)))
        dwarf_file_deinit(&files->own);
    else if (info->images.shared)
        dwarf_setalt(files->own.dwarf, files->shared.dwarf);
    return files->own.dwarf;
}

static void add_range(struct debug_info *info, struct unit_range range)
{
    if (range.start && range.start < range.end)
        vector_append(&info->ranges, &range, sizeof range);
}

static void add_listed_ranges(struct debug_info *info, Dwarf *dwarf, struct map *listed_units)
{
    Dwarf_Aranges *list = NULL;
    size_t count = 0;

    if (dwarf_getaranges(dwarf, &list, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start = 0;
        Dwarf_Word size = 0;
        Dwarf_Off offset = 0;
        dwarf_getarangeinfo(dwarf_onearange(list, i), &start, &size, &offset);
        add_range(info,
                  (struct unit_range){.start = start, .end = start + size, .unit_offset = offset});
        map_put(listed_units, offset, true);
    }
}

/* .debug_aranges is the quick way, but clang omits it, perhaps for only some of the units. */
static void index_units(struct debug_info *info, Dwarf *dwarf)
{
    CLEANUP(map_deinit) struct map listed_units = {0};
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    uint8_t type;

    add_listed_ranges(info, dwarf, &listed_units);
    while (dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL) == 0) {
        struct unit_range range = {.unit_offset = dwarf_dieoffset(&root)};
        Dwarf_Addr base;
        if ((type != DW_UT_compile && type != DW_UT_skeleton) ||
            map_get(&listed_units, range.unit_offset))
            continue;
        sparse_dwarf_load_root(&info->files.own.sparse, &root);
        for (ptrdiff_t next = 0;
             (next = dwarf_ranges(&root, next, &base, &range.start, &range.end)) > 0;)
            add_range(info, range);
    }
    sort_by_key(info->ranges.items, info->ranges.count / sizeof(struct unit_range),
                sizeof(struct unit_range));
}

static struct unit load_unit(struct debug_info *info, uint64_t offset)
{
    uint32_t next = info->units.count + 1;
    uint32_t index = map_get_or_put(&info->unit_by_offset, offset, next);
    byte_vector *block = vector_slot(&info->units, index - 1);

    if (index == next && !cache_get(&info->cache, offset, block)) {
        open_dwarf(info);
        if (unit_build(&info->files, offset, block))
            cache_put(&info->cache, offset, block);
        info->built_size += block->count;
    }
    return unit_view(block);
}

/* A later run that lacks a single unit of compressed DWARF has to inflate all of it again. Units
 * come to less than their DWARF, unless it is a mere skeleton for large .dwo files. */
static void cache_all_units(struct debug_info *info)
{
    const struct unit_range *ranges = (const struct unit_range *)info->ranges.items;
    size_t count = info->ranges.count / sizeof *ranges;
    size_t inflated_size = info->files.own.inflated.count;

    if (info->files.own.sparse.info || !inflated_size || inflated_size > LARGEST_CACHED_WHOLE ||
        !cache_flush(&info->cache))
        return;
    for (size_t i = 0; i < count && info->built_size < inflated_size; i++)
        load_unit(info, ranges[i].unit_offset);
}

struct debug_info *debug_info_create(struct debug_images images)
{
    struct debug_info *info = allocate(1, sizeof *info);

    info->images = images;
    return info;
}

static void load_index(struct debug_info *info)
{
    const struct image *image = info->images.own;

    info->was_indexed = true;
    if (image->build_id.size && image->file.size >= SMALLEST_CACHED_FILE) {
        /* Builds that differ only in their debug info, or that fix their ID, share a build ID. */
        AUTO_FREE char *id = build_id_text(&image->build_id);
        AUTO_FREE char *identity =
            format_text("%s-%zx-%" PRIx64, id, image->file.size, modified_time(&image->status));
        cache_init(&info->cache, identity);
    }
    if (!cache_get(&info->cache, RANGES_KEY, &info->ranges) && open_dwarf(info)) {
        index_units(info, info->files.own.dwarf);
        cache_put(&info->cache, RANGES_KEY, &info->ranges);
        cache_all_units(info);
    }
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    dwarf_file_deinit(&info->files.own);
    dwarf_file_deinit(&info->files.shared);
    dwarf_package_deinit(&info->files.package);
    cache_deinit(&info->cache);
    vector_each (block, &info->units)
        vector_deinit(block);
    vector_deinit(&info->units);
    vector_deinit(&info->ranges);
    map_deinit(&info->unit_by_offset);
    free(info);
}

bool debug_info_find(struct debug_info *info, uint64_t link_address, struct unit *unit)
{
    if (!info->was_indexed)
        load_index(info);
    const struct unit_range *ranges = (const struct unit_range *)info->ranges.items;
    size_t end =
        count_up_to(ranges, info->ranges.count / sizeof *ranges, sizeof *ranges, link_address);

    for (size_t back = 1; back <= end && back <= MAX_OVERLAPPING_RANGES; back++) {
        const struct unit_range *range = &ranges[end - back];
        /* Every unit that had a copy of an inline function lists the one that was kept. */
        while (range > ranges && range[-1].start == range->start && range[-1].end == range->end)
            range--;
        if (link_address < range->end) {
            *unit = load_unit(info, range->unit_offset);
            return true;
        }
    }
    return false;
}
