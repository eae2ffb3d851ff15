/* The lines and words of a text that people have saved, which stays where it is. */
#pragma once

#include "base/cursor.h"

struct slice {
    const char *start;
    const char *end;
};

static inline size_t slice_length(struct slice slice)
{
    return (size_t)(slice.end - slice.start);
}

static inline bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline const char *trimmed_start(const char *start, const char *end)
{
    while (start < end && is_blank(*start))
        start++;
    return start;
}

static inline const char *trimmed_end(const char *start, const char *end)
{
    while (end > start && is_blank(end[-1]))
        end--;
    return end;
}

/* The start of the word that ends at `end`. */
static inline const char *last_word(const char *start, const char *end)
{
    while (end > start && !is_blank(end[-1]))
        end--;
    return end;
}

/* Takes a line off the front, and gives it without its LF, CRLF or CR and the blanks before that.
 */
struct slice next_line(struct cursor *text);
