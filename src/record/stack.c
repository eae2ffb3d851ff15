#include "record/stack.h"

uint32_t stack_intern(struct profile *profile, stack_path *path, const struct stack *stack)
{
    const uint32_t *locations = stack->locations.items;
    size_t count = stack->locations.count;
    size_t depth = 0;

    while (depth < count && depth < path->count && path->items[depth].location == locations[depth])
        depth++;
    uint32_t node = depth ? path->items[depth - 1].node : 0;
    vector_reserve(path, count);
    for (; depth < count; depth++) {
        node = profile_node(profile, node, locations[depth]);
        path->items[depth] = (struct path_step){.location = locations[depth], .node = node};
    }
    path->count = count;
    return node;
}
