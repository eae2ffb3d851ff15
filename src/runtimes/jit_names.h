/* The names that a JIT compiler publishes for its code, in a perf map or a jitdump file. Both grow
 * while the process runs, and may reuse an address for other code. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"

#include <stdbool.h>

struct jit_symbol {
    uint64_t start;
    uint64_t size;
    uint64_t time; /* when the code appeared, on the stream's clock; zero if that is unknown */
    const char *name;
};

enum jit_format {
    JIT_PERF_MAP,
    JIT_DUMP,
    JIT_FORMAT_COUNT,
};

struct jit_file {
    int descriptor;
    char_vector unparsed;
    bool header_is_read;
    bool has_usable_times;
};

struct jit_link {
    uint32_t symbol;
    uint32_t older;
};

struct jit_names {
    struct jit_file files[JIT_FORMAT_COUNT];
    VECTOR(struct jit_symbol) symbols;
    VECTOR(struct jit_link) links; /* for each page of code, its symbols, newest first */
    struct map newest_link_by_page;
    struct arena texts;
};

void jit_names_init(struct jit_names *names);
void jit_names_deinit(struct jit_names *names);

/* Takes over a descriptor, unless there is a file of that format already. */
void jit_names_attach(struct jit_names *names, enum jit_format format, int descriptor);
/* Reads what the files have gained. */
void jit_names_update(struct jit_names *names);

/* The newest symbol that covered an address at a time, or NULL. It lasts until the next update. */
const struct jit_symbol *jit_names_find(const struct jit_names *names, uint64_t address,
                                        uint64_t time);
