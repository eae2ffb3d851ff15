/* Columns that are computed from a profile's metrics, such as cpi=cycles/instructions. */
#pragma once

#include "events/formula.h"
#include "profile/profile.h"

struct derived {
    char *name;
    formula steps; /* whose inputs are the profile's metrics */
};

typedef VECTOR(struct derived) derived_list;

/* Appends NAME=FORMULA, or the metrics that NAME[,NAME...] stands for in `sonde stat -M`. A formula
 * may name those, the profile's metrics and earlier columns. `metric_files` define more names. */
bool derived_list_add_all(derived_list *list, const struct profile *profile,
                          const text_vector *definitions, const text_vector *metric_files,
                          struct error *error);
bool derived_list_add(derived_list *list, const struct profile *profile, const char *definition,
                      struct error *error);
void derived_list_deinit(derived_list *list);

/* `costs` has one for each metric. Not finite after a division by zero. */
double derived_value(const struct derived *derived, const uint64_t *costs);
