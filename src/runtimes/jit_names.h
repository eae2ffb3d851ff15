/* The names that one process's JIT compiler has published for its code. The files that hold them
 * grow while the process runs, and may reuse an address for other code. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"
#include "runtimes/jit_format.h"

#define LARGEST_JIT_SYMBOL (64 * MIB)

struct jit_symbol {
    uint64_t start;
    uint64_t size;
    uint64_t time_ns; /* when the code appeared, on CLOCK_MONOTONIC; zero if that is unknown */
    const char *name;
};

/* How far a file has been read. Set the format, and leave the rest zero. */
struct jit_file {
    const struct jit_format *format;
    uint64_t offset;
    char_vector unparsed;
    bool is_damaged;
    bool header_is_read;
    bool has_usable_times;
};

/* An item of a page's list of symbols, which runs from the newest to the oldest. */
struct jit_link {
    uint32_t symbol;
    uint32_t older;
};

/* All zeroes has no names. */
struct jit_names {
    VECTOR(struct jit_symbol) symbols; /* in the order in which they were published */
    VECTOR(struct jit_link) links;
    struct map newest_link_by_page;
    struct arena texts;
};

void jit_names_deinit(struct jit_names *names);
void jit_file_deinit(struct jit_file *file);

/* Reads what a file has gained. */
void jit_names_read(struct jit_names *names, struct jit_file *file, int descriptor);
/* Copies the name. */
void jit_names_add(struct jit_names *names, struct jit_symbol symbol);

/* The newest of the first `count` symbols that covered an address at a time, or NULL. It lasts
 * until the next is added. */
const struct jit_symbol *jit_names_find_among(const struct jit_names *names, size_t count,
                                              uint64_t address, uint64_t time_ns);

static inline const struct jit_symbol *jit_names_find(const struct jit_names *names,
                                                      uint64_t address, uint64_t time_ns)
{
    return jit_names_find_among(names, SIZE_MAX, address, time_ns);
}
