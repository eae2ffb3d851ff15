/* What was meant by a first word that is no command. */
#pragma once

#include <stddef.h>

/* The Sonde command for one of perf's that has another name, or NULL. */
const char *in_place_of_perf(const char *command);

/* How many letters must be added, removed, changed or swapped with a neighbour to turn one word
 * into the other, whatever their case. It is SIZE_MAX for a word that is longer than any command.
 */
size_t typing_distance(const char *typed, const char *meant);
