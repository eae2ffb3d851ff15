#include "base/number_list.h"

#include <ctype.h>

#define SEPARATORS ", \t\r\n"

static bool read_number(const char **text, uint32_t *number)
{
    char *end;
    unsigned long long value = strtoull(*text, &end, 10);
    bool is_number = isdigit((unsigned char)**text) && value <= INT32_MAX;

    *number = (uint32_t)value;
    *text = end;
    return is_number;
}

bool number_list_parse(const char *text, number_list *list)
{
    size_t count_before = list->count;

    while (*(text += strspn(text, SEPARATORS))) {
        struct number_range range;
        if (!read_number(&text, &range.first))
            return false;
        range.last = range.first;
        if (*text == '-') {
            text++;
            if (!read_number(&text, &range.last) || range.last < range.first)
                return false;
        }
        vector_push(list, range);
    }
    return list->count > count_before;
}

bool number_list_contains(const number_list *list, uint32_t number)
{
    vector_each (range, list) {
        if (number >= range->first && number <= range->last)
            return true;
    }
    return false;
}
