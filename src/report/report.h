/* A tree, with the choice of which of its nodes to show, on its way to text or JSON. */
#pragma once

#include "analysis/census.h"
#include "analysis/tree.h"
#include "base/json.h"
#include "formats/input.h"

enum view {
    VIEW_FLAT,
    VIEW_TOP_DOWN,
    VIEW_BOTTOM_UP,
    VIEW_HOT_PATH,
    VIEW_RANKS,
};

extern const char *const view_names[];

struct report_row {
    uint32_t node;
    uint32_t depth; /* from 0 */
    bool is_only;   /* the only child shown */
    bool is_last;
};

struct report {
    const struct input *input;
    enum view view;
    const struct tree *tree;
    VECTOR(struct report_row) rows;
    bool full_names;
    size_t rows_left_out;
    uint64_t cost_left_out;
};

/* For a tree by function, with no rows chosen. */
void print_ranks_report(const struct report *report, size_t most_rows, bool as_json);
void print_report_heading(const struct report *report, const struct census *census);
void print_report_text(const struct report *report);
void print_report_json(const struct report *report);
/* The keys that say what a scope is. */
json_t *scope_json(const struct tree *tree, const struct scope *scope);
