#include "analysis/library_calls.h"

#include "analysis/scope_label.h"
#include "base/library_source.h"
#include "base/order.h"

static const struct module *module_at(const struct tree *tree, uint32_t node)
{
    return &tree->selection->profile->modules.items[scope_module(tree, tree_scope(tree, node))];
}

bool is_platform(const struct tree *tree, uint32_t node)
{
    enum module_role role = module_at(tree, node)->role;

    return role != ROLE_APPLICATION && role != ROLE_INTERPRETER;
}

bool is_standard_library(const struct tree *tree, uint32_t node)
{
    const char *path = scope_position(tree, tree_scope(tree, node)).path;
    enum module_role role = module_at(tree, node)->role;

    return !scope_module(tree, tree_scope(tree, node)) || role == ROLE_KERNEL ||
           role == ROLE_LIBC || role == ROLE_CXX_LIBRARY || role == ROLE_SONDE ||
           role == ROLE_SCRIPT_LIBRARY || is_library_source(path);
}

static struct library_call call_above(const struct tree *tree, uint32_t node)
{
    struct library_call call = {.caller = tree->nodes.items[node].parent, .entry = node};

    while (call.caller &&
           (is_standard_library(tree, call.caller) ||
            (is_platform(tree, node) && module_at(tree, call.caller) == module_at(tree, node)))) {
        call.entry = call.caller;
        call.caller = tree->nodes.items[call.caller].parent;
    }
    return call;
}

static int compare_calls(const void *first, const void *second)
{
    const struct library_call *one = first;
    const struct library_call *other = second;

    return one->cost == other->cost ? COMPARE(one->entry, other->entry)
                                    : COMPARE(other->cost, one->cost);
}

library_call_list find_library_calls(const struct tree *callees, uint32_t scope, bool by_entry)
{
    const struct tree_node *nodes = callees->nodes.items;
    CLEANUP(map_deinit) struct map places = {0};
    library_call_list calls = {0};

    for (uint32_t node = 1; node < callees->nodes.count; node++) {
        if (nodes[node].scope != scope || !tree_self(callees, node))
            continue;
        struct library_call call = call_above(callees, node);
        uint64_t key = pair_key(nodes[call.caller].scope,
                                by_entry && call.caller ? nodes[call.entry].scope : 0);
        uint32_t place = map_get_or_put(&places, key, calls.count + 1) - 1;
        if (place == calls.count)
            vector_push(&calls, call);
        calls.items[place].cost += tree_self(callees, node);
    }
    vector_sort(&calls, compare_calls);
    return calls;
}

static bool is_system_time(const struct tree *tree, uint32_t scope)
{
    return function_is_marker(
        &tree->selection->profile->functions.items[tree->scopes.items[scope].function],
        MARKER_KERNEL);
}

library_call_list split_system_time(const struct tree *callees, uint32_t scope)
{
    library_call_list calls = {0};

    if (callees->grouping & (BY_FUNCTION | BY_LINE) && is_system_time(callees, scope))
        calls = find_library_calls(callees, scope, true);
    if (calls.count == 1 && !calls.items[0].caller)
        calls.count = 0;
    return calls;
}

bool is_direct_call(const struct tree *callees, const struct library_call *call)
{
    return is_system_time(callees, callees->nodes.items[call->entry].scope);
}
