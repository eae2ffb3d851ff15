#include "symbols/dwarf_file.h"

#include "base/text.h"
#include "binary/section.h"

#include <stdio.h>

#define SECTION_ALIGNMENT 16

static const char *const needed_sections[] = {
    "info", "abbrev", "aranges",  "str",  "str_offsets",
    "addr", "ranges", "rnglists", "line", "line_str",
};

#define NEEDED_COUNT COUNT_OF(needed_sections)

struct rebuilt_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[NEEDED_COUNT + 2]; /* after the null section and the names */
    char names[NEEDED_COUNT * 32];
};

bool image_has_dwarf(const struct image *image)
{
    return image_debug_section(image, "info") != NULL;
}

static bool has_compressed_dwarf(const struct image *image)
{
    vector_each (section, &image->sections) {
        if (section_is_compressed(section))
            return true;
    }
    return false;
}

static size_t lay_out(const struct image *image, struct rebuilt_headers *headers)
{
    size_t size = sizeof *headers;
    size_t names_size = 1;

    memcpy(&headers->file, image->file.data, sizeof headers->file);
    headers->file.e_phnum = 0;
    headers->file.e_phoff = 0;
    headers->file.e_shoff = offsetof(struct rebuilt_headers, sections);
    headers->file.e_shnum = COUNT_OF(headers->sections);
    headers->file.e_shstrndx = 1;
    headers->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                        .sh_offset = offsetof(struct rebuilt_headers, names),
                                        .sh_size = sizeof headers->names};
    for (size_t i = 0; i < NEEDED_COUNT; i++) {
        const struct section *section = image_debug_section(image, needed_sections[i]);
        size = (size + SECTION_ALIGNMENT - 1) & -(size_t)SECTION_ALIGNMENT;
        headers->sections[i + 2] = (Elf64_Shdr){.sh_name = names_size,
                                                .sh_type = SHT_PROGBITS,
                                                .sh_offset = size,
                                                .sh_size = section ? section_size(section) : 0};
        size += headers->sections[i + 2].sh_size;
        names_size +=
            (size_t)snprintf(headers->names + names_size, sizeof headers->names - names_size,
                             ".debug_%s", needed_sections[i]) +
            1;
    }
    return size;
}

static struct image *inflate_dwarf(const struct image *image)
{
    struct rebuilt_headers headers = {0};

    if (image->file.size < sizeof headers.file || image->file.data[EI_CLASS] != ELFCLASS64)
        return NULL;
    size_t size = lay_out(image, &headers);
    uint8_t *file = reallocate(NULL, size, 1);
    memcpy(file, &headers, sizeof headers);
    for (size_t i = 0; i < NEEDED_COUNT; i++) {
        const struct section *section = image_debug_section(image, needed_sections[i]);
        if (section && !section_inflate(section, file + headers.sections[i + 2].sh_offset)) {
            free(file);
            return NULL;
        }
    }
    return image_adopt(file, size, image->path);
}

static struct bytes plain_section(const struct image *image, const char *name)
{
    const struct section *section = image_debug_section(image, name);

    return section ? section->bytes : (struct bytes){0};
}

bool dwarf_file_init(struct dwarf_file *file, const struct image *image)
{
    *file = (struct dwarf_file){.owner = image->status.st_uid};
    if (has_compressed_dwarf(image))
        image = file->inflated = inflate_dwarf(image);
    if (!image)
        return false;
    file->line = plain_section(image, "line");
    file->line_strings = plain_section(image, "line_str");
    file->strings = plain_section(image, "str");
    /* libdw trusts a string section to end with a terminator. */
    if ((file->strings.size && file->strings.data[file->strings.size - 1]) ||
        (file->line_strings.size && file->line_strings.data[file->line_strings.size - 1]))
        return false;
    file->elf = elf_memory((char *)image->file.data, image->file.size);
    file->dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    return file->dwarf != NULL;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    image_destroy(file->inflated);
    *file = (struct dwarf_file){0};
}
