/* The part of making a selection that turns stacks into steps: it spreads out inlined functions and
 * loops, and applies the filters that go by function. */
#pragma once

#include "analysis/selection.h"

/* Fills in `steps` and `step_of_stack`. */
bool build_steps(struct selection *selection, const struct filter *filter, struct error *error);

/* The function that a loop, which must have a frame, is shown as. */
uint32_t loop_as_function(struct profile *profile, struct loop loop);
