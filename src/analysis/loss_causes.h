/* From the stacks that were waited for to the functions in which a loss arises. */
#pragma once

#include "analysis/efficiency.h"

struct step_losses {
    double us[LOSSES_WITH_CAUSE];
};

/* A team's loss within a region arises in the region, and any other in the innermost function of
 * the program that is not inlined. `by_step` has a row for each of the selection's steps. */
void list_loss_causes(struct efficiency *efficiency, const struct selection *selection,
                      const struct step_losses *by_step);
