#include "symbols/unit.h"

#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "symbols/demangle.h"
#include "symbols/scope_name.h"

#include <dwarf.h>
#include <xxhash.h>

#define MAX_DIE_DEPTH 1000
#define PART_COUNT 5

struct scope_range {
    uint64_t start;
    uint64_t end;
    uint32_t scope;
};

/* The files that one unit's DIEs refer to by number. */
struct file_list {
    struct line_table table;
    id_vector strings;
};

struct builder {
    const struct dwarf_pair *files;
    Dwarf_Die skeleton;
    bool has_namespaces;
    struct unit unit;
    VECTOR(struct scope_range) ranges;
    VECTOR(struct file_list) file_lists;
    struct map file_list_by_unit;
    struct map function_by_origin;
    struct map string_by_hash;
    struct scope_namer namer;
    char_vector text;
};

static uint32_t add_string(struct builder *builder, const char *text)
{
    char_vector *strings = &builder->unit.strings;
    size_t size = strlen(text) + 1;

    if (!*text)
        return 0;
    uint32_t offset =
        map_get_or_put(&builder->string_by_hash, XXH3_64bits(text, size), strings->count);
    if (offset != strings->count && strcmp(strings->items + offset, text) == 0)
        return offset;
    vector_append(strings, text, size);
    return strings->count - size;
}

static uint64_t number_of(Dwarf_Attribute *attribute)
{
    Dwarf_Word value = 0;

    return dwarf_formudata(attribute, &value) == 0 ? value : 0;
}

static struct file_list *file_list_of(struct builder *builder, Dwarf_CU *unit)
{
    uint32_t next = builder->file_lists.count + 1;
    uint32_t index = map_get_or_put(&builder->file_list_by_unit, (uintptr_t)unit, next);

    if (index == next) {
        const struct dwarf_file *file = &builder->files->own;
        Dwarf *dwarf = dwarf_cu_getdwarf(unit);
        Dwarf_Die root = builder->skeleton; /* a split unit uses its skeleton's table */
        Dwarf_Attribute attribute;
        struct file_list list = {0};
        if (dwarf == builder->files->shared.dwarf)
            file = &builder->files->shared;
        if (dwarf == file->dwarf)
            dwarf_cu_die(unit, &root, NULL, NULL, NULL, NULL, NULL, NULL);
        const char *folder = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute));
        if (dwarf_attr(&root, DW_AT_stmt_list, &attribute))
            line_table_init(&list.table, file, number_of(&attribute), folder);
        vector_resize(&list.strings, list.table.files.count);
        vector_push(&builder->file_lists, list);
    }
    return &builder->file_lists.items[index - 1];
}

static uint32_t file_string(struct builder *builder, struct file_list *list, uint64_t file)
{
    if (file >= list->strings.count)
        return 0;
    if (!list->strings.items[file]) {
        line_table_path(&list->table, file, &builder->text);
        list->strings.items[file] = add_string(builder, builder->text.items);
    }
    return list->strings.items[file];
}

static uint32_t file_attribute(struct builder *builder, Dwarf_Attribute *attribute)
{
    if (!attribute)
        return 0;
    return file_string(builder, file_list_of(builder, attribute->cu), number_of(attribute));
}

static const char *function_name(struct builder *builder, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

    if (!name)
        name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
    if (name && is_mangled(name))
        return name;
    const char *plain = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute));
    if (!plain)
        return name ? name : "";
    if (!builder->has_namespaces || is_mangled(plain) || strstr(plain, "._omp_fn."))
        return plain;
    qualify_name(&builder->namer, die, plain, &builder->text);
    return builder->text.items;
}

static uint32_t add_function(struct builder *builder, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;

    if (!dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin))
        origin = *die;
    uint32_t next = builder->unit.functions.count + 1;
    uint32_t index = map_get_or_put(&builder->function_by_origin, (uintptr_t)origin.addr, next);
    if (index == next) {
        struct unit_function function = {add_string(builder, function_name(builder, &origin)), 0,
                                         0};
        function.file =
            file_attribute(builder, dwarf_attr_integrate(&origin, DW_AT_decl_file, &attribute));
        function.line = number_of(dwarf_attr_integrate(&origin, DW_AT_decl_line, &attribute));
        vector_push(&builder->unit.functions, function);
    }
    return index - 1;
}

/* Zero if the DIE has no code. */
static uint32_t add_scope(struct builder *builder, Dwarf_Die *die, uint32_t caller)
{
    uint32_t id = builder->unit.scopes.count;
    size_t ranges_before = builder->ranges.count;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Attribute attribute;

    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        if (start && start < end)
            vector_push(&builder->ranges, {start, end, id});
    }
    if (builder->ranges.count == ranges_before)
        return 0;
    struct unit_scope scope = {.function = add_function(builder, die), .caller = caller};
    if (caller) {
        scope.call_file = file_attribute(builder, dwarf_attr(die, DW_AT_call_file, &attribute));
        scope.call_line = number_of(dwarf_attr(die, DW_AT_call_line, &attribute));
    }
    return vector_push(&builder->unit.scopes, scope);
}

