#include "record/loaded_code.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "binary/dynamic.h"
#include "record/module_file.h"
#include "target/procfs.h"

#include <sys/param.h>
#include <unistd.h>

/* An ELF header is a mapping or two before its code. A PE header may be many sections before. */
#define MAPPINGS_SEARCHED 16
#define LARGEST_COPY (1024 * MIB)
#define NAMELESS_IMAGE "[library in memory]"

#define PE_POINTER_OFFSET 0x3c
#define PE_IMAGE_SIZE_OFFSET 0x50

static struct cursor header_from(const struct loaded_code *found, uint64_t offset)
{
    return cursor_from((struct bytes){.data = found->header, .size = sizeof found->header}, offset);
}

static Elf64_Ehdr elf_header(const struct loaded_code *found)
{
    Elf64_Ehdr header;

    memcpy(&header, found->header, sizeof header);
    return header;
}

static bool read_segment(const struct loaded_code *found, size_t index, Elf64_Phdr *segment)
{
    Elf64_Ehdr header = elf_header(found);
    struct cursor cursor = header_from(found, header.e_phoff + index * sizeof *segment);

    return index < header.e_phnum && cursor_copy(&cursor, segment, sizeof *segment);
}

/* Keeps the part of `code` on the pages of a piece of the image, if there is such a part. */
static bool take_overlap(struct loaded_code *found, struct address_range code, uint64_t address,
                         uint64_t size, uint64_t offset)
{
    uint64_t page = (uint64_t)getpagesize();

    found->range.start = MAX(code.start, address - address % page);
    found->range.end = MIN(code.end, roundup(address + size, page));
    found->offset = offset + found->range.start - address;
    return found->range.start < found->range.end;
}

