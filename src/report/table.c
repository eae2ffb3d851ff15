#include "report/table.h"

#include "base/text.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define GAP 2
#define NARROWEST_ELASTIC 16
/* One very long name does not push every row's later columns out of sight. */
#define WIDEST_PADDING 72

bool wants_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");

    return isatty(fileno(stream)) && !(no_colour && *no_colour) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

size_t terminal_width(FILE *stream)
{
    struct winsize size = {0};

    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void table_text(struct text_table *table, const char *text)
{
    struct table_column *column = &table->columns.items[table->cells.count % table->columns.count];

    vector_push(&table->cells, printable(text));
    size_t width = text_width(*vector_last(&table->cells));
    column->width = MAX(column->width, width);
    if (!table->rows_are_minor)
        column->major_width = MAX(column->major_width, width);
}

void table_column(struct text_table *table, const char *heading, enum alignment alignment)
{
    vector_push(&table->columns, {.alignment = alignment});
    table_text(table, heading);
    *vector_slot(&table->emphases, 0) = EMPHASIS_DIM;
}

void table_cell(struct text_table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_text_from(format, arguments);
    va_end(arguments);
    table_text(table, text);
}

void table_end_row(struct text_table *table, enum emphasis emphasis)
{
    vector_push(&table->emphases, emphasis);
    while (table->cells.count < table->emphases.count * table->columns.count)
        table_text(table, "");
}

void table_keep_whole(struct text_table *table)
{
    table->is_kept_whole = true;
}

static bool is_elastic(const struct table_column *column)
{
    return column->alignment == ALIGN_ELASTIC || column->alignment == ALIGN_ELASTIC_START;
}

static struct table_column *widest_above(struct text_table *table, bool spares_major_rows)
{
    struct table_column *widest = NULL;

    vector_each (column, &table->columns) {
        size_t least = MAX(NARROWEST_ELASTIC, spares_major_rows ? column->major_width : 0);
        if (is_elastic(column) && column->width > least &&
            (!widest || column->width > widest->width))
            widest = column;
    }
    return widest;
}

static void fit(struct text_table *table, size_t width)
{
    size_t used = 0;

    vector_each (column, &table->columns) {
        if (is_elastic(column))
            column->width = MIN(column->width, width);
        used += column->width + GAP;
    }
    for (used -= GAP; used > width; used--) {
        struct table_column *widest = widest_above(table, true);
        if (!widest)
            widest = widest_above(table, false);
        if (!widest)
            break;
        widest->width--;
    }
}

static void append_cell(char_vector *line, const char *text, struct table_column column,
                        bool may_cut)
{
    size_t width = text_width(text);
    size_t room =
        may_cut || !is_elastic(&column) ? column.width : MIN(column.width, WIDEST_PADDING);
    int padding = width < room ? (int)(room - width) : 0;

    if (width > room && may_cut && column.alignment == ALIGN_ELASTIC_START)
        text_format(line, "…%s%*s", text + text_fitting(text, width - room + 1), GAP, "");
    else if (width > room && may_cut)
        text_format(line, "%.*s…%*s", (int)text_fitting(text, room - 1), text, GAP, "");
    else if (column.alignment == ALIGN_RIGHT)
        text_format(line, "%*s%s%*s", padding, "", text, GAP, "");
    else
        text_format(line, "%s%*s", text, padding + GAP, "");
}

void table_print(struct text_table *table, FILE *stream, size_t width)
{
    static const char *const colours[] = {
        [EMPHASIS_NONE] = "", [EMPHASIS_DIM] = "\033[2m", [EMPHASIS_HOT] = "\033[1;31m"};
    bool is_coloured = wants_colour(stream);
    AUTO_VECTOR char_vector line = {0};

    if (terminal_width(stream) && !table->is_kept_whole)
        width = terminal_width(stream);
    if (width)
        fit(table, width);
    for (size_t row = 0; row < table->emphases.count; row++) {
        const char *colour = is_coloured ? colours[table->emphases.items[row]] : "";
        line.count = 0;
        for (size_t i = 0; i < table->columns.count; i++)
            append_cell(&line, table->cells.items[row * table->columns.count + i],
                        table->columns.items[i], width);
        while (line.count && *vector_last(&line) == ' ')
            line.count--;
        if (line.count || row)
            fprintf(stream, "%s%.*s%s\n", colour, (int)line.count, line.items,
                    *colour ? "\033[0m" : "");
    }
}

void table_deinit(struct text_table *table)
{
    vector_each (cell, &table->cells)
        free(*cell);
    vector_deinit(&table->cells);
    vector_deinit(&table->columns);
    vector_deinit(&table->emphases);
}
