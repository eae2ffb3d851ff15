#include "formats/folded_line.h"

#include "formats/text_line.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_NUMBER 63
#define MOST_WHOLE_DIGITS 18

/* A decimal number with no sign, which may have a fraction and an exponent. */
static bool parse_weight(const char *start, const char *end, struct folded_line *line)
{
    char copy[LONGEST_NUMBER + 1] = "";
    size_t length = (size_t)(end - start);
    char *rest;

    if (!length || length > LONGEST_NUMBER || !(is_digit(*start) || *start == '.'))
        return false;
    /* Most are whole, and strtold would be most of the time that reading takes. */
    uint64_t whole = 0;
    size_t digits = 0;
    for (; digits < MIN(length, MOST_WHOLE_DIGITS) && is_digit(start[digits]); digits++)
        whole = whole * 10 + (uint64_t)(start[digits] - '0');
    line->weight = whole;
    if (digits == length)
        return true;
    memcpy(copy, start, length);
    line->weight = strtold(copy, &rest);
    line->has_fraction = line->weight != floorl(line->weight);
    return rest == copy + length && !strpbrk(copy, "xX");
}

/* Such as 12:34:56 or 2024-01-31. */
static bool has_time_or_date(const char *start, const char *end)
{
    for (const char *at = start + 2; at + 3 < end; at++) {
        if ((*at == ':' || *at == '-' || *at == '/') && is_digit(at[-2]) && is_digit(at[-1]) &&
            is_digit(at[1]) && is_digit(at[2]) && at[3] == *at)
            return true;
    }
    return false;
}

/* Whether a stack of one frame is a function's name, and not words or columns. */
static bool is_name(const char *start, const char *end)
{
    bool has_letter = false;

    for (const char *at = start; at < end && !strchr("(<[", *at); at++) {
        if (*at == ',' || (is_blank(*at) && !strchr("([", at[1])))
            return memmem(start, (size_t)(end - start), "::", 2) != NULL;
        has_letter |= !is_digit(*at) && *at != '.';
    }
    return has_letter || (start < end && strchr("(<[", *start));
}

static bool is_odd(const char *start, const char *end)
{
    const char *root_end = memchr(start, ';', (size_t)(end - start));

    if (start == end || strchr(",=|", end[-1]) ||
        has_time_or_date(start, root_end ? root_end : end))
        return true;
    return !root_end && (end[-1] == ':' || !is_name(start, end));
}

static enum line_kind parse_line(const char *start, const char *end, struct folded_line *line)
{
    const char *weight = last_word(start, end);
    const char *stack_end = trimmed_end(start, weight);
    const char *word_before = last_word(start, stack_end);
    struct folded_line unneeded;

    *line = (struct folded_line){.stack = start, .stack_length = (size_t)(stack_end - start)};
    bool has_weight = parse_weight(weight, end, line);
    /* A name may begin with #, as Ruby's do. */
    if (start == end || (*start == '#' && (!has_weight || is_blank(start[1]) || start[1] == '#')))
        return LINE_BLANK;
    if (!has_weight || memchr(start, '\0', (size_t)(end - start)))
        return LINE_BAD;
    if (word_before > start && parse_weight(word_before, stack_end, &unneeded))
        return LINE_TWO_COUNTS;
    return is_odd(start, stack_end) ? LINE_ODD : LINE_STACK;
}

enum line_kind next_folded_line(struct cursor *cursor, struct folded_line *line)
{
    if (!cursor->left)
        return LINE_NONE;
    struct slice text = next_line(cursor);
    const char *start = trimmed_start(text.start, text.end);
    bool is_indented = start > text.start;
    enum line_kind kind = parse_line(start, text.end, line);
    /* Some tools give an empty stack a line, but a number alone is more likely a line's lost end.
     */
    return kind == LINE_ODD && !line->stack_length && !is_indented ? LINE_BAD : kind;
}
