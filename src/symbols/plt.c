#include "symbols/plt.h"

#include "base/order.h"
#include "base/text.h"
#include "binary/instruction.h"

/* Most relocations of a large library are of other kinds, for its tables of virtual functions. */
static bool fills_slot(uint32_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT ||
           type == R_AARCH64_GLOB_DAT;
}

static void add_relocations(struct plt_index *index, const struct image *image,
                            const struct section *relocations)
{
    struct cursor cursor = cursor_from(relocations->bytes, 0);
    Elf64_Rela relocation;

    while (cursor_copy(&cursor, &relocation, sizeof relocation)) {
        uint32_t type = ELF64_R_TYPE(relocation.r_info);
        struct plt_target target = {.slot = relocation.r_offset,
                                    .section = relocations->header.sh_link};
        if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE)
            target.resolver = (uint64_t)relocation.r_addend;
        else if (fills_slot(type) && target.section < image->sections.count)
            target.symbol = ELF64_R_SYM(relocation.r_info);
        if (target.symbol || target.resolver)
            vector_push(&index->targets, target);
    }
}

bool is_in_plt(const struct image *image, uint64_t link_address)
{
    const struct section *section = image_section_at(image, link_address);

    return section && (starts_with(section->name, ".plt") || !strcmp(section->name, ".iplt"));
}

const char *plt_target_name(struct plt_index *index, const struct image *image,
                            const struct symbol_table *symbols, uint64_t link_address)
{
    const struct section *plt = image_section_at(image, link_address);

    if (!plt || !image->is_native)
        return NULL;
    if (!index->is_built) {
        vector_each (section, &image->sections) {
            if (section->header.sh_type == SHT_RELA && (section->header.sh_flags & SHF_ALLOC))
                add_relocations(index, image, section);
        }
        vector_sort_by_key(&index->targets);
        index->is_built = true;
    }
    /* A static program's stubs are half the usual size, and its section does not say so. */
    uint64_t stub_size = plt->header.sh_addralign == 8 ? 8 : plt->header.sh_entsize;
    uint64_t slot = plt_slot(plt->bytes, plt->header.sh_addr, stub_size, link_address);
    const struct plt_target *target = vector_floor(&index->targets, slot);
    if (!target || target->slot != slot)
        return NULL;
    if (target->symbol)
        return section_symbol(image, &image->sections.items[target->section], target->symbol,
                              &(Elf64_Sym){0});
    const struct symbol *resolver = symbol_table_find(symbols, target->resolver);
    return resolver ? symbol_name(resolver) : NULL;
}

void plt_index_deinit(struct plt_index *index)
{
    vector_deinit(&index->targets);
}
