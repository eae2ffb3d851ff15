/* Which functions of two profiles are the same function. They are matched by name, so the binaries
 * may have been rebuilt or renamed. Static functions that share a name are told apart by their
 * files. Code with no name is matched by address, but only within one build. */
#pragma once

#include "profile/profile.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

struct matching {
    const struct profile *profiles[SIDE_COUNT];
    struct interner keys;
    struct map namesakes; /* the keys of the names that several files define */
};

struct match {
    uint32_t key;      /* in `keys`; equal for the same function on either side */
    bool has_namesake; /* in another file */
    /* All of a module's unnamed code counts as one function, whose name is the key's text. */
    bool is_pooled;
};

/* The profiles must outlive the matching. */
void matching_init(struct matching *matching, const struct profile *before,
                   const struct profile *after);
void matching_deinit(struct matching *matching);

struct match match_function(struct matching *matching, enum side side, uint32_t function);
