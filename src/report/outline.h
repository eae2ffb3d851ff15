/* Fits a call tree on a screen. Frames that only pass their cost on are left out first, and then
 * the smallest branches, and in a bottom-up tree the most distant callers. */
#pragma once

#include "report/report.h"

/* Replaces the rows that the report has chosen. */
void reduce_to_outline(struct report *report);
