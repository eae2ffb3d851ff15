/* Every module that the recorded processes have mapped. A module's file is held open from the
 * moment it is mapped, and read only once a stack passes through it. */
#pragma once

#include "record/output.h"
#include "sources/stream.h"
#include "unwind/unwind.h"

struct jit_code;

struct loaded_module {
    enum module_kind kind;
    char *path;
    char *root; /* of its process, if that differs from ours */
    struct build_id build_id;
    struct stat status;
    int descriptor;
    uint32_t tid; /* that mapped it */
    bool was_loaded;
    bool has_changed; /* the file at its path is another */
    bool is_sondes;   /* libsonde.so, whose wrappers are not the program's frames */
    bool is_libc;
    struct image *image;
    struct unwind_module *unwind;
    struct jit_code *jit;
    uint32_t row; /* none until a sample needs one */
};

struct modules {
    struct output *output;
    bool is_live;
    const char *sysroot;
    uint64_t clock_offset; /* from the stream's clock to time since 1970 */
    VECTOR(struct loaded_module *) all;
    struct map by_identity;
    size_t open_descriptors;
};

void modules_deinit(struct modules *modules);

/* These give a module's index. */
uint32_t modules_add(struct modules *modules, enum module_kind kind, const char *path);
uint32_t modules_for_mapping(struct modules *modules, const struct record *record);

static inline struct loaded_module *module_of(const struct modules *modules,
                                              const struct code_range *range)
{
    return modules->all.items[range->owner];
}

/* Sets a range's module and bias. False if its file is there but is not ELF, as JIT code's may be.
 */
bool modules_load_range(struct modules *modules, struct code_range *range);

uint32_t module_row(struct modules *modules, struct loaded_module *module);

/* Has modules check their files or JIT code again before they next read them: all, or the files
 * that a build might overwrite. */
void modules_expire(struct modules *modules, bool all);

/* Whether the module holds a file that its path no longer leads to. */
bool module_is_held_but_replaced(const struct loaded_module *module);
/* Lets go of a module that nothing maps any more. Its image is the caller's to destroy. */
struct image *module_release(struct modules *modules, struct loaded_module *module);
