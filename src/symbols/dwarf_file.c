#include "symbols/dwarf_file.h"

#include "binary/section.h"

#include <stdio.h>

#define NAME_SIZE 32
#define NAMES_INDEX 1
#define FIRST_INDEX 2 /* after the null section and the names */

static const char *const section_names[DEBUG_SECTION_COUNT] = {
    [DEBUG_INFO] = "info",         [DEBUG_ABBREV] = "abbrev",           [DEBUG_ARANGES] = "aranges",
    [DEBUG_STR] = "str",           [DEBUG_STR_OFFSETS] = "str_offsets", [DEBUG_ADDR] = "addr",
    [DEBUG_RANGES] = "ranges",     [DEBUG_RNGLISTS] = "rnglists",       [DEBUG_LINE] = "line",
    [DEBUG_LINE_STR] = "line_str",
};

/* An ELF file whose debug sections are all empty. */
struct elf_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_INDEX + DEBUG_SECTION_COUNT];
    char names[FIRST_INDEX + DEBUG_SECTION_COUNT][NAME_SIZE];
};

bool image_has_dwarf(const struct image *image)
{
    return image_debug_section(image, "info") != NULL;
}

static const char *suffix_of(const struct dwarf_file *file)
{
    return file->is_split ? ".dwo" : "";
}

void dwarf_file_init(struct dwarf_file *file, const struct image *image, bool is_split)
{
    const struct section *sections[DEBUG_SECTION_COUNT];
    size_t inflated_size = 0;

    *file = (struct dwarf_file){.is_split = is_split, .owner = image->status.st_uid};
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", section_names[i], suffix_of(file));
        sections[i] = image_debug_section(image, name);
        inflated_size += section_inflated_size(sections[i]);
    }
    /* One block, which must not move, and which is large enough to be given huge pages. */
    vector_reserve(&file->inflated, inflated_size);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        file->sections[i] = section_contents(sections[i], &file->inflated);
}

static struct elf_headers *make_headers(const struct dwarf_file *file)
{
    struct elf_headers *headers = allocate(1, sizeof *headers);

    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct elf_headers, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(headers->sections),
        .e_shstrndx = NAMES_INDEX,
    };
    headers->sections[NAMES_INDEX] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                  .sh_offset = offsetof(struct elf_headers, names),
                                                  .sh_size = sizeof headers->names};
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        size_t index = FIRST_INDEX + i;
        snprintf(headers->names[index], NAME_SIZE, ".debug_%s%s", section_names[i],
                 suffix_of(file));
        headers->sections[index] =
            (Elf64_Shdr){.sh_name = index * NAME_SIZE, .sh_type = SHT_PROGBITS};
    }
    return headers;
}

/* libdw trusts a string section to end with a terminator. */
static bool is_terminated(struct bytes strings)
{
    return !strings.size || !strings.data[strings.size - 1];
}

bool dwarf_file_open(struct dwarf_file *file)
{
    if (!is_terminated(file->sections[DEBUG_STR]) || !is_terminated(file->sections[DEBUG_LINE_STR]))
        return false;
    file->headers = make_headers(file);
    file->elf = elf_memory((char *)file->headers, sizeof *file->headers);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        /* libelf lets its user replace a section's buffer, and leaves the new one alone. */
        Elf_Data *data = elf_getdata(elf_getscn(file->elf, FIRST_INDEX + i), NULL);
        if (!data)
            return false;
        data->d_buf = (void *)file->sections[i].data;
        data->d_size = file->sections[i].size;
    }
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (file->dwarf)
        dwarf_new_oom_handler(file->dwarf, out_of_memory);
    return file->dwarf != NULL;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    free(file->headers);
    vector_deinit(&file->inflated);
    *file = (struct dwarf_file){0};
}
