/* Joins profiles. Runs, processes and threads stay apart; equal modules, functions and stacks
 * become one. */
#pragma once

#include "profile/profile.h"

/* `whole` must hold only what earlier merges put there. Afterwards `part` is fit only to be
 * deinitialized. */
void profile_merge(struct profile *whole, struct profile *part);
