/* The lines under a flat table's [kernel] row, which say which calls the system time was in. */
#pragma once

#include "analysis/tree.h"
#include "base/json.h"
#include "report/table.h"

/* Where a table has what. Its first two columns are a cost and its share. */
struct system_time_layout {
    size_t name_column; /* the column for a source position follows it */
    size_t most_calls;  /* zero for all, however small */
    bool splits_waits;  /* an [off-cpu] row gets such lines too */
    bool full_names;
};

/* Whether the scope is [kernel] and some of its calls are known. */
bool has_system_calls(const struct tree *callees, uint32_t scope);
void add_system_calls(struct text_table *table, const struct tree *callees, uint32_t scope,
                      struct system_time_layout layout);
void add_system_calls_json(json_t *row, const struct tree *callees, uint32_t scope);
