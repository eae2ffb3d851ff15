/* The code that one process has mapped, as the stream has shown it so far. What a range is gets
 * decided when a stack first passes through it, by the first of these that holds:
 *
 * 1. Its file has an ELF image there.
 * 2. A header in the process's memory describes it. See loaded_code.h.
 * 3. It is anonymous memory where the program's own code was.
 * 4. It is JIT code, or from a file of some other kind. Both are unwound by reading the code. */
#pragma once

#include "record/modules.h"

struct address_space {
    uint32_t pid;
    uint32_t process_row;
    uint64_t start_ns; /* of the process; zero if it was there before the recording */
    code_map code;
    struct code_range program; /* the first file that it mapped, which cannot be unloaded */
    unsigned vain_searches;    /* of its memory, for headers that describe code */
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
/* Forgets the code in the range of a record's mapping, keeping the parts that stick out. */
void address_space_unmap(struct address_space *space, const struct record *record);
/* Makes a range usable by the unwinder. `tid` is a thread of the process that was alive a moment
 * ago. */
void address_space_load_range(struct modules *modules, struct address_space *space, uint32_t tid,
                              struct code_range *range);

/* The process's code that no ELF image describes. */
struct jit_code *address_space_jit(struct modules *modules, struct address_space *space);
