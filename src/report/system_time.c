#include "report/system_time.h"

#include "analysis/library_calls.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "profile/figures.h"

/* A call gets a line if it has the whole profile's cost divided by this. */
#define SMALLEST_CALL_DIVISOR 200

static char *describe_call(const struct tree *callees, uint32_t scope,
                           const struct library_call *call, bool in_full)
{
    if (!call->caller)
        return copy_text("no known caller");
    AUTO_FREE char *caller = scope_name(callees, tree_scope(callees, call->caller), in_full);
    AUTO_FREE char *entry = scope_name(callees, tree_scope(callees, call->entry), in_full);

    return tree_scope(callees, call->entry) == &callees->scopes.items[scope]
               ? format_text("in %s itself", caller)
               : format_text("%s from %s", entry, caller);
}

static void begin_line(struct text_table *table, const struct tree *callees, uint64_t cost,
                       size_t name_column)
{
    const struct selection *selection = callees->selection;

    table_text(table,
               cost_figure(selection->profile, selection->metric, cost, tree_whole(callees)).text);
    table_text(table, share_figure(cost, tree_whole(callees)).text);
    for (size_t column = 2; column < name_column; column++)
        table_text(table, "");
}

static size_t count_shown(const struct tree *callees, const library_call_list *calls, size_t most)
{
    size_t shown = 1;

    while (shown < calls->count && shown < most &&
           calls->items[shown].cost >= tree_whole(callees) / SMALLEST_CALL_DIVISOR)
        shown++;
    /* A line for the rest would take the room of the only call in it. */
    return !most || shown + 1 >= calls->count ? calls->count : shown;
}

bool has_system_calls(const struct tree *callees, uint32_t scope)
{
    AUTO_VECTOR library_call_list calls = split_system_time(callees, scope);

    return calls.count;
}

static library_call_list split_wait(const struct tree *callees, uint32_t scope)
{
    const struct function *function =
        &callees->selection->profile->functions.items[callees->scopes.items[scope].function];
    library_call_list calls = {0};

    if (function->kind == FUNCTION_OFF_CPU && (callees->grouping & (BY_FUNCTION | BY_LINE)))
        calls = find_library_calls(callees, scope, true);
    /* A thread that waits for a CPU may have been anywhere. */
    if (calls.count && (calls.items[0].cost < tree_whole(callees) / SMALLEST_CALL_DIVISOR ||
                        function_is_marker(function, MARKER_OFF_CPU_RUNNABLE) ||
                        (calls.count == 1 && !calls.items[0].caller)))
        calls.count = 0;
    return calls;
}

void add_system_calls(struct text_table *table, const struct tree *callees, uint32_t scope,
                      struct system_time_layout layout)
{
    AUTO_VECTOR library_call_list calls = split_system_time(callees, scope);
    uint64_t rest = 0;

    if (!calls.items && layout.splits_waits)
        calls = split_wait(callees, scope);
    size_t shown = count_shown(callees, &calls, layout.most_calls);
    for (size_t i = 0; i < shown; i++) {
        const struct library_call *call = &calls.items[i];
        AUTO_FREE char *words = describe_call(callees, scope, call, layout.full_names);
        const struct scope *caller = tree_scope(callees, call->caller);
        struct position position = scope_position(callees, caller);
        begin_line(table, callees, call->cost, layout.name_column);
        table_cell(table, "%s %s", i + 1 < calls.count ? "├─" : "└─", words);
        if (position.line)
            table_cell(table, "%s:%u", base_name(position.path), position.line);
        else if (call->caller)
            table_text(table,
                       module_label(callees->selection->profile, scope_module(callees, caller)));
        table_end_row(table, EMPHASIS_NONE);
    }
    for (size_t i = shown; i < calls.count; i++)
        rest += calls.items[i].cost;
    if (!rest)
        return;
    begin_line(table, callees, rest, layout.name_column);
    table_cell(table, "└─ %s", counted(calls.count - shown, "other call", "other calls").text);
    table_end_row(table, EMPHASIS_DIM);
}

static json_t *name_or_null(const struct tree *callees, uint32_t node, bool is_known)
{
    AUTO_FREE char *name = is_known ? scope_name(callees, tree_scope(callees, node), true) : NULL;

    return name ? json_text(name) : json_null();
}

void add_system_calls_json(json_t *row, const struct tree *callees, uint32_t scope)
{
    AUTO_VECTOR library_call_list calls = split_system_time(callees, scope);

    if (!calls.count)
        return;
    json_t *list = json_array();
    vector_each (call, &calls) {
        bool has_entry = call->caller && !is_direct_call(callees, call);
        json_array_append_new(list,
                              json_pack("{s:o, s:o, s:o}", "call",
                                        name_or_null(callees, call->entry, has_entry), "caller",
                                        name_or_null(callees, call->caller, call->caller != 0),
                                        "self", json_count(call->cost)));
    }
    json_object_set_new(row, "calls", list);
}
