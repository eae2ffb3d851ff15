#include "symbols/dwarf_file.h"

#include "binary/section.h"

#include <stdio.h>

#define LARGEST_INFLATED_WHOLE (64 * MIB)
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

static void find_sections(const struct dwarf_file *file, const struct image *image,
                          const struct section *sections[DEBUG_SECTION_COUNT])
{
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", section_names[i], suffix_of(file));
        sections[i] = image_debug_section(image, name);
    }
}

static size_t inflated_size(const struct section *sections[DEBUG_SECTION_COUNT])
{
    size_t size = 0;

    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        size += section_inflated_size(sections[i]);
    return size;
}

static void read_whole(struct dwarf_file *file, const struct section *sections[DEBUG_SECTION_COUNT])
{
    /* One block, which must not move, and which is large enough to be given huge pages. */
    vector_reserve(&file->inflated, inflated_size(sections));
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        if (sections[i])
            file->sections[i] = section_contents(sections[i], &file->inflated);
    }
}

void dwarf_file_init(struct dwarf_file *file, const struct image *image, bool is_split)
{
    const struct section *sections[DEBUG_SECTION_COUNT];

    *file = (struct dwarf_file){.is_split = is_split, .owner = image->status.st_uid};
    find_sections(file, image, sections);
    read_whole(file, sections);
}

/* Takes a section out of those that are to be read whole, if it can. */
static struct sparse_section *make_sparse(const struct image *image, const struct section **section,
                                          struct bytes *contents)
{
    struct sparse_section *sparse = sparse_section_create(image, *section);

    if (sparse) {
        *contents = sparse_section_contents(sparse);
        *section = NULL;
    }
    return sparse;
}

void dwarf_file_init_sparse(struct dwarf_file *file, const struct image *image, struct cache *cache)
{
    const struct section *sections[DEBUG_SECTION_COUNT];
    struct sparse_dwarf *sparse = &file->sparse;

    *file = (struct dwarf_file){.owner = image->status.st_uid};
    find_sections(file, image, sections);
    if (inflated_size(sections) > LARGEST_INFLATED_WHOLE) {
        sparse->info = make_sparse(image, &sections[DEBUG_INFO], &file->sections[DEBUG_INFO]);
        sparse->strings = make_sparse(image, &sections[DEBUG_STR], &file->sections[DEBUG_STR]);
        sparse->lines = make_sparse(image, &sections[DEBUG_LINE], &file->sections[DEBUG_LINE]);
    }
    if (sparse_dwarf_index(sparse, cache))
        read_whole(file, sections);
    else
        dwarf_file_deinit(file);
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
    if (!file->dwarf)
        return false;
    dwarf_new_oom_handler(file->dwarf, out_of_memory);
    sparse_dwarf_introduce_units(&file->sparse, file->dwarf);
    return true;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    free(file->headers);
    vector_deinit(&file->inflated);
    sparse_dwarf_deinit(&file->sparse);
    *file = (struct dwarf_file){0};
}
