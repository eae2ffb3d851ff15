/* The twenty lines after a recording, which answer the first question. */
#pragma once

#include "analysis/blame/caused_wait.h"
#include "analysis/census.h"

#include <stdio.h>

/* Without `has_names`, the cost is shown by module. `path` and `size` are the saved profile's. The
 * stacks of a large profile are left shortened. */
void print_summary(FILE *stream, struct profile *profile, const struct census *census,
                   const struct wait_totals *waits, bool has_names, const char *path,
                   uint64_t size);
