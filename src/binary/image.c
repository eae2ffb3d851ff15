#include "binary/image.h"

#include "base/file.h"
#include "base/registers.h"
#include "base/text.h"
#include "base/untrusted.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOST_MACHINE (HOST_CPU == CPU_X86_64 ? EM_X86_64 : EM_AARCH64)

/* A file up to this size is copied, which makes it immune to being overwritten. */
#define LARGEST_COPIED_FILE (128 * KIB)

static struct bytes file_range(const struct image *image, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_from(image->file, offset);
    const uint8_t *start = cursor_take(&cursor, size);

    return (struct bytes){start, start ? size : 0};
}

static void read_build_id(struct image *image, struct bytes notes)
{
    struct cursor cursor = cursor_from(notes, 0);
    Elf64_Nhdr note;

    while (cursor_copy(&cursor, &note, sizeof note)) {
        const uint8_t *owner = cursor_take(&cursor, (note.n_namesz + 3ULL) & ~3ULL);
        const uint8_t *value = cursor_take(&cursor, note.n_descsz);
        if (owner && value && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(owner, "GNU", sizeof "GNU") == 0)
            build_id_set(&image->build_id, value, note.n_descsz);
        cursor_take(&cursor, -note.n_descsz & 3);
    }
}

static void read_segments(struct image *image, Elf *elf)
{
    Elf64_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        vector_push(&image->segments, segment);
        if (segment.p_type == PT_NOTE)
            read_build_id(image, file_range(image, segment.p_offset, segment.p_filesz));
    }
}

static void read_sections(struct image *image, Elf *elf)
{
    size_t names_index = 0;

    vector_push(&image->sections, {.name = ""});
    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(elf, handle));) {
        struct section section = {.name = ""};
        if (gelf_getshdr(handle, &section.header) && section.header.sh_type != SHT_NOBITS)
            section.bytes = file_range(image, section.header.sh_offset, section.header.sh_size);
        if (section.header.sh_type == SHT_NOTE && !image->build_id.size)
            read_build_id(image, section.bytes);
        vector_push(&image->sections, section);
    }
    if (elf_getshdrstrndx(elf, &names_index) != 0 || names_index >= image->sections.count)
        return;
    struct bytes names = image->sections.items[names_index].bytes;
    vector_each (section, &image->sections) {
        struct cursor name = cursor_from(names, section->header.sh_name);
        section->name = cursor_text(&name);
    }
}

static struct image *image_create(struct bytes file, bool is_mapped, const char *path)
{
    struct image *image = allocate(1, sizeof *image);
    Elf64_Ehdr header;

    *image = (struct image){.path = copy_text(path), .file = file, .is_mapped = is_mapped};
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)file.data, file.size);
    bool is_elf = elf && gelf_getehdr(elf, &header);
    if (is_elf) {
        image->entry = header.e_entry;
        image->is_native =
            header.e_machine == HOST_MACHINE && header.e_ident[EI_CLASS] == ELFCLASS64;
        read_segments(image, elf);
        read_sections(image, elf);
    }
    elf_end(elf);
    if (!is_elf)
        image_cleanup(&image);
    return image;
}

struct image *image_adopt(void *data, size_t size, const char *path)
{
    return image_create((struct bytes){data, size}, false, path);
}

struct image *image_from_descriptor(int descriptor, const char *path, const struct stat *status)
{
    size_t size = (size_t)status->st_size;
    struct image *image = NULL;

    if (size <= LARGEST_COPIED_FILE) {
        void *copy = reallocate(NULL, size, 1);
        ssize_t copied = pread(descriptor, copy, size, 0);
        image = image_adopt(copy, copied > 0 ? (size_t)copied : 0, path);
    } else {
        void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data != MAP_FAILED)
            image = image_create((struct bytes){data, size}, true, path);
    }
    if (image)
        image->status = *status;
    return image;
}

struct image *image_open(const char *path)
{
    struct stat status;
    AUTO_CLOSE int descriptor = open_untrusted(path, 0, &status);

    return descriptor < 0 ? NULL : image_from_descriptor(descriptor, path, &status);
}

struct image *image_of_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return image_adopt(copy_bytes(header, size), size, "[vdso]");
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    if (image->is_mapped)
        munmap((void *)image->file.data, image->file.size);
    else
        free((void *)image->file.data);
    vector_deinit(&image->segments);
    vector_deinit(&image->sections);
    free(image->path);
    free(image);
}

void image_cleanup(struct image **image)
{
    image_destroy(*image);
    *image = NULL;
}

bool image_is_intact(const struct image *image)
{
    struct stat status;

    if (!image->is_mapped || stat(image->path, &status) != 0)
        return true;
    if (status.st_ino != image->status.st_ino || status.st_dev != image->status.st_dev)
        return true;
    return status.st_size == image->status.st_size &&
           modified_time(&status) == modified_time(&image->status);
}

const struct section *image_section(const struct image *image, const char *name)
{
    vector_each (section, &image->sections) {
        if (section->bytes.size && strcmp(section->name, name) == 0)
            return section;
    }
    return NULL;
}

const struct section *image_section_at(const struct image *image, uint64_t link_address)
{
    vector_each (section, &image->sections) {
        if ((section->header.sh_flags & SHF_ALLOC) &&
            link_address - section->header.sh_addr < section->bytes.size)
            return section;
    }
    return NULL;
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
    vector_each (segment, &image->segments) {
        if (segment->p_type == type)
            return segment;
    }
    return NULL;
}

struct bytes image_bytes_at(const struct image *image, uint64_t link_address)
{
    vector_each (segment, &image->segments) {
        uint64_t skipped = link_address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && skipped < segment->p_filesz)
            return file_range(image, segment->p_offset + skipped, segment->p_filesz - skipped);
    }
    return (struct bytes){0};
}

/* lld and mold let segments share a page of the file, so only the executable ones count. */
bool image_link_address(const struct image *image, uint64_t file_offset, uint64_t size,
                        uint64_t *link_address)
{
    vector_each (segment, &image->segments) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            segment->p_offset < file_offset + size &&
            file_offset < segment->p_offset + segment->p_filesz) {
            *link_address = segment->p_vaddr + file_offset - segment->p_offset;
            return true;
        }
    }
    return false;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

void build_id_set(struct build_id *id, const void *bytes, size_t size)
{
    *id = (struct build_id){0};
    if (size && size <= MAX_BUILD_ID_SIZE) {
        memcpy(id->bytes, bytes, size);
        id->size = size;
    }
}

char *build_id_text(const struct build_id *id)
{
    return hexadecimal(id->bytes, id->size);
}