static bool is_in_elf(struct loaded_code *found, struct address_range code)
{
    bool has_bias = false;
    Elf64_Phdr segment;

    if (memcmp(found->header, ELFMAG, SELFMAG) != 0 || found->header[EI_CLASS] != ELFCLASS64)
        return false;
    for (size_t i = 0; read_segment(found, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (!has_bias)
            found->bias = found->header_address - (segment.p_vaddr - segment.p_offset);
        has_bias = true;
        if ((segment.p_flags & PF_X) && take_overlap(found, code, found->bias + segment.p_vaddr,
                                                     segment.p_filesz, segment.p_offset))
            return true;
    }
    return false;
}

static bool is_in_pe(struct loaded_code *found, struct address_range code)
{
    struct cursor pointer = header_from(found, PE_POINTER_OFFSET);
    uint64_t pe_offset = cursor_u32(&pointer);
    struct cursor signature = header_from(found, pe_offset);
    struct cursor size = header_from(found, pe_offset + PE_IMAGE_SIZE_OFFSET);

    return memcmp(found->header, "MZ", 2) == 0 && strcmp(cursor_text(&signature), "PE") == 0 &&
           take_overlap(found, code, found->header_address, cursor_u32(&size), 0);
}

static bool is_file_on_disk(const struct maps_line *line)
{
    return line->inode && !is_anonymous_memory(line->path) && !is_memory_file(line->path);
}

/* For a header that is in no file on disk. It may be a copy of the program's own, or that of the
 * program that a packer has unpacked. */
static void name_after_program(uint32_t tid, struct loaded_code *found)
{
    AUTO_FREE char *link = format_text("/proc/%u/exe", tid);
    uint8_t first_page[HEADER_PAGE_SIZE];
    struct stat status;
    AUTO_CLOSE int program = open_untrusted(link, 0, &status);
    ssize_t length = readlink(link, found->path, sizeof found->path - 1);

    found->path[MAX(length, 0)] = '\0';
    found->header_offset = 0;
    found->inode = 0;
    if (pread(program, first_page, sizeof first_page, 0) == sizeof first_page &&
        memcmp(first_page, found->header, sizeof first_page) == 0)
        found->inode = status.st_ino;
}

static enum code_origin try_header(uint32_t tid, const struct maps_line *line,
                                   struct address_range code, struct loaded_code *found)
{
    found->header_address = line->start;
    /* Reading the memory of a device may have effects. */
    if (!line->is_readable ||
        (starts_with(line->path, "/dev/") && !is_anonymous_memory(line->path) &&
         !starts_with(line->path, "/dev/shm/")))
        return CODE_BARE;
    if (process_read((pid_t)tid, line->start, found->header, HEADER_PAGE_SIZE) != HEADER_PAGE_SIZE)
        return CODE_BARE;
    snprintf(found->path, sizeof found->path, "%s", line->inode ? line->path : NAMELESS_IMAGE);
    found->inode = is_anonymous_memory(line->path) ? 0 : line->inode;
    found->header_offset = line->file_offset;
    if (is_in_pe(found, code))
        return is_file_on_disk(line) ? CODE_IN_PE : CODE_BARE;
    if (!is_in_elf(found, code))
        return CODE_BARE;
    if (!is_file_on_disk(line) && elf_header(found).e_entry)
        name_after_program(tid, found);
    return CODE_IN_ELF;
}

/* The stream lags, so something else may be mapped there by now. The process may be in a chroot. */
static bool is_still_mapped(const struct maps_line *line, const char *path)
{
    AUTO_FREE char *line_path = path_before_deletion(line->path);

    return path ? ends_with(line_path, path) : is_anonymous_memory(line->path);
}

enum code_origin find_loaded_code(uint32_t tid, struct address_range code, const char *path,
                                  struct loaded_code *found)
{
    AUTO_VECTOR char_vector text = {0};
    AUTO_VECTOR VECTOR(struct maps_line) lines = {0};
    char *rest = procfs_read((pid_t)tid, "maps", &text) ? text.items : NULL;
    struct maps_line line;
    uint8_t byte;

    while (procfs_next_mapping(&rest, &line) && line.start < code.end)
        vector_push(&lines, line);
    size_t after = vector_count_up_to(&lines, code.start);
    if (!after || lines.items[after - 1].end <= code.start ||
        !is_still_mapped(&lines.items[after - 1], path) ||
        !process_read((pid_t)tid, code.start, &byte, 1))
        return CODE_UNREADABLE;
    for (size_t back = 1; back <= MIN(after, MAPPINGS_SEARCHED); back++) {
        enum code_origin origin = try_header(tid, &lines.items[after - back], code, found);
        if (origin != CODE_BARE)
            return origin;
    }
    return CODE_BARE;
}

static uint64_t size_of_segments(const struct loaded_code *found)
{
    uint64_t size = HEADER_PAGE_SIZE;
    Elf64_Phdr segment;

    for (size_t i = 0; read_segment(found, i, &segment); i++) {
        if (segment.p_offset > LARGEST_COPY || segment.p_filesz > LARGEST_COPY)
            return UINT64_MAX;
        size = MAX(size, segment.p_offset + segment.p_filesz);
    }
    return size;
}

struct image *copy_loaded_image(uint32_t tid, const struct loaded_code *found, const char *path)
{
    uint64_t size = size_of_segments(found);
    Elf64_Ehdr header = elf_header(found);
    Elf64_Phdr segment;

    if (size > LARGEST_COPY || !memory_has_room(size, PRIORITY_SYMBOLS))
        return NULL;
    uint8_t *file = allocate(size, 1);
    for (size_t i = 0; read_segment(found, i, &segment); i++) {
        if (segment.p_type == PT_LOAD &&
            process_read((pid_t)tid, found->bias + segment.p_vaddr, file + segment.p_offset,
                         segment.p_filesz) != segment.p_filesz) {
            free(file);
            return NULL;
        }
    }
    for (size_t i = 0; read_segment(found, i, &segment); i++) {
        if (segment.p_type == PT_DYNAMIC)
            restore_link_addresses(file + segment.p_offset, segment.p_filesz, found->bias);
    }
    /* Section headers are not loaded. */
    header.e_shoff = 0;
    header.e_shnum = 0;
    header.e_shstrndx = 0;
    memcpy(file, &header, sizeof header);
    return image_adopt(file, size, path);
}
