/* Splits text into the lines of folded stacks. Much other text has lines that end in a number, so
 * each line also says whether it looks like something else. */
#pragma once

#include "base/cursor.h"

enum line_kind {
    LINE_NONE,       /* the text has ended */
    LINE_BLANK,      /* empty, or a comment */
    LINE_BAD,        /* it does not end in a weight */
    LINE_STACK,      /* frames and a weight */
    LINE_TWO_COUNTS, /* the same, but the last frame ends in a number of its own */
    LINE_ODD,        /* the same, but it reads more like a log or a table */
    LINE_KIND_COUNT,
};

struct folded_line {
    const char *stack; /* not terminated */
    size_t stack_length;
    long double weight;
    bool has_fraction;
};

enum line_kind next_folded_line(struct cursor *cursor, struct folded_line *line);
