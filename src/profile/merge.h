/* Joins profiles. Runs, processes and threads stay apart; equal modules, functions and stacks
 * become one. */
#pragma once

#include "profile/profile.h"

/* `whole` must hold only what earlier merges put there. */
void profile_merge(struct profile *whole, const struct profile *part);
