/* The unwinder's map of a live process, made straight from /proc. For tests and benchmarks. */
#pragma once

#include "unwind/unwind.h"

#include <sys/types.h>

struct own_module {
    struct image *image;
    struct unwind_module *unwind;
};

struct own_code {
    code_map map;
    VECTOR(struct own_module) modules;
};

void own_code_init(struct own_code *code, pid_t pid);
void own_code_deinit(struct own_code *code);
