#include "symbols/split_unit.h"

#include "base/text.h"
#include "base/untrusted.h"
#include "binary/section.h"
#include "symbols/die.h"

#include <dwarf.h>

#define MAX_COLUMNS 16

/* DWARF's DW_SECT_ numbers, which old versions of dwarf.h lack. */
enum {
    COLUMN_INFO = 1,
    COLUMN_ABBREV = 3,
    COLUMN_STR_OFFSETS = 6,
    COLUMN_RNGLISTS = 8
};

/* After this come a hash table of unit IDs, each slot's row number, each column's kind of section,
 * a table of offsets and a table of sizes (DWARF 5, section 7.3.5). */
struct index_header {
    uint32_t version;
    uint32_t column_count;
    uint32_t row_count;
    uint32_t slot_count;
};

void dwarf_package_init(struct dwarf_package *package, const struct image *image)
{
    dwarf_file_init(&package->file, image, true);
    package->index =
        section_contents(image_debug_section(image, "cu_index"), &package->inflated_index);
}

void dwarf_package_deinit(struct dwarf_package *package)
{
    dwarf_file_deinit(&package->file);
    vector_deinit(&package->inflated_index);
}

static uint64_t item_at(struct cursor table, uint64_t index, size_t item_size)
{
    cursor_take(&table, index * item_size);
    return cursor_integer(&table, item_size);
}

/* The unit's row, counted from 1; zero if it has none. Moves the cursor past the hash table. */
static uint64_t find_row(struct cursor *index, uint64_t slot_count, uint64_t id)
{
    struct cursor ids = cursor_split(index, slot_count * sizeof(uint64_t));
    struct cursor rows = cursor_split(index, slot_count * sizeof(uint32_t));

    for (uint64_t probe = 0; probe < slot_count; probe++) {
        uint64_t slot = (id + probe * (id >> 32 | 1)) & (slot_count - 1);
        uint64_t row = item_at(rows, slot, sizeof(uint32_t));
        if (!row || item_at(ids, slot, sizeof(uint64_t)) == id)
            return row;
    }
    return 0;
}

/* DEBUG_SECTION_COUNT for a section that naming does not need. */
static enum dwarf_section section_of_column(uint64_t kind, uint32_t version)
{
    switch (kind) {
    case COLUMN_INFO:
        return DEBUG_INFO;
    case COLUMN_ABBREV:
        return DEBUG_ABBREV;
    case COLUMN_STR_OFFSETS:
        return DEBUG_STR_OFFSETS;
    case COLUMN_RNGLISTS: /* which meant macros in the GNU format that came before DWARF 5 */
        return version >= 5 ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
    default:
        return DEBUG_SECTION_COUNT;
    }
}

static bool take_parts(const struct dwarf_package *package, uint64_t id, struct dwarf_file *unit)
{
    struct cursor index = cursor_from(package->index, 0);
    struct index_header header;

    if (!cursor_copy(&index, &header, sizeof header) || header.column_count > MAX_COLUMNS)
        return false;
    uint64_t row = find_row(&index, header.slot_count, id);
    uint64_t columns = header.column_count;
    for (uint64_t column = 0; row && column < columns; column++) {
        enum dwarf_section section =
            section_of_column(item_at(index, column, sizeof(uint32_t)), header.version);
        if (section == DEBUG_SECTION_COUNT)
            continue;
        uint64_t offset = item_at(index, row * columns + column, sizeof(uint32_t));
        uint64_t size =
            item_at(index, (header.row_count + row) * columns + column, sizeof(uint32_t));
        unit->sections[section] = bytes_part(package->file.sections[section], offset, size);
    }
    unit->sections[DEBUG_STR] = package->file.sections[DEBUG_STR];
    return row != 0;
}

static Dwarf_Attribute *either_attribute(Dwarf_Die *die, unsigned name, unsigned older_name,
                                         Dwarf_Attribute *result)
{
    return dwarf_attr(die, name, result) ? result : dwarf_attr(die, older_name, result);
}

static bool open_from_package(const struct dwarf_file *module, const struct dwarf_package *package,
                              Dwarf_Die *skeleton, struct dwarf_file *opened, Dwarf_Die *root)
{
    Dwarf_Attribute base;
    Dwarf_CU *unit;
    uint64_t id = 0;

    dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    if (!take_parts(package, id, opened))
        return false;
    /* What needs relocation stays in the module, where the unit counts from its skeleton's bases.
     */
    opened->sections[DEBUG_ADDR] = bytes_from(
        module->sections[DEBUG_ADDR],
        attribute_number(either_attribute(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base)));
    opened->sections[DEBUG_RANGES] =
        bytes_from(module->sections[DEBUG_RANGES],
                   attribute_number(dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base)));
    opened->is_split = true;
    return dwarf_file_open(opened) &&
           dwarf_get_units(opened->dwarf, NULL, &unit, NULL, NULL, root, NULL) == 0 && root->addr;
}

/* libdw opens whatever the unit names, and would wait for ever on a FIFO. This loads the
 * names for it too. */
static bool names_regular_file(const struct dwarf_file *module, Dwarf_Die *skeleton)
{
    Dwarf_Attribute attribute;
    const char *folder = attribute_text(module, dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    const char *name = attribute_text(
        module, either_attribute(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    struct stat status;

    if (!name)
        return false;
    AUTO_FREE char *path = format_text("%s/%s", folder && *name != '/' ? folder : "", name);
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool split_unit_find(const struct dwarf_file *module, const struct dwarf_package *package,
                     Dwarf_Die *skeleton, struct dwarf_file *opened, Dwarf_Die *root)
{
    if (open_from_package(module, package, skeleton, opened, root))
        return true;
    dwarf_file_deinit(opened);
    /* Another user could swap the file for a device after it has been looked at. */
    if (is_other_users(module->owner) || !names_regular_file(module, skeleton) ||
        dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, root, NULL, NULL, NULL) != 0 || !root->addr)
        return false;
    dwarf_new_oom_handler(dwarf_cu_getdwarf(root->cu), out_of_memory);
    return true;
}
