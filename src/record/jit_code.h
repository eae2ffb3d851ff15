/* The code that one process compiled for itself: its bytes, read from the live process, and its
 * names. */
#pragma once

#include "record/modules.h"

/* Gives the index of a new module, which owns the result until jit_code_end. */
uint32_t jit_code_create(struct modules *modules, uint32_t pid, uint64_t process_start);
/* Names what is still unnamed, if it can, and frees the code. */
void jit_code_end(struct modules *modules, struct loaded_module *module);

/* Whether a mapping is the marker by which a runtime announces its jitdump file. */
bool is_jit_dump(const char *path);
void jit_code_add_dump(struct jit_code *jit, const char *path);

/* Has the names read again before they are next used, through a thread that is alive. */
void jit_code_refresh(struct jit_code *jit, uint32_t tid, uint64_t round);

uint32_t jit_code_location(struct modules *modules, struct loaded_module *module,
                           const struct unwound_frame *frame, uint64_t time);
