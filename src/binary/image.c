#include "binary/image.h"

#include "base/descriptors.h"
#include "base/file.h"
#include "base/registers.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "binary/dynamic.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define HOST_MACHINE (HOST_CPU == CPU_X86_64 ? EM_X86_64 : EM_AARCH64)

/* A file up to this size is copied, which makes it immune to being overwritten. */
#define LARGEST_COPIED_FILE (128 * KIB)
/* How far before its code an image's header is sought. */
#define LONGEST_SEARCH (256 * MIB)

static struct bytes file_range(const struct image *image, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_from(image->file, offset);
    const uint8_t *start = cursor_take(&cursor, size);

    return (struct bytes){.data = start, .size = start ? size : 0};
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

/* Maps a part of the image's file. */
static struct bytes map_part(struct image *image, int descriptor, uint64_t offset, uint64_t size)
{
    uint64_t start = image->start_offset + offset;
    size_t misalignment = start % (size_t)getpagesize();

    if (offset > image_size(image) || size > image_size(image) - offset)
        return (struct bytes){0};
    const uint8_t *data = mmap(NULL, misalignment + size, PROT_READ, MAP_PRIVATE, descriptor,
                               (off_t)(start - misalignment));
    if (data == MAP_FAILED)
        return (struct bytes){0};
    vector_push(&image->mappings, {.data = data, .size = misalignment + size});
    return (struct bytes){.data = data + misalignment, .size = size};
}

/* `descriptor` is for what lies beyond `image->file`; it is -1 if that is the whole file. */
static struct bytes read_contents(struct image *image, const Elf64_Shdr *header, int descriptor)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct bytes){0};
    struct bytes bytes = file_range(image, header->sh_offset, header->sh_size);
    if (bytes.data || descriptor < 0 || !memory_has_room(header->sh_size, PRIORITY_SYMBOLS))
        return bytes;
    return map_part(image, descriptor, header->sh_offset, header->sh_size);
}

static bool is_only_for_lines(const char *name)
{
    return (starts_with(name, ".debug_") || starts_with(name, ".zdebug_")) &&
           !ends_with(name, "debug_frame");
}

static void read_sections(struct image *image, Elf *elf, int descriptor)
{
    size_t names_index = 0;
    struct bytes names = {0};

    vector_push(&image->sections, {.name = ""});
    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(elf, handle));) {
        struct section section = {.name = ""};
        gelf_getshdr(handle, &section.header);
        vector_push(&image->sections, section);
    }
    if (elf_getshdrstrndx(elf, &names_index) == 0 && names_index < image->sections.count)
        names = read_contents(image, &image->sections.items[names_index].header, descriptor);
    vector_each (section, &image->sections) {
        struct cursor name = cursor_from(names, section->header.sh_name);
        section->name = cursor_text(&name);
        if (descriptor >= 0 && is_only_for_lines(section->name))
            image->dwarf_is_left_out = true;
        else
            section->bytes = read_contents(image, &section->header, descriptor);
        if (section->header.sh_type == SHT_NOTE && !image->build_id.size)
            read_build_id(image, section->bytes);
    }
    if (image->sections.count == 1)
        add_dynamic_sections(image);
}

static struct image *image_create(const char *path)
{
    struct image *image = allocate(1, sizeof *image);

    *image = (struct image){.path = copy_text(path), .descriptor = -1};
    elf_version(EV_CURRENT);
    return image;
}

/* Takes over `elf`, and gives the image back or destroys it. */
static struct image *read_headers(struct image *image, Elf *elf, int descriptor)
{
    Elf64_Ehdr header;

    if (elf && image->file.size && gelf_getehdr(elf, &header)) {
        image->entry = header.e_entry;
        image->is_native =
            header.e_machine == HOST_MACHINE && header.e_ident[EI_CLASS] == ELFCLASS64;
        read_segments(image, elf);
        read_sections(image, elf, descriptor);
    } else {
        image_cleanup(&image);
    }
    elf_end(elf);
    return image;
}

