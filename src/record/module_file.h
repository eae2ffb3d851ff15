/* Finds the very file that a process mapped, though it may since have been deleted or replaced, or
 * may live in another mount namespace. */
#pragma once

#include "sources/stream.h"

#include <sys/stat.h>

struct module_file {
    char *path; /* that leads to it now; NULL if none does */
    struct stat status;
};

/* These go by a mapping's path, as the kernel gives it. */
bool is_anonymous_memory(const char *path);
bool is_memory_file(const char *path); /* from memfd_create */
/* The path less the kernel's " (deleted)". The caller frees it. */
char *path_before_deletion(const char *mapped_path);

/* The rest of a path after the folder that a thread is confined to by chroot. Its list of mappings
 * has that folder in each path when we read it, and not when the thread or perf does. */
const char *path_in_own_root(uint32_t tid, const char *path);

/* `mapped_at_ns` is the mapping's time, since 1970. A build ID is not checked here. */
struct module_file find_mapped_file(uint32_t tid, const struct mapping_record *mapping,
                                    uint64_t mapped_at_ns);

/* The same for a stream recorded earlier, where only a build ID, an inode or the user's sysroot can
 * vouch for a file. The recording ended by `ended_ns`, since 1970. */
struct module_file find_recorded_file(const char *sysroot, const struct mapping_record *mapping,
                                      uint64_t ended_ns);

/* The process's executable, which is there even if its name now belongs to another file. */
struct module_file find_executable(uint32_t tid);
