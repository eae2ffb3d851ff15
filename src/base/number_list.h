/* Lists of numbers and ranges, such as `0-3,8`. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

struct number_range {
    uint32_t first;
    uint32_t last;
};

typedef VECTOR(struct number_range) number_list;

/* Appends the ranges. False if the text is anything else, or empty. */
bool number_list_parse(const char *text, number_list *list);
bool number_list_contains(const number_list *list, uint32_t number);
