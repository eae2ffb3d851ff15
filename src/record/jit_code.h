/* The code in one process that no ELF image describes, which is mostly what the process compiled
 * for itself: its bytes, read from the live process, and its names. */
#pragma once

#include "record/modules.h"

/* Gives the index of a new module, which owns the result until jit_code_end. */
uint32_t jit_code_create(struct modules *modules, uint32_t pid, uint64_t process_start_ns);
/* Names what is still unnamed, if it can, and frees the code. */
void jit_code_end(struct modules *modules, struct loaded_module *module);

/* A forked process has its parent's code, and so the names that the code had at the fork. */
void jit_code_inherit(struct jit_code *jit, struct jit_code *parent, uint64_t fork_ns);
/* A quick test of whether a process has a file of names in a usual place. `root` may be NULL. */
bool may_have_jit_names(uint32_t pid, const struct root *root);

/* Whether a mapping is only the way in which a runtime announces its file of names. */
bool announces_jit_names(const char *mapped_path);
void jit_code_add_announced(struct jit_code *jit, const char *mapped_path);

/* Has the names read again before they are next used, through a thread that is alive. */
void jit_code_refresh(struct jit_code *jit, uint32_t tid, uint64_t round);

/* The name that the process has published for the code of a frame, or NULL. */
const char *jit_code_name(struct jit_code *jit, const struct unwound_frame *frame,
                          uint64_t time_ns);

/* The location of a frame. Code with no published name goes by the name of its range's module. */
uint32_t jit_code_location(struct jit_code *jit, const struct unwound_frame *frame,
                           uint64_t time_ns);
