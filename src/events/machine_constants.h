/* The facts about this machine that metrics' formulas use, such as #SMT_on and #slots. */
#pragma once

#include "events/sysfs.h"

/* `name` is without its #. */
bool machine_constant(const pmu_list *pmus, const char *name, double *value, struct error *error);
