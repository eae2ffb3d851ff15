/* The function symbols of one or more images of the same module, by address. Names point into the
 * images, which must outlive the table. All zeroes is an empty table. */
#pragma once

#include "binary/image.h"

struct symbol {
    uint64_t start;
    uint32_t size; /* zero if the file does not say */
    uint32_t index;
    const struct symbol_section *section;
};

struct symbol_section {
    struct bytes symbols;
    struct bytes names;
    bool is_complete; /* a .symtab, which lists static functions too */
};

#define MAX_SYMBOL_SECTIONS 6

struct symbol_table {
    VECTOR(struct symbol) symbols;
    struct symbol_section sections[MAX_SYMBOL_SECTIONS];
    size_t section_count;
    bool is_complete;
};

/* The table must not move afterwards. It is left empty if memory is short. */
void symbol_table_add(struct symbol_table *table, const struct image *image);
void symbol_table_deinit(struct symbol_table *table);

/* The symbol that covers an address; of several aliases, the most public and plainest. A symbol
 * with no size is taken to reach the next one, but only where static functions are listed. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t link_address);

const char *symbol_name(const struct symbol *symbol);
/* For a static function or a split-off part of one, a number that is unique to its source file.
 * Zero for a global function and its parts. */
uint32_t symbol_owner(const struct symbol *symbol);

/* The symbol at an index of a .symtab or .dynsym section, and its name. */
const char *section_symbol(const struct image *image, const struct section *section, size_t index,
                           Elf64_Sym *symbol);
bool image_imports(const struct image *image, const char *name_prefix);
