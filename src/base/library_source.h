/* Tells the user's own source files from those of a language's standard library or the system's
 * headers, whose code is inlined into the user's and so cannot be told apart by its module. */
#pragma once

#include <stdbool.h>

bool is_library_source(const char *path);
