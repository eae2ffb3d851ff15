/* Finds the call by which a program's own code caused cost in a library or in the kernel. */
#pragma once

#include "analysis/tree.h"

/* Code whose cost the user can change only by calling it less: markers, the kernel, and libraries
 * of the system. */
bool is_platform(const struct tree *tree, uint32_t node);
/* The C and C++ libraries and what is below them, with the parts that are compiled into the
 * program. Likewise the packages that a script imports. */
bool is_standard_library(const struct tree *tree, uint32_t node);

/* A call from outside a library, and how much of some function's own cost came through it. */
struct library_call {
    uint32_t caller; /* both are nodes; this is zero if no frame is outside the library */
    uint32_t entry;
    uint64_t cost;
};

typedef VECTOR(struct library_call) library_call_list;

/* The calls through which a scope's own cost came, heaviest first. Those from one function count
 * as one unless `by_entry`. */
library_call_list find_library_calls(const struct tree *callees, uint32_t scope, bool by_entry);

/* The same for the marker [kernel]. It is empty for any other scope, and if no call is known. */
library_call_list split_system_time(const struct tree *callees, uint32_t scope);
/* Whether the caller itself entered the kernel, as by a page fault. */
bool is_direct_call(const struct tree *callees, const struct library_call *call);
