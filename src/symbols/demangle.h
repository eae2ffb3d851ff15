/* Turns the names that linkers see into those that a programmer writes. Each language's are known
 * by their first letters, and any other name, such as C's, is left as it is. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

/* Whether the name encodes more than the source's own: C++, Rust, D, OCaml or a Fortran module. */
bool is_mangled(const char *name);

/* Replaces `result` with the readable name, less symbol versions and the suffixes that mark a
 * compiler's copies and parts of a function. */
void demangle(const char *name, char_vector *result);
