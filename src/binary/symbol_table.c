#include "binary/symbol_table.h"

#include "base/order.h"
#include "base/text.h"

#include <sys/param.h>

/* How many symbols to look back through for one that encloses the others. */
#define MAX_NESTED_SYMBOLS 32

static struct symbol_section symbols_in(const struct image *image, const struct section *section)
{
    struct symbol_section listed = {.is_complete = section->header.sh_type == SHT_SYMTAB};

    if (section->header.sh_link < image->sections.count &&
        section->header.sh_entsize == sizeof(Elf64_Sym)) {
        listed.symbols = section->bytes;
        listed.names = image->sections.items[section->header.sh_link].bytes;
    }
    return listed;
}

static bool read_symbol(const struct symbol_section *listed, size_t index, Elf64_Sym *symbol)
{
    struct cursor cursor = cursor_from(listed->symbols, index * sizeof *symbol);

    *symbol = (Elf64_Sym){0};
    return cursor_copy(&cursor, symbol, sizeof *symbol);
}

static const char *name_of(const struct symbol_section *listed, const Elf64_Sym *symbol)
{
    struct cursor cursor = cursor_from(listed->names, symbol->st_name);

    return cursor_text(&cursor);
}

static bool is_function(const struct image *image, const struct symbol_section *listed,
                        const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    /* Assembly often leaves the type out. Names with `$` or `.` first are not functions. */
    return type == STT_NOTYPE && symbol->st_shndx < image->sections.count &&
           (image->sections.items[symbol->st_shndx].header.sh_flags & SHF_EXECINSTR) &&
           (symbol->st_size || ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) &&
           !strchr("$.", *name_of(listed, symbol));
}

struct addition {
    struct symbol_table *table;
    const struct image *image;
};

static void add_functions(void *context)
{
    const struct addition *addition = context;
    const struct image *image = addition->image;
    struct symbol_table *table = addition->table;

    vector_each (section, &image->sections) {
        uint32_t type = section->header.sh_type;
        if ((type != SHT_SYMTAB && type != SHT_DYNSYM) ||
            table->section_count == MAX_SYMBOL_SECTIONS)
            continue;
        struct symbol_section *listed = &table->sections[table->section_count++];
        Elf64_Sym symbol;
        *listed = symbols_in(image, section);
        table->is_complete |= listed->is_complete && listed->symbols.size;
        for (uint32_t i = 1; read_symbol(listed, i, &symbol); i++) {
            if (is_function(image, listed, &symbol))
                vector_push(&table->symbols, {.start = symbol.st_value,
                                              .size = MIN(symbol.st_size, UINT32_MAX),
                                              .index = i,
                                              .section = listed});
        }
    }
    vector_sort_by_key(&table->symbols);
}

void symbol_table_add(struct symbol_table *table, const struct image *image)
{
    struct addition addition = {.table = table, .image = image};

    if (!try_within_memory(PRIORITY_SYMBOLS, add_functions, &addition))
        symbol_table_deinit(table);
}

void symbol_table_deinit(struct symbol_table *table)
{
    vector_deinit(&table->symbols);
}

const char *symbol_name(const struct symbol *symbol)
{
    Elf64_Sym raw;

    read_symbol(symbol->section, symbol->index, &raw);
    return name_of(symbol->section, &raw);
}

/* Lower is better: `malloc` before `__libc_malloc` before `__GI___libc_malloc`. */
static uint64_t alias_rank(const struct symbol *symbol)
{
    const char *name = symbol_name(symbol);
    const char *version = strchr(name, '@');
    Elf64_Sym raw;

    read_symbol(symbol->section, symbol->index, &raw);
    bool is_local = ELF64_ST_BIND(raw.st_info) == STB_LOCAL;
    bool is_old_version = version && version[1] != '@';
    uint64_t obscurity = (is_local * 2U + is_old_version) << 8 | (uint8_t)strspn(name, "_");
    return obscurity << 32 | strcspn(name, "@");
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t link_address)
{
    size_t end = vector_count_up_to(&table->symbols, link_address);
    const struct symbol *best = NULL;
    const struct symbol *unsized = NULL;
    bool nearest_has_size = false;

    for (size_t back = 1; back <= end && (best || back <= MAX_NESTED_SYMBOLS); back++) {
        const struct symbol *symbol = &table->symbols.items[end - back];
        bool is_nearest = symbol->start == table->symbols.items[end - 1].start;
        if (best && symbol->start != best->start)
            break;
        if (link_address - symbol->start < symbol->size) {
            if (!best || alias_rank(symbol) <= alias_rank(best))
                best = symbol;
        } else if (is_nearest && symbol->size) {
            nearest_has_size = true;
        } else if (is_nearest && (table->is_complete || symbol->start == link_address)) {
            unsized = symbol;
        }
    }
    return best || nearest_has_size ? best : unsized;
}

static bool is_split_part(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".part.");
}

static bool is_local_member(const struct symbol_section *listed, size_t index, Elf64_Sym *symbol)
{
    return index && read_symbol(listed, index, symbol) &&
           ELF64_ST_BIND(symbol->st_info) == STB_LOCAL &&
           ELF64_ST_TYPE(symbol->st_info) != STT_FILE;
}

uint32_t symbol_owner(const struct symbol *symbol)
{
    const struct symbol_section *listed = symbol->section;
    const char *name = symbol_name(symbol);
    uint32_t file = symbol->index;
    Elf64_Sym raw;

    /* A source file's local symbols follow the symbol that names it. */
    while (is_local_member(listed, file, &raw))
        file--;
    if (file == symbol->index)
        return 0;
    /* The linker lists hidden functions last, under a file with no name. They were global. */
    if (file && !*name_of(listed, &raw))
        return 0;
    if (!is_split_part(name))
        return file + 1;

    size_t stem = strcspn(name, ".");
    for (uint32_t i = file + 1; is_local_member(listed, i, &raw); i++) {
        const char *other = name_of(listed, &raw);
        if (strcspn(other, ".") == stem && strncmp(other, name, stem) == 0 && !is_split_part(other))
            return file + 1;
    }
    return 0;
}

const char *section_symbol(const struct image *image, const struct section *section, size_t index,
                           Elf64_Sym *symbol)
{
    struct symbol_section listed = symbols_in(image, section);

    return read_symbol(&listed, index, symbol) ? name_of(&listed, symbol) : NULL;
}

bool image_imports(const struct image *image, const char *name_prefix)
{
    const struct section *section = image_section(image, ".dynsym");
    const char *name;
    Elf64_Sym symbol;

    for (size_t i = 1; section && (name = section_symbol(image, section, i, &symbol)); i++) {
        if (symbol.st_shndx == SHN_UNDEF && starts_with(name, name_prefix))
            return true;
    }
    return false;
}
