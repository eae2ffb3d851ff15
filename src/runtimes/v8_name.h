/* V8, the engine of Node, compiles a function several times, and names each result by its tier:
 * "JS:~fib /app/main.js:1:13" is interpreted, and "JS:*fib /app/main.js:1:13" optimized. */
#pragma once

#include "profile/profile.h"

/* Names a location by its function, file and first line, whatever the tier. False, having done
 * nothing, if the name is not of that form. */
bool name_v8_location(struct profile *profile, uint32_t location, const char *name);