static void walk(struct builder *builder, Dwarf_Die *parent, uint32_t scope, int depth)
{
    Dwarf_Die die;

    if (depth == MAX_DIE_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            if (!dwarf_hasattr(&die, DW_AT_declaration))
                walk(builder, &die, add_scope(builder, &die, 0), depth + 1);
            break;
        case DW_TAG_inlined_subroutine:
            if (scope)
                walk(builder, &die, add_scope(builder, &die, scope), depth + 1);
            break;
        case DW_TAG_structure_type:
        case DW_TAG_class_type:
        case DW_TAG_union_type:
        case DW_TAG_enumeration_type:
            if (builder->has_namespaces)
                walk(builder, &die, 0, depth + 1);
            break;
        case DW_TAG_lexical_block:
        case DW_TAG_try_block:
        case DW_TAG_catch_block:
        case DW_TAG_namespace:
        case DW_TAG_module:
            walk(builder, &die, scope, depth + 1);
            break;
        default:
            break;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void add_span(struct unit *unit, uint64_t address, uint32_t scope)
{
    if (unit->spans.count && vector_last(&unit->spans)->address >= address)
        vector_last(&unit->spans)->scope = scope;
    else
        vector_push(&unit->spans, {address, scope});
}

/* The ranges nest, and the stable sort keeps each before those inside it. */
static void flatten_scopes(struct builder *builder)
{
    AUTO_VECTOR VECTOR(struct scope_range) open = {0};

    vector_sort_by_key(&builder->ranges);
    vector_push(&builder->ranges, {UINT64_MAX, UINT64_MAX, 0});
    vector_each (range, &builder->ranges) {
        while (open.count && vector_last(&open)->end <= range->start) {
            uint64_t end = open.items[--open.count].end;
            add_span(&builder->unit, end, open.count ? vector_last(&open)->scope : 0);
        }
        add_span(&builder->unit, range->start, range->scope);
        vector_push(&open, *range);
    }
}

static void add_lines(struct builder *builder)
{
    struct file_list *list = file_list_of(builder, builder->skeleton.cu);

    line_table_rows(&list->table, &builder->unit.lines);
    vector_each (row, &builder->unit.lines)
        row->file = file_string(builder, list, row->file);
}

struct part {
    struct any_vector *vector;
    size_t item_size;
};

#define PART(v) ((struct part){(struct any_vector *)(v), sizeof *(v)->items})

/* In order of alignment. */
static void list_parts(struct unit *unit, struct part parts[PART_COUNT])
{
    parts[0] = PART(&unit->lines);
    parts[1] = PART(&unit->spans);
    parts[2] = PART(&unit->scopes);
    parts[3] = PART(&unit->functions);
    parts[4] = PART(&unit->strings);
}

static void pack(struct unit *unit, byte_vector *block)
{
    struct part parts[PART_COUNT];
    size_t size = PART_COUNT * sizeof(size_t);

    list_parts(unit, parts);
    for (size_t i = 0; i < PART_COUNT; i++)
        size += parts[i].vector->count * parts[i].item_size;
    block->count = 0;
    vector_reserve(block, size);
    for (size_t i = 0; i < PART_COUNT; i++)
        vector_append(block, &parts[i].vector->count, sizeof(size_t));
    for (size_t i = 0; i < PART_COUNT; i++) {
        vector_append(block, parts[i].vector->items, parts[i].vector->count * parts[i].item_size);
        vector_deinit(parts[i].vector);
    }
}

struct unit unit_view(const byte_vector *block)
{
    struct unit unit = {0};
    struct part parts[PART_COUNT];
    char *next = (char *)block->items + PART_COUNT * sizeof(size_t);

    list_parts(&unit, parts);
    for (size_t i = 0; i < PART_COUNT; i++) {
        parts[i].vector->count = key_at(block->items, i, sizeof(size_t));
        parts[i].vector->items = next;
        next += parts[i].vector->count * parts[i].item_size;
    }
    return unit;
}

/* libdw opens whatever the unit names, and would wait for ever on a FIFO. */
static bool names_regular_file(Dwarf_Die *skeleton)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute));
    struct stat status;

    if (!name)
        name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    AUTO_FREE char *path = format_text("%s/%s", folder && *name != '/' ? folder : "", name);
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool find_root(const struct dwarf_file *file, Dwarf_Die *skeleton, Dwarf_Die *root)
{
    uint8_t type = 0;
    Dwarf_Die split = {0};

    *root = *skeleton;
    dwarf_cu_info(skeleton->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    if (type != DW_UT_skeleton)
        return true;
    /* Another user could swap the file for a device after it has been looked at. */
    if (!is_other_users(file->owner) && names_regular_file(skeleton))
        dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    if (split.addr)
        *root = split;
    return split.addr != NULL;
}

static void builder_deinit(struct builder *builder)
{
    vector_each (list, &builder->file_lists) {
        line_table_deinit(&list->table);
        vector_deinit(&list->strings);
    }
    vector_deinit(&builder->file_lists);
    vector_deinit(&builder->ranges);
    vector_deinit(&builder->text);
    map_deinit(&builder->file_list_by_unit);
    map_deinit(&builder->function_by_origin);
    map_deinit(&builder->string_by_hash);
    scope_namer_deinit(&builder->namer);
}

bool unit_build(const struct dwarf_pair *files, uint64_t offset, byte_vector *block)
{
    CLEANUP(builder_deinit) struct builder builder = {.files = files};
    bool is_whole = false;
    Dwarf_Die root;

    vector_push(&builder.unit.strings, '\0');
    vector_resize(&builder.unit.scopes, 1);
    if (files->own.dwarf && dwarf_offdie(files->own.dwarf, offset, &builder.skeleton)) {
        is_whole = find_root(&files->own, &builder.skeleton, &root);
        int language = dwarf_srclang(&root);
        builder.has_namespaces = language != DW_LANG_C && language != DW_LANG_C89 &&
                                 language != DW_LANG_C99 && language != DW_LANG_C11;
        walk(&builder, &root, 0, 0);
        flatten_scopes(&builder);
        add_lines(&builder);
    }
    pack(&builder.unit, block);
    return is_whole;
}
