/* What the source and assembly listings of `sonde annotate` share. */
#pragma once

#include "analysis/annotation.h"
#include "analysis/source_text.h"
#include "formats/input.h"
#include "report/table.h"

struct annotator {
    struct input_options options;
    const char *name;
    bool with_assembly;
    bool shows_all; /* lines and instructions far from any cost too */
    struct input input;
    struct tree by_line;
    bool *is_outermost;
};

void add_cost_columns(struct text_table *table, const struct annotator *annotator);
/* Either may be NULL, for empty cells. */
void add_cost_cells(struct text_table *table, const struct annotator *annotator,
                    const uint64_t *self, const uint64_t *total);
enum emphasis emphasis_for(const struct annotator *annotator, const uint64_t *self);
/* A source line with its tabs as spaces. The caller frees it. */
char *expand_tabs(const char *line);

void print_assembly(struct annotator *annotator, uint32_t function);
