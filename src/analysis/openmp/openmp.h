/* Shows an OpenMP program as it was written. A runtime runs a region's body, which the compiler has
 * outlined into a function, on the thread that opens the region and on workers whose stacks begin
 * in the runtime. Afterwards all of them read
 *
 *     main;solve;[openmp: workers inferred];region in solve at solve.c:12;...
 *
 * and the runtime's waiting is a marker. This is done on reading, so files hold what was seen. */
#pragma once

#include "profile/profile.h"
#include "symbols/locate.h"

/* Call it once, when every location has a name. It renumbers the nodes, and may cut a long wait
 * into several samples. `search` finds the runtime's and the program's files; with NULL, none is
 * read. */
void put_openmp_in_context(struct profile *profile, struct search *search);
