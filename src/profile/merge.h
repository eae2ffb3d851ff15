/* Joins profiles. Runs, processes and threads stay apart; equal modules, functions and stacks
 * become one. */
#pragma once

#include "profile/profile.h"

/* `whole` must hold only what earlier merges put there. Afterwards `part` is fit only to be
 * deinitialized. */
void profile_merge(struct profile *whole, struct profile *part);
/* The same, at no cost, where `whole` is empty and will take no other part. */
void profile_take_over(struct profile *whole, struct profile *part);

/* Removes the runs that are flagged, with their processes, threads and samples, which must not have
 * been added up. */
void profile_drop_runs(struct profile *profile, const bool *is_dropped);
