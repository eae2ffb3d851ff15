/* Columns that are computed from a profile's metrics, such as cpi=cycles/instructions. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct derived_step {
    char operation; /* + - * /, 'n' to negate, 'c' for a constant, 'm' for a metric */
    double constant;
    uint32_t metric;
};

struct derived {
    char *name;
    VECTOR(struct derived_step) steps; /* in postfix order */
};

typedef VECTOR(struct derived) derived_list;

/* Appends NAME=FORMULA. A formula has numbers, metrics' names, + - * / and parentheses. */
bool derived_list_add(derived_list *list, const struct profile *profile, const char *definition,
                      struct error *error);
void derived_list_deinit(derived_list *list);

/* `costs` has one for each metric. Not finite after a division by zero. */
double derived_value(const struct derived *derived, const uint64_t *costs);
