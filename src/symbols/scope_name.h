/* Qualifies a function's name by its namespaces and classes. gcc gives no linkage name to a
 * function that is private to its file, such as a lambda, and libdw cannot find a DIE's parent
 * quickly. */
#pragma once

#include "base/map.h"
#include "symbols/dwarf_file.h"

typedef VECTOR(Dwarf_Die) die_vector;

/* Remembers the children of each DIE that it has looked through. It needs only `file` to begin. */
struct scope_namer {
    const struct dwarf_file *file;
    struct map by_parent;
    VECTOR(die_vector) children;
};

void qualify_name(struct scope_namer *namer, Dwarf_Die *function, const char *name,
                  char_vector *result);
void scope_namer_deinit(struct scope_namer *namer);
