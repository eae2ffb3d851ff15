#include "symbols/symbolizer.h"

#include "base/arena.h"
#include "base/interner.h"
#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "binary/frame_table.h"
#include "binary/function_starts.h"
#include "binary/go_table.h"
#include "binary/instruction.h"
#include "symbols/debug_info.h"
#include "symbols/demangle.h"
#include "symbols/kernel.h"
#include "symbols/plt.h"

#include <inttypes.h>

/* Set in the keys of unnamed functions, to keep them apart from pointers to names. */
#define UNNAMED_KEY ((uint64_t)1 << 63)
#define PLT_KEY ((uint64_t)1 << 62)
#define LONGEST_WRAPPER 16

/* A function that DWARF gave for the code at an address. */
struct described_function {
    uint64_t address;
    uint32_t number;
};

struct symbolizer {
    char *module_name;
    const struct image *image;
    struct image *debug_file;
    struct image *shared_dwarf;
    struct image *dwarf_package;
    struct image *embedded;
    struct debug_info *debug_info;
    bool files_are_spoiled;
    bool symbols_are_read;
    struct symbol_table symbols;
    struct frame_table frames;
    struct function_starts starts;
    struct go_table go;
    struct plt_index plt;
    bool is_kernel;
    struct kernel_symbols kernel;

    VECTOR(const struct source_function *) functions;
    struct map function_by_key;
    VECTOR(struct described_function) described;
    struct interner files; /* copies, which outlive the debug info */
    struct arena arena;
    char_vector text;
};

static struct symbolizer *create_empty(const char *path)
{
    struct symbolizer *symbolizer = allocate(1, sizeof *symbolizer);

    symbolizer->module_name = copy_text(base_name(path));
    interner_init(&symbolizer->files);
    return symbolizer;
}

static void unpack_symbols(void *context)
{
    struct symbolizer *symbolizer = context;

    symbolizer->embedded = unpack_embedded_symbols(symbolizer->image);
}

static void find_debug_info(struct symbolizer *symbolizer, struct search *search, const char *root,
                            const char *path)
{
    const struct image *debug = symbolizer->debug_file ? symbolizer->debug_file : symbolizer->image;
    bool needs_shared = false;

    if (!image_has_dwarf(debug))
        return;
    symbolizer->shared_dwarf = locate_shared_dwarf(search, debug, root, &needs_shared);
    if (needs_shared && (!symbolizer->shared_dwarf || symbolizer->shared_dwarf->dwarf_is_left_out))
        return;
    symbolizer->dwarf_package = locate_dwarf_package(search, debug, root, path);
    symbolizer->debug_info = debug_info_create((struct debug_images){
        .own = debug, .shared = symbolizer->shared_dwarf, .package = symbolizer->dwarf_package});
}

struct symbolizer *symbolizer_create(struct search *search, const struct image *image,
                                     const char *root, const char *path)
{
    struct symbolizer *symbolizer = create_empty(path);

    if (!image || !image_is_intact(image))
        return symbolizer;
    symbolizer->image = image;
    frame_table_init(&symbolizer->frames, image);
    go_table_init(&symbolizer->go, image);
    if (!image_has_dwarf(image) && !image->dwarf_is_left_out)
        symbolizer->debug_file = locate_debug_file(search, image, root, path);
    if (!symbolizer->debug_file)
        try_within_memory(PRIORITY_SYMBOLS, unpack_symbols, symbolizer);
    find_debug_info(symbolizer, search, root, path);
    return symbolizer;
}

struct symbolizer *symbolizer_create_for_kernel(void)
{
    struct symbolizer *symbolizer = create_empty("[kernel]");

    symbolizer->is_kernel = true;
    kernel_symbols_init(&symbolizer->kernel);
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    debug_info_destroy(symbolizer->debug_info);
    symbol_table_deinit(&symbolizer->symbols);
    frame_table_deinit(&symbolizer->frames);
    function_starts_deinit(&symbolizer->starts);
    plt_index_deinit(&symbolizer->plt);
    kernel_symbols_deinit(&symbolizer->kernel);
    image_destroy(symbolizer->debug_file);
    image_destroy(symbolizer->shared_dwarf);
    image_destroy(symbolizer->dwarf_package);
    image_destroy(symbolizer->embedded);
    vector_deinit(&symbolizer->functions);
    vector_deinit(&symbolizer->described);
    interner_deinit(&symbolizer->files);
    vector_deinit(&symbolizer->text);
    map_deinit(&symbolizer->function_by_key);
    arena_deinit(&symbolizer->arena);
    free(symbolizer->module_name);
    free(symbolizer);
}

