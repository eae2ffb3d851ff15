/* Every module that the recorded processes have mapped. A module's file is held open from the
 * moment it is mapped, and read only once a stack passes through it. Modules that turn out to be
 * the same code, as one binary in three containers does, share a row of the profile. */
#pragma once

#include "record/loaded_code.h"
#include "record/output.h"
#include "record/recorder.h"
#include "record/roots.h"
#include "sources/stream.h"
#include "unwind/unwind.h"

struct jit_code;

struct loaded_module {
    enum module_kind kind;
    enum module_role role;
    char *path;
    struct root *root; /* of the last process to map it, if that differs from ours */
    struct build_id build_id;
    struct stat status;
    int descriptor;
    uint32_t tid;              /* that first mapped it */
    struct address_range code; /* the offsets in the file that were first mapped */
    uint64_t content_hash;     /* if its image is a copy of a process's memory */
    bool was_loaded;
    bool is_released;
    bool has_changed; /* the file at its path is another */
    bool is_not_elf;  /* its file, or the memory that it is mapped to, was seen not to be */
    struct image *image;
    struct unwind_module *unwind;
    struct jit_code *jit;
    uint32_t row;    /* none until a sample needs one */
    bool shares_row; /* with an earlier module */
};

struct modules {
    struct output *output;
    bool is_live;
    const char *sysroot;
    struct provenance provenance;
    uint64_t clock_offset_ns; /* from the stream's clock to time since 1970 */
    uint64_t clock_start_ns;  /* the time on CLOCK_MONOTONIC that the stream calls zero */
    VECTOR(struct loaded_module *) all;
    struct map by_identity;
    struct map row_by_identity;
    struct roots roots;
    size_t open_descriptors;
};

void modules_deinit(struct modules *modules);

/* These give a module's index. */
uint32_t modules_add(struct modules *modules, enum module_kind kind, const char *path);
uint32_t modules_for_mapping(struct modules *modules, const struct record *record);
/* A module whose image is copied from a process's memory. It has none if that fails. */
uint32_t modules_for_loaded_code(struct modules *modules, uint32_t tid,
                                 const struct loaded_code *code);

static inline struct loaded_module *module_of(const struct modules *modules,
                                              const struct code_range *range)
{
    return modules->all.items[range->owner];
}

/* For a module from a container that has no names yet: has its debug files sought through a thread
 * that was alive a moment ago. */
void module_renew_root(struct modules *modules, struct loaded_module *module, uint32_t tid);

/* Sets a range's module and bias. False if no ELF image holds the range, so that no walk can go on
 * from it, and its link addresses are offsets in its file. */
bool modules_load_range(struct modules *modules, struct code_range *range);

uint32_t module_row(struct modules *modules, struct loaded_module *module);

/* Has modules check their files or JIT code again before they next read them: all, or the files
 * that a build might overwrite. */
void modules_expire(struct modules *modules, bool all);

/* Whether the module holds a file that its path does not lead to, or a copy of memory. */
bool module_is_held_but_replaced(const struct loaded_module *module);
/* Lets go of a module that nothing maps any more. Its image is the caller's to destroy. */
struct image *module_release(struct modules *modules, struct loaded_module *module);
