#include "binary/exports.h"

#include "binary/symbol_table.h"

bool image_find_export(const struct image *image, const char *name, Elf64_Sym *symbol)
{
    const struct section *section = image_section(image, ".dynsym");
    const char *listed;

    for (size_t i = 1; section && (listed = section_symbol(image, section, i, symbol)); i++) {
        if (symbol->st_shndx != SHN_UNDEF && strcmp(listed, name) == 0)
            return true;
    }
    return false;
}
