/* The blind spots that matter in a profile, each with what would cure it. A hint is given only
 * where following it helps, and the tests follow every one. */
#pragma once

#include "analysis/census.h"
#include "analysis/tree.h"

#include <stdio.h>

/* `flat` is a flat tree by function or by module. */
void print_advice(FILE *stream, const struct tree *flat, const struct census *census);

/* What is said in place of a table when there is no sample. */
void print_no_samples(FILE *stream, const struct profile *profile, const struct census *census);
