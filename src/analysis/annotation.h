/* A function's cost line by line, with the callees that each line's cost went to. */
#pragma once

#include "analysis/tree.h"

struct annotated_callee {
    uint32_t function;
    bool is_inlined;
    uint64_t *total; /* for each metric */
    id_vector nodes; /* of the callee, as called from this line */
};

struct annotated_line {
    uint32_t file;
    uint32_t line;
    uint64_t *self;
    uint64_t *total;
    VECTOR(struct annotated_callee) callees; /* heaviest first */
};

/* In order of file and line. */
typedef VECTOR(struct annotated_line) annotation;

/* From the nodes of one function in a tree that is grouped by line. `is_outermost` is from
 * tree_find_outermost. */
annotation annotate_nodes(const struct tree *tree, const bool *is_outermost,
                          const id_vector *nodes);
void annotation_deinit(annotation *lines);

/* The functions with cost that a name means: those called just that, in full or in short, or else
 * the one whose name contains it. `flat` is grouped by function. */
bool find_functions(const struct tree *flat, const char *name, id_vector *functions,
                    struct error *error);
