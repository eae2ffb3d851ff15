/* What threads waited for in a --wall profile, and who made them. */
#pragma once

#include "analysis/blame/caused_wait.h"
#include "analysis/selection.h"

#include <stdio.h>

/* How long threads waited for each thing, and how much of it has no known cause. */
void print_wait_totals(FILE *stream, const struct wait_totals *totals);

/* The same with the functions that caused the most, for the summary of a recording whose idle
 * samples have been dropped. It prints nothing if no thread waited or idled for long. */
void print_wait_summary(FILE *stream, const struct selection *selection,
                        const struct wait_totals *totals);