static bool is_usable(const struct symbolizer *symbolizer)
{
    return symbolizer->image && !symbolizer->files_are_spoiled;
}

enum name_origin symbolizer_origin(const struct symbolizer *symbolizer)
{
    if (symbolizer->is_kernel)
        return symbolizer->kernel.symbols.count ? ORIGIN_SYMBOLS : ORIGIN_NONE;
    if (!is_usable(symbolizer))
        return ORIGIN_NONE;
    if (symbolizer->debug_info)
        return ORIGIN_DEBUG_INFO;
    if (symbolizer->debug_file || symbolizer->embedded || symbolizer->go.function_count ||
        image_section(symbolizer->image, ".symtab"))
        return ORIGIN_SYMBOLS;
    return ORIGIN_EXPORTS;
}

static const struct symbol_table *symbols_of(struct symbolizer *symbolizer)
{
    if (!symbolizer->symbols_are_read) {
        symbolizer->symbols_are_read = true;
        if (symbolizer->debug_file)
            symbol_table_add(&symbolizer->symbols, symbolizer->debug_file);
        if (symbolizer->embedded)
            symbol_table_add(&symbolizer->symbols, symbolizer->embedded);
        if (!symbolizer->symbols.is_complete || symbolizer->embedded)
            symbol_table_add(&symbolizer->symbols, symbolizer->image);
    }
    return &symbolizer->symbols;
}

/* Makes room by going on with symbols alone. Functions that DWARF has named keep their identity. */
static void drop_debug_info(struct symbolizer *symbolizer)
{
    debug_info_destroy(symbolizer->debug_info);
    symbolizer->debug_info = NULL;
    image_cleanup(&symbolizer->shared_dwarf);
    image_cleanup(&symbolizer->dwarf_package);
    map_deinit(&symbolizer->function_by_key); /* some of its keys point into the units */
    vector_each (function, &symbolizer->described) {
        const struct symbol *symbol = symbol_table_find(symbols_of(symbolizer), function->address);
        if (symbol)
            map_put(&symbolizer->function_by_key, (uintptr_t)symbol, function->number + 1);
    }
}

void symbolizer_check_files(struct symbolizer *symbolizer)
{
    const struct image *files[] = {symbolizer->image, symbolizer->debug_file,
                                   symbolizer->shared_dwarf, symbolizer->dwarf_package};

    for (size_t i = 0; i < COUNT_OF(files); i++)
        symbolizer->files_are_spoiled |= files[i] && !image_is_intact(files[i]);
    if (symbolizer->debug_info && is_usable(symbolizer) && !memory_has_room(0, PRIORITY_DEBUG_INFO))
        drop_debug_info(symbolizer);
}

static const char *file_of(struct symbolizer *symbolizer, const struct unit *unit, uint32_t offset)
{
    return interned(&symbolizer->files, intern(&symbolizer->files, unit->strings.items + offset));
}

static const char *keep(struct symbolizer *symbolizer, const char *text)
{
    return *text ? arena_text(&symbolizer->arena, text, strlen(text)) : "";
}

static const struct source_function *known_function(const struct symbolizer *symbolizer,
                                                    uint64_t key)
{
    uint32_t found = map_get(&symbolizer->function_by_key, key);

    return found ? symbolizer->functions.items[found - 1] : NULL;
}

/* The function's name is the symbolizer's current text. */
static const struct source_function *add_function(struct symbolizer *symbolizer, uint64_t key,
                                                  struct source_function function)
{
    function.name = keep(symbolizer, symbolizer->text.items);
    function.file = function.file ? function.file : "";
    function.number = symbolizer->functions.count;
    vector_push(&symbolizer->functions, arena_copy(&symbolizer->arena, &function, sizeof function));
    map_put(&symbolizer->function_by_key, key, function.number + 1);
    return *vector_last(&symbolizer->functions);
}

