/* The code that one process has mapped, as the stream has shown it so far. */
#pragma once

#include "record/modules.h"

struct address_space {
    uint32_t pid;
    uint32_t process_row;
    uint64_t start_ns; /* of the process; zero if it was there before the recording */
    code_map code;
    bool is_doubtful;          /* the stream may have left out some mappings */
    uint32_t jit_module;       /* its index plus one, or zero */
    struct map noted_mappings; /* those that have rows in the profile, by the row's hash */
};

/* Gives a new process what its parent had mapped. */
void address_space_inherit(struct modules *modules, struct address_space *space,
                           const struct address_space *parent);
/* For an exec, and for the end of the process. */
void address_space_clear(struct modules *modules, struct address_space *space);
/* Before a list of all the process's mappings. */
void address_space_forget_mappings(struct address_space *space);

void address_space_map(struct modules *modules, struct address_space *space,
                       const struct record *record);
/* Makes a range usable by the unwinder. `tid` is a thread of the process that was alive a moment
 * ago. */
void address_space_load_range(struct modules *modules, struct address_space *space, uint32_t tid,
                              struct code_range *range);
