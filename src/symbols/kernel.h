/* The running kernel's function names, from /proc/kallsyms. Addresses count from the start of the
 * kernel's code, so that a profile does not give away where the kernel was loaded. */
#pragma once

#include "base/vector.h"

/* The run-time address that counts as zero. It is zero itself if the kernel hides its addresses. */
uint64_t kernel_base(void);

/* Text that changes whenever the kernel's symbols may have. The caller frees it. */
char *kernel_identity(void);

struct kernel_symbols {
    byte_vector
        symbols; /* struct kernel_symbol, by address; bytes, so that the cache can hold them */
    byte_vector names; /* each ends with a zero byte */
};

void kernel_symbols_init(struct kernel_symbols *kernel);
void kernel_symbols_deinit(struct kernel_symbols *kernel);
/* NULL if there is none. */
const char *kernel_symbol_at(const struct kernel_symbols *kernel, uint64_t address);
