/* Finds the very file that a process mapped, though it may since have been deleted or replaced, or
 * may live in another mount namespace. */
#pragma once

#include "sources/stream.h"

#include <sys/stat.h>

struct module_file {
    char *path; /* that leads to it now; NULL if none does */
    struct stat status;
    bool is_in_other_root;
};

/* A mapping's path less the kernel's " (deleted)". The caller frees it. */
char *mapping_path(const struct mapping_record *mapping);

/* `mapped_at` is the mapping's time, in nanoseconds since 1970. A build ID is not checked here. */
struct module_file find_mapped_file(uint32_t tid, const struct mapping_record *mapping,
                                    uint64_t mapped_at);

/* The same for a stream recorded earlier, where only a build ID or an inode can vouch for a file.
 */
struct module_file find_recorded_file(const char *sysroot, const struct mapping_record *mapping);

/* The process's executable, which is there even if its name now belongs to another file. */
struct module_file find_executable(uint32_t tid);
