/* The running kernel's function names, from /proc/kallsyms. Addresses count from the start of the
 * kernel's code, so that a profile does not give away where the kernel was loaded. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

/* The run-time address that counts as zero. It is zero itself if the kernel hides its addresses. */
uint64_t kernel_base(void);

/* Text that changes whenever the kernel's symbols may have. The caller frees it. */
char *kernel_identity(void);

struct kernel_symbols {
    byte_vector
        symbols; /* struct kernel_symbol, by address; bytes, so that the cache can hold them */
    byte_vector names; /* each, and then its module's, ends with a zero byte */
};

void kernel_symbols_init(struct kernel_symbols *kernel);
void kernel_symbols_deinit(struct kernel_symbols *kernel);
/* NULL if there is none. */
const char *kernel_symbol_at(const struct kernel_symbols *kernel, uint64_t address);

/* The rest is for the kernels of other tools' recordings. */

/* Reads a file in the form of /proc/kallsyms, with its addresses as they stand. `kernel` must be
 * all zeroes or have been read before. False if the file cannot be opened, with errno set. */
bool kernel_symbols_read(struct kernel_symbols *kernel, const char *path);
/* The same for the running kernel, through the cache. */
void kernel_symbols_read_running(struct kernel_symbols *kernel);
/* For a name that kernel_symbol_at gave: "[its_module]", or "" in the kernel itself. */
const char *kernel_symbol_module(const char *name);
/* The address of the first function with this name in this module, where NULL stands for any name.
 * Zero if there is none. */
uint64_t kernel_symbol_address(const struct kernel_symbols *kernel, const char *module,
                               const char *name);
/* Whether the running kernel has this build ID. */
bool kernel_has_build_id(struct bytes build_id);
