/* What the summary says of a recording made with --memory, and the warnings that reports share. */
#pragma once

#include "analysis/selection.h"
#include "profile/figures.h"

#include <stdio.h>

/* "± 12 KB", or "exact". */
struct figure margin_figure(const struct profile *profile, uint32_t metric, uint64_t margin);

/* Why the heap's figures may be wrong beyond their margins. */
void print_heap_warnings(FILE *stream, const struct profile *profile);
/* What a report of one of the heap's metrics counts, and why it may be wrong beyond its margins. */
void print_heap_scope(FILE *stream, const struct selection *selection);

/* Who holds the peak, who allocates most, and what was not freed. False, with nothing printed,
 * for a recording without --memory. The profile must be as its file has it, and named. */
bool print_heap_summary(FILE *stream, struct profile *profile, bool has_names);
