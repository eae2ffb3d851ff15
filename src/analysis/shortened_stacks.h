/* A recursive program makes a new stack with nearly every sample, and a tree of all of them takes
 * a hundred bytes a frame. The summary needs far fewer frames than that. */
#pragma once

#include "profile/profile.h"

/* Takes out of each stack the frames that repeat one further out, where that changes none of:
 * - which functions are in the stack, and its two innermost frames;
 * - the calls from one module into another, or between the program's and a library's source;
 * - the paths from the root that have a sixteenth of the first metric, and the two steps after
 * them.
 *
 * It renumbers the nodes, so the profile must not be written afterwards. */
void shorten_stacks(struct profile *profile);

/* Whether the profile has so many nodes that this is worth its time, one metric and no scripts. */
bool has_many_stacks(const struct profile *profile);
