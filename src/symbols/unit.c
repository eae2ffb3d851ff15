#include "symbols/unit.h"

#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/die.h"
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

struct unnamed_function {
    uint64_t text_address; /* of the text that will probably name it */
    Dwarf_Die origin;
    uint32_t index;
};

struct builder {
    const struct module_dwarf *files;
    const struct dwarf_file *own;
    Dwarf_Die skeleton; /* the unit's DIE in the module, which is all of it unless it is split */
    struct dwarf_file packaged;
    Dwarf_Addr missing_base; /* of the range lists of a unit from a package */
    bool has_namespaces;
    struct unit unit;
    VECTOR(struct scope_range) ranges;
    VECTOR(struct unnamed_function) unnamed;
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

static struct file_list *file_list_of(struct builder *builder, Dwarf_CU *unit)
{
    uint32_t next = builder->file_lists.count + 1;
    uint32_t index = map_get_or_put(&builder->file_list_by_unit, (uintptr_t)unit, next);

    if (index == next) {
        const struct dwarf_file *file = builder->own;
        Dwarf *dwarf = dwarf_cu_getdwarf(unit);
        Dwarf_Die root = builder->skeleton; /* a split unit uses its skeleton's table */
        Dwarf_Attribute attribute;
        struct file_list list = {0};
        if (dwarf == builder->files->shared.dwarf)
            file = &builder->files->shared;
        if (dwarf == file->dwarf)
            dwarf_cu_die(unit, &root, NULL, NULL, NULL, NULL, NULL, NULL);
        const char *folder =
            attribute_text(builder->own, dwarf_attr(&root, DW_AT_comp_dir, &attribute));
        if (dwarf_attr(&root, DW_AT_stmt_list, &attribute))
            line_table_init(&list.table, file, attribute_number(&attribute), folder);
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
    return file_string(builder, file_list_of(builder, attribute->cu), attribute_number(attribute));
}

static const char *function_name(struct builder *builder, Dwarf_Die *die)
{
    const char *name = die_inherited_text(builder->own, die, DW_AT_linkage_name);

    if (!name)
        name = die_inherited_text(builder->own, die, DW_AT_MIPS_linkage_name);
    if (name && is_mangled(name))
        return name;
    const char *plain = die_inherited_text(builder->own, die, DW_AT_name);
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

    if (!die_reference(builder->own, die, DW_AT_abstract_origin, &origin))
        origin = *die;
    uint32_t next = builder->unit.functions.count + 1;
    uint32_t index = map_get_or_put(&builder->function_by_origin, (uintptr_t)origin.addr, next);
    if (index == next) {
        struct unit_function function = {0};
        function.file = file_attribute(
            builder, die_inherited(builder->own, &origin, DW_AT_decl_file, &attribute));
        function.line =
            attribute_number(die_inherited(builder->own, &origin, DW_AT_decl_line, &attribute));
        vector_push(&builder->unit.functions, function);
        vector_push(&builder->unnamed, {.origin = origin, .index = index - 1});
    }
    return index - 1;
}

/* Taken in the order of their section, sparse texts need only a few blocks at a time. */
static void sort_by_text(struct builder *builder)
{
    Dwarf_Attribute attribute;

    vector_each (function, &builder->unnamed) {
        if (die_inherited(builder->own, &function->origin, DW_AT_linkage_name, &attribute) ||
            die_inherited(builder->own, &function->origin, DW_AT_name, &attribute))
            function->text_address = (uintptr_t)dwarf_formstring(&attribute);
    }
    vector_sort_by_key(&builder->unnamed);
}

/* Comes last, since it unloads the texts that line tables point to. */
static void name_functions(struct builder *builder)
{
    if (builder->own->sparse.strings)
        sort_by_text(builder);
    vector_each (function, &builder->unnamed) {
        sparse_dwarf_trim_strings(&builder->own->sparse);
        builder->unit.functions.items[function->index].name =
            add_string(builder, function_name(builder, &function->origin));
    }
}

static void add_ranges(struct builder *builder, Dwarf_Die *die, uint32_t scope)
{
    bool lacks_base = builder->missing_base && dwarf_hasattr(die, DW_AT_ranges);
    Dwarf_Addr base = 0;
    Dwarf_Addr start;
    Dwarf_Addr end;

    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        Dwarf_Addr shift = lacks_base && !base ? builder->missing_base : 0;
        /* The linker leaves discarded code at address zero. */
        if (start + shift && start < end)
            vector_push(&builder->ranges,
                        {.start = start + shift, .end = end + shift, .scope = scope});
    }
}

/* Zero if the DIE has no code. */
static uint32_t add_scope(struct builder *builder, Dwarf_Die *die, uint32_t caller)
{
    size_t ranges_before = builder->ranges.count;
    Dwarf_Attribute attribute;

    add_ranges(builder, die, builder->unit.scopes.count);
    if (builder->ranges.count == ranges_before)
        return 0;
    struct unit_scope scope = {.function = add_function(builder, die), .caller = caller};
    if (caller) {
        scope.call_file = file_attribute(builder, dwarf_attr(die, DW_AT_call_file, &attribute));
        scope.call_line = attribute_number(dwarf_attr(die, DW_AT_call_line, &attribute));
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
        vector_push(&unit->spans, {.address = address, .scope = scope});
}

/* The ranges nest, and the stable sort keeps each before those inside it. */
static void flatten_scopes(struct builder *builder)
{
    AUTO_VECTOR VECTOR(struct scope_range) open = {0};

    vector_sort_by_key(&builder->ranges);
    vector_push(&builder->ranges, {.start = UINT64_MAX, .end = UINT64_MAX});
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

#define PART(v) ((struct part){.vector = (struct any_vector *)(v), .item_size = sizeof *(v)->items})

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
        parts[i].vector->count = leading_u64(block->items, i, sizeof(size_t));
        parts[i].vector->items = next;
        next += parts[i].vector->count * parts[i].item_size;
    }
    return unit;
}

static bool find_root(struct builder *builder, Dwarf_Die *root)
{
    const struct module_dwarf *files = builder->files;
    uint8_t type = 0;
    Dwarf_Die split = {0};

    *root = builder->skeleton;
    dwarf_cu_info(root->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    if (type != DW_UT_skeleton)
        return true;
    if (!split_unit_find(&files->own, &files->package, root, &builder->packaged, &split))
        return false;
    if (builder->packaged.dwarf)
        dwarf_lowpc(root, &builder->missing_base);
    *root = split;
    return true;
}

static void builder_deinit(struct builder *builder)
{
    vector_each (list, &builder->file_lists) {
        line_table_deinit(&list->table);
        vector_deinit(&list->strings);
    }
    vector_deinit(&builder->file_lists);
    vector_deinit(&builder->ranges);
    vector_deinit(&builder->unnamed);
    vector_deinit(&builder->text);
    map_deinit(&builder->file_list_by_unit);
    map_deinit(&builder->function_by_origin);
    map_deinit(&builder->string_by_hash);
    scope_namer_deinit(&builder->namer);
    dwarf_file_deinit(&builder->packaged);
}

bool unit_build(const struct module_dwarf *files, uint64_t offset, byte_vector *block)
{
    CLEANUP(builder_deinit)
    struct builder builder = {.files = files, .own = &files->own, .namer.file = &files->own};
    bool is_whole = false;
    Dwarf_Die root;

    vector_push(&builder.unit.strings, '\0');
    vector_resize(&builder.unit.scopes, 1);
    if (files->own.dwarf && dwarf_offdie(files->own.dwarf, offset, &builder.skeleton)) {
        sparse_dwarf_load_unit(&files->own.sparse, &builder.skeleton);
        is_whole = find_root(&builder, &root);
        int language = dwarf_srclang(&root);
        builder.has_namespaces = language != DW_LANG_C && language != DW_LANG_C89 &&
                                 language != DW_LANG_C99 && language != DW_LANG_C11;
        walk(&builder, &root, 0, 0);
        flatten_scopes(&builder);
        add_lines(&builder);
        name_functions(&builder);
        sparse_dwarf_trim(&files->own.sparse);
    }
    pack(&builder.unit, block);
    return is_whole;
}
