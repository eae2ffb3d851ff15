/* Finds the files that belong to a module: its own, when a profile is read later, and those that
 * hold its debug info. A file is returned only if its build ID, checksum, or size and time match.
 */
#pragma once

#include "binary/image.h"
#include "symbols/download.h"

/* All zeroes searches this machine alone. */
struct search {
    const char *sysroot; /* tried before the machine's own root */
    /* For the kernel frames of perf.data; either may be NULL. */
    const char *kallsyms;
    const char *vmlinux;
    struct downloader downloader;
};

/* What a profile remembers of a module. Without a build ID, size and time identify it. */
struct module_identity {
    const char *path;
    const char *build_id;
    uint64_t size;
    uint64_t modified;
};

/* `*has_changed` is set if there is a file at the path but it is another. */
struct image *locate_module(struct search *search, const struct module_identity *identity,
                            bool *has_changed);

/* A separate debug file, by build ID, .gnu_debuglink or debuginfod. `root`, which may be NULL, is
 * the root of the process's mount namespace, and `path` is the module's path under it. */
struct image *locate_debug_file(struct search *search, const struct image *module, const char *root,
                                const char *path);

/* The file that dwz moved shared DWARF into. Sets `*is_needed` if `debug` refers to one. */
struct image *locate_shared_dwarf(struct search *search, const struct image *debug,
                                  const char *root, bool *is_needed);

/* The .dwp file beside a module, or beside its debug file. Each unit in it is matched by its ID. */
struct image *locate_dwarf_package(struct search *search, const struct image *debug,
                                   const char *root, const char *path);

/* The compressed symbol table that some distributions embed (MiniDebugInfo). */
struct image *unpack_embedded_symbols(const struct image *module);
