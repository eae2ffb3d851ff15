/* What `sonde report` shows. report.c builds the view's tree and chooses its rows, and the other
 * report_ files turn those into text or JSON. */
#pragma once

#include "analysis/census.h"
#include "analysis/heap.h"
#include "analysis/tree.h"
#include "base/json.h"
#include "formats/input.h"

/* How many rows a report has by default. */
#define SCREEN_ROWS 40

enum view {
    VIEW_FLAT,      /* a row for each scope */
    VIEW_TOP_DOWN,  /* callers above their callees */
    VIEW_BOTTOM_UP, /* each scope's own cost, above the callers that it came through */
    VIEW_HOT_PATH,  /* the chain of heaviest callees */
    VIEW_RANKS,     /* how evenly ranks or threads share the cost */
};

extern const char *const view_names[];

struct report_request {
    enum view view;
    unsigned grouping;
    bool ranks_by_total;
    bool as_json;
    bool full_names;
    double least_percent; /* negative for the view's default */
    long most_rows;       /* the same; zero for all */
    bool fits_screen;     /* set by complete_report_request, for text with neither limit given */
};

/* Fills in the view's defaults, and sets what it needs of the input, before that is opened. */
void complete_report_request(struct report_request *report, struct input_options *input);
void print_report(const struct input *input, const struct report_request *chosen);

struct report_row {
    uint32_t node;
    uint32_t depth; /* from 0 */
    bool is_only;   /* the only child shown */
    bool is_last;
    bool follows_gap; /* frames between it and the row that it hangs from are left out */
};

struct report {
    const struct input *input;
    enum view view;
    const struct tree *tree;
    const struct tree *callees; /* the top-down tree that it was made from */
    bool shows_all;
    bool fits_screen;
    bool is_outline;                    /* a tree has lost rows to fit the screen */
    const struct heap_margins *margins; /* NULL unless the tree has their metric, as its last */
    VECTOR(struct report_row) rows;
    bool full_names;
    size_t rows_left_out;
    uint64_t cost_left_out;
};

/* How many of the tree's metrics are the profile's own. */
static inline size_t report_metric_count(const struct report *report)
{
    return report->input->profile.metrics.count;
}

/* The margin of a node's cost among the tree's `self`, `total` or `whole`. */
static inline uint64_t report_margin(const struct report *report, const cost_vector *costs,
                                     uint32_t node)
{
    size_t at = node * report->tree->metric_count + report->margins->variance_metric;

    return heap_margin(report->margins, costs->items[at]);
}

/* For a tree by function, with no rows chosen. */
void print_ranks_report(const struct report *report, size_t most_rows, bool as_json);
void print_report_heading(const struct report *report, const struct census *census);
void print_report_text(const struct report *report);
void print_report_json(const struct report *report);
/* The keys that say what a scope is. */
json_t *scope_json(const struct tree *tree, const struct scope *scope);
