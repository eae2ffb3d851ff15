/* An ELF file in memory: its segments, sections and build ID.
 *
 * Three kinds of address appear throughout Sonde. A file offset is a place in the file. A link
 * address is what the file's own tables use. A run-time address is a link address plus the bias of
 * one mapping in one process.
 *
 * An image never changes once made, so any thread may read it. Everything that it hands out lies
 * within the file, however malformed that is. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#include <elf.h>
#include <sys/stat.h>

#define MAX_BUILD_ID_SIZE 64

struct build_id {
    uint8_t bytes[MAX_BUILD_ID_SIZE];
    size_t size; /* zero if there is none */
};

struct address_range {
    uint64_t start;
    uint64_t end;
};

static inline bool range_contains(struct address_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

struct section {
    const char *name;
    Elf64_Shdr header;
    struct bytes bytes; /* as stored, so perhaps compressed */
};

struct image {
    char *path;
    struct stat status;            /* zeroes if it did not come from a file */
    uint64_t start_offset;         /* in that file; not zero for a member of an archive */
    struct bytes file;             /* from the ELF header on */
    VECTOR(struct bytes) mappings; /* none if `file` is from malloc */
    int descriptor;         /* to watch a mapped file that `path` does not lead to; otherwise -1 */
    bool dwarf_is_left_out; /* for lack of memory; `file` then ends with the segments */
    bool is_native;         /* 64-bit code for this CPU */
    uint64_t entry;
    struct build_id build_id;
    VECTOR(Elf64_Phdr) segments;
    VECTOR(struct section) sections;
};

/* Each of these gives NULL for what is not an ELF file. */
struct image *image_open(const char *path);
struct image *image_from_descriptor(int descriptor, const char *path, const struct stat *status);
/* The image that holds the code in a range of offsets of a file. It may start on any page, as it
 * does in a zip file or after an installer. */
struct image *image_around(int descriptor, const char *path, const struct stat *status,
                           struct address_range code);
/* The image that starts at an offset of a file. */
struct image *image_at(int descriptor, const char *path, const struct stat *status,
                       uint64_t start_offset);
/* Takes over memory from malloc. */
struct image *image_adopt(void *data, size_t size, const char *path);
/* This kernel's vDSO. */
struct image *image_of_vdso(void);

bool starts_with_elf_header(int descriptor, uint64_t file_offset);

void image_destroy(struct image *image);
void image_cleanup(struct image **image);
#define AUTO_IMAGE CLEANUP(image_cleanup)

/* From the ELF header to the end of the file. */
static inline uint64_t image_size(const struct image *image)
{
    return image->status.st_size ? image->status.st_size - image->start_offset : image->file.size;
}

/* False once the file has been overwritten in place. Its bytes must not be touched after that. */
bool image_is_intact(const struct image *image);

/* NULL if there is no such section or it has no contents. */
const struct section *image_section(const struct image *image, const char *name);
const struct section *image_section_at(const struct image *image, uint64_t link_address);
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

/* The bytes from a link address to the end of its segment. */
struct bytes image_bytes_at(const struct image *image, uint64_t link_address);
/* The link address of the start of an executable mapping of the image's file. */
bool image_link_address(const struct image *image, uint64_t file_offset, uint64_t size,
                        uint64_t *link_address);

bool build_id_equal(const struct build_id *a, const struct build_id *b);
void build_id_set(struct build_id *id, const void *bytes, size_t size);
/* The caller frees the text. */
char *build_id_text(const struct build_id *id);