/* `name` must stay where it is, since its address identifies the function. */
static const struct source_function *function_named(struct symbolizer *symbolizer, const char *name,
                                                    const struct symbol *symbol, bool is_stub)
{
    uint64_t key = (symbol ? (uintptr_t)symbol : (uintptr_t)name) | (is_stub ? PLT_KEY : 0);
    const struct source_function *known = known_function(symbolizer, key);

    if (known)
        return known;
    demangle(name, &symbolizer->text);
    text_append(&symbolizer->text, is_stub ? "@plt" : "");
    uint32_t variant = symbol && symbol->section->is_complete ? symbol_owner(symbol) : 0;
    return add_function(symbolizer, key, (struct source_function){.variant = variant});
}

static const struct source_function *function_at(struct symbolizer *symbolizer, uint64_t start)
{
    const struct source_function *known = known_function(symbolizer, start | UNNAMED_KEY);

    if (known)
        return known;
    symbolizer->text.count = 0;
    text_format(&symbolizer->text, "%s+0x%" PRIx64, symbolizer->module_name, start);
    return add_function(symbolizer, start | UNNAMED_KEY,
                        (struct source_function){.is_unnamed = true});
}

/* Some of the vDSO's exports are a bare jump to an unnamed function that does the work. */
static const struct symbol *export_jumping_to(struct symbolizer *symbolizer, uint64_t start)
{
    const struct symbol_table *table = symbols_of(symbolizer);

    vector_each (symbol, &table->symbols) {
        struct instruction instruction = {0};
        for (uint64_t at = symbol->start;
             symbol->size <= LONGEST_WRAPPER && at < symbol->start + symbol->size &&
             instruction_decode(image_bytes_at(symbolizer->image, at), at, &instruction);
             at += instruction.size) {
            if (instruction.flow == FLOW_JUMP && instruction.target == start)
                return symbol_table_find(table, symbol->start);
        }
    }
    return NULL;
}

/* `gap` is code that no unwind table covers. */
static uint64_t start_in_gap(struct symbolizer *symbolizer, struct address_range gap,
                             uint64_t address)
{
    const struct symbol_table *table = symbols_of(symbolizer);
    size_t next = vector_count_up_to(&table->symbols, address);
    const struct symbol *before = next ? &table->symbols.items[next - 1] : NULL;

    if (before && before->start + before->size > gap.start)
        gap.start = before->start + before->size;
    if (next < table->symbols.count && table->symbols.items[next].start < gap.end)
        gap.end = table->symbols.items[next].start;
    return function_start_at(&symbolizer->starts, symbolizer->image, gap, address);
}

static const struct source_function *function_from_symbols(struct symbolizer *symbolizer,
                                                           uint64_t address)
{
    const struct symbol_table *table = symbols_of(symbolizer);
    struct frame_entry entry;

    if (is_in_plt(symbolizer->image, address)) {
        const char *name = plt_target_name(&symbolizer->plt, symbolizer->image, table, address);
        if (name)
            return function_named(symbolizer, name, NULL, true);
    }
    const struct symbol *symbol = symbol_table_find(table, address);
    if (symbol && symbol->size)
        return function_named(symbolizer, symbol_name(symbol), symbol, false);

    bool is_delimited = frame_table_find(&symbolizer->frames, address, &entry);
    const struct section *section = image_section_at(symbolizer->image, address);
    uint64_t start = entry.range.start;
    if (section && start < section->header.sh_addr)
        start = section->header.sh_addr;
    /* A symbol with no size names only the function that it starts. */
    if (symbol ? symbol->start < start : is_delimited)
        symbol = symbol_table_find(table, start);
    if (symbol && symbol->start < start)
        symbol = NULL;
    if (!symbol && is_delimited && strcmp(symbolizer->module_name, "[vdso]") == 0)
        symbol = export_jumping_to(symbolizer, start);
    if (symbol)
        return function_named(symbolizer, symbol_name(symbol), symbol, false);

    if (!is_delimited)
        start = start_in_gap(
            symbolizer, (struct address_range){.start = start, .end = entry.range.end}, address);
    return function_at(symbolizer, start);
}

/* glibc's DWARF knows `malloc` as `__libc_malloc`. */
static const char *public_name(struct symbolizer *symbolizer, const char *name, uint64_t address)
{
    if (*name != '_' || is_mangled(name))
        return name;
    const struct symbol *symbol = symbol_table_find(symbols_of(symbolizer), address);
    const char *alias = symbol ? symbol_name(symbol) : name;
    return strspn(alias, "_") <= strspn(name, "_") && strcspn(alias, "@") <= strlen(name) ? alias
                                                                                          : name;
}

