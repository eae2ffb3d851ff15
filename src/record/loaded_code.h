/* Finds out from a live process's memory which program or library a range of code belongs to, for
 * when the mapping does not say: the file has been deleted, a packer has unpacked the code into
 * anonymous memory, or the program has moved its own code onto huge pages. */
#pragma once

#include "binary/image.h"

#include <limits.h>

enum code_origin {
    CODE_UNREADABLE, /* the process or the mapping has gone, or we may not look */
    CODE_BARE,       /* no header describes it, so it was probably compiled on the fly */
    CODE_IN_ELF,
    CODE_IN_PE, /* a Windows program or library, as Wine loads them */
};

#define HEADER_PAGE_SIZE 4096

struct loaded_code {
    struct address_range range; /* the part of the code in question that the header describes */
    uint64_t offset;            /* of that part, from the header in the image's file */

    uint64_t header_address;
    uint8_t header[HEADER_PAGE_SIZE];
    uint64_t bias;

    /* The file that the image came from, as /proc names it. With no inode, it is only a name. */
    char path[PATH_MAX];
    uint64_t inode;
    uint64_t header_offset;
};

/* `path` is the file that the stream says is mapped there, or NULL for anonymous memory. `found` is
 * filled for ELF and PE. */
enum code_origin find_loaded_code(uint32_t tid, struct address_range code, const char *path,
                                  struct loaded_code *found);

/* Copies the segments of an ELF image that was found. That gives its unwind tables, its exported
 * names and its build ID. NULL if they cannot all be read. */
struct image *copy_loaded_image(uint32_t tid, const struct loaded_code *found, const char *path);
