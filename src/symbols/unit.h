/* All that naming needs of one compilation unit, flattened into one block of memory that the cache
 * can store as it is: which line and which inlined scope each address belongs to. */
#pragma once

#include "symbols/line_table.h"
#include "symbols/split_unit.h"

/* Text fields are offsets into the unit's strings. Index 0 of scopes is "none". */

struct unit_function {
    uint32_t name; /* mangled, where that says more than the name in the source */
    uint32_t file;
    uint32_t line;
};

/* A function's body, or a copy of it that was inlined into `caller`. */
struct unit_scope {
    uint32_t function;
    uint32_t caller;
    uint32_t call_file;
    uint32_t call_line;
};

/* Code from `address` up to the next span is in this scope and no deeper one. */
struct unit_span {
    uint64_t address;
    uint64_t scope;
};

struct unit {
    line_rows lines; /* their files are string offsets */
    VECTOR(struct unit_span) spans;
    VECTOR(struct unit_scope) scopes;
    VECTOR(struct unit_function) functions;
    char_vector strings;
};

/* All the DWARF of a module. */
struct module_dwarf {
    struct dwarf_file own;
    struct dwarf_file shared; /* what dwz moved out of it */
    struct dwarf_package package;
};

/* Fills `block` from the unit whose DIE is at an offset. False if the unit's split DWARF is
 * missing, which leaves only what its skeleton has. */
bool unit_build(const struct module_dwarf *files, uint64_t offset, byte_vector *block);

/* Points a unit's vectors into a block that unit_build made. They must not be changed or freed. */
struct unit unit_view(const byte_vector *block);