static const struct source_function *function_from_unit(struct symbolizer *symbolizer,
                                                        const struct unit *unit,
                                                        const struct unit_scope *scope,
                                                        uint64_t address)
{
    const struct unit_function *function = &unit->functions.items[scope->function];
    const char *name = unit->strings.items + function->name;
    uint64_t key = (uintptr_t)function + !scope->caller;
    const struct source_function *known = known_function(symbolizer, key);

    if (known)
        return known;
    if (!*name)
        return function_from_symbols(symbolizer, address);
    demangle(scope->caller ? name : public_name(symbolizer, name, address), &symbolizer->text);
    if (!scope->caller)
        vector_push(&symbolizer->described,
                    {.address = address, .number = symbolizer->functions.count});
    return add_function(symbolizer, key,
                        (struct source_function){.file = file_of(symbolizer, unit, function->file),
                                                 .line = function->line});
}

struct unit_search {
    struct debug_info *debug_info;
    uint64_t address;
    struct unit *unit;
    bool is_found;
};

static void search_units(void *context)
{
    struct unit_search *search = context;

    search->is_found = debug_info_find(search->debug_info, search->address, search->unit);
}

static bool find_unit(struct symbolizer *symbolizer, uint64_t address, struct unit *unit)
{
    struct unit_search search = {
        .debug_info = symbolizer->debug_info, .address = address, .unit = unit};

    if (search.debug_info && !try_within_memory(PRIORITY_DEBUG_INFO, search_units, &search))
        drop_debug_info(symbolizer);
    return search.is_found;
}

static bool symbolize_from_dwarf(struct symbolizer *symbolizer, uint64_t address,
                                 source_frames *frames)
{
    struct unit unit;

    if (!find_unit(symbolizer, address, &unit))
        return false;
    const struct line_row *row = vector_floor(&unit.lines, address);
    const struct unit_span *span = vector_floor(&unit.spans, address);
    struct source_frame frame = {.file = file_of(symbolizer, &unit, row ? row->file : 0),
                                 .line = row ? row->line : 0};

    if (!span || !span->scope) {
        frame.function = function_from_symbols(symbolizer, address);
        vector_push(frames, frame);
        return true;
    }
    for (uint64_t id = span->scope; id; id = unit.scopes.items[id].caller) {
        const struct unit_scope *scope = &unit.scopes.items[id];
        frame.function = function_from_unit(symbolizer, &unit, scope, address);
        vector_push(frames, frame);
        frame.file = file_of(symbolizer, &unit, scope->call_file);
        frame.line = scope->call_line;
    }
    return true;
}

void symbolize(struct symbolizer *symbolizer, uint64_t link_address, source_frames *frames)
{
    struct source_frame frame = {.file = ""};
    struct go_place place;

    if (symbolizer->is_kernel) {
        const char *name = kernel_symbol_at(&symbolizer->kernel, link_address);
        frame.function =
            function_named(symbolizer, name ? name : symbolizer->module_name, NULL, false);
    } else if (!is_usable(symbolizer)) {
        frame.function = function_at(symbolizer, link_address);
    } else if (symbolize_from_dwarf(symbolizer, link_address, frames)) {
        return;
    } else if (go_table_find(&symbolizer->go, link_address, &place)) {
        frame.function = function_named(symbolizer, place.function, NULL, false);
    } else {
        frame.function = function_from_symbols(symbolizer, link_address);
    }
    vector_push(frames, frame);
}

bool symbolizer_bounds(struct symbolizer *symbolizer, uint64_t link_address,
                       struct address_range *bounds)
{
    struct frame_entry entry;
    struct go_place place;

    if (!is_usable(symbolizer))
        return false;
    if (go_table_find(&symbolizer->go, link_address, &place)) {
        *bounds = place.range;
        return true;
    }
    if (frame_table_find(&symbolizer->frames, link_address, &entry)) {
        *bounds = entry.range;
        return true;
    }
    const struct symbol *symbol = symbol_table_find(symbols_of(symbolizer), link_address);
    if (symbol)
        *bounds =
            (struct address_range){.start = symbol->start, .end = symbol->start + symbol->size};
    return symbol && symbol->size;
}

const struct image *symbolizer_image(const struct symbolizer *symbolizer)
{
    return symbolizer->files_are_spoiled ? NULL : symbolizer->image;
}
