/* Text in aligned columns. Cells are made safe for a terminal as they are added. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdio.h>

enum alignment {
    ALIGN_RIGHT,
    ALIGN_LEFT,
    ALIGN_ELASTIC,       /* left, and cut short if the table is too wide */
    ALIGN_ELASTIC_START, /* the same, but it is the start that is cut off */
};

enum emphasis {
    EMPHASIS_NONE,
    EMPHASIS_DIM, /* headings and asides */
    EMPHASIS_HOT, /* much of the cost, or a slowdown */
};

struct table_column {
    enum alignment alignment;
    size_t width;
    size_t major_width; /* without the minor rows */
};

/* All zeroes is an empty table. Add the columns, then the cells row by row. */
struct text_table {
    VECTOR(struct table_column) columns;
    VECTOR(char *) cells;
    byte_vector emphases; /* for each row */
    bool rows_are_minor;  /* those that are added while this is set are cut before any others */
    bool is_kept_whole;
};

void table_column(struct text_table *table, const char *heading, enum alignment alignment);
void table_cell(struct text_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void table_text(struct text_table *table, const char *text);
/* Fills the row with empty cells. */
void table_end_row(struct text_table *table, enum emphasis emphasis);

/* Lets no cell be cut, even on a terminal. */
void table_keep_whole(struct text_table *table);

/* On a terminal the table fits its width; elsewhere it fits `width`, or is never cut if that is
 * zero. */
void table_print(struct text_table *table, FILE *stream, size_t width);
void table_deinit(struct text_table *table);

bool wants_colour(FILE *stream);
/* Zero if the stream is no terminal. */
size_t terminal_width(FILE *stream);