static struct image *read_whole(struct image *image, struct bytes file)
{
    image->file = file;
    return read_headers(image, elf_memory((char *)file.data, file.size), -1);
}

/* Maps the segments, and then each section that is needed to unwind or to name a function. */
static struct image *read_without_dwarf(struct image *image, int descriptor)
{
    Elf *elf = image->start_offset ? NULL : elf_begin(descriptor, ELF_C_READ, NULL);
    uint64_t end = sizeof(Elf64_Ehdr);
    Elf64_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        end = MAX(end, segment.p_offset + segment.p_filesz);
    if (memory_has_room(end, PRIORITY_SYMBOLS))
        image->file = map_part(image, descriptor, 0, MIN(end, image_size(image)));
    return read_headers(image, elf, descriptor);
}

struct image *image_adopt(void *data, size_t size, const char *path)
{
    return read_whole(image_create(path), (struct bytes){.data = data, .size = size});
}

static bool path_leads_to_file(const struct image *image, struct stat *status)
{
    return stat(image->path, status) == 0 && status->st_ino == image->status.st_ino &&
           status->st_dev == image->status.st_dev;
}

struct image *image_at(int descriptor, const char *path, const struct stat *status,
                       uint64_t start_offset)
{
    struct image *image = image_create(path);
    struct bytes whole = {0};

    image->status = *status;
    image->start_offset = start_offset;
    size_t size = image_size(image);
    if (size <= LARGEST_COPIED_FILE) {
        void *copy = reallocate(NULL, size, 1);
        ssize_t copied = pread(descriptor, copy, size, (off_t)start_offset);
        return read_whole(image,
                          (struct bytes){.data = copy, .size = copied > 0 ? (size_t)copied : 0});
    }
    if (!path_leads_to_file(image, &(struct stat){0}) && may_hold_descriptor(descriptor))
        image->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (memory_has_room(size, PRIORITY_DEBUG_INFO))
        whole = map_part(image, descriptor, 0, size);
    return whole.size ? read_whole(image, whole) : read_without_dwarf(image, descriptor);
}

struct image *image_from_descriptor(int descriptor, const char *path, const struct stat *status)
{
    return image_at(descriptor, path, status, 0);
}

bool starts_with_elf_header(int descriptor, uint64_t file_offset)
{
    char magic[SELFMAG];

    return pread(descriptor, magic, SELFMAG, (off_t)file_offset) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static struct image *image_if_around(int descriptor, const char *path, const struct stat *status,
                                     uint64_t start_offset, struct address_range code)
{
    uint64_t link_address;

    if (start_offset >= (uint64_t)status->st_size ||
        !starts_with_elf_header(descriptor, start_offset))
        return NULL;
    struct image *image = image_at(descriptor, path, status, start_offset);
    if (image && !image_link_address(image, code.start, code.end - code.start, &link_address))
        image_cleanup(&image);
    return image;
}

struct image *image_around(int descriptor, const char *path, const struct stat *status,
                           struct address_range code)
{
    const uint64_t page = (uint64_t)getpagesize();
    struct image *image = image_if_around(descriptor, path, status, 0, code);

    for (uint64_t back = 0; !image && back < MIN(code.start, LONGEST_SEARCH); back += page)
        image = image_if_around(descriptor, path, status, code.start - back, code);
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
    if (!image->mappings.count)
        free((void *)image->file.data);
    vector_each (mapping, &image->mappings)
        munmap((void *)mapping->data, mapping->size);
    close_descriptor(&image->descriptor);
    vector_deinit(&image->mappings);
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

    if (!image->mappings.count)
        return true;
    if (image->descriptor >= 0 ? fstat(image->descriptor, &status) != 0
                               : !path_leads_to_file(image, &status))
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
    if (file_offset < image->start_offset)
        return false;
    file_offset -= image->start_offset;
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
