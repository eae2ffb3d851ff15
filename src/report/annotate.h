/* What `sonde annotate` shows: a function's source, or its instructions, with the cost of each
 * line.
 */
#pragma once

#include "analysis/annotation.h"
#include "analysis/source_text.h"
#include "formats/input.h"
#include "report/table.h"

struct annotate_request {
    const char *name; /* of the function, or a part of it; NULL for the costliest */
    bool with_assembly;
    bool shows_all; /* lines and instructions far from any cost too */
};

/* `options` are those that the input was opened with. */
bool print_annotation(struct input *input, struct input_options *options,
                      const struct annotate_request *request, struct error *error);

/* The rest is what the source and assembly listings share. */
struct annotator {
    const struct annotate_request *request;
    struct input_options *options;
    struct input *input;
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
