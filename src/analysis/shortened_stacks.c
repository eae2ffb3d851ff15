#include "analysis/shortened_stacks.h"

#include "analysis/census.h"
#include "base/library_source.h"

#define MANY_NODES 200000
#define HEAVY_PATH_DIVISOR 16
#define KEPT_LIGHT_STEPS 2
#define KEPT_INNERMOST 2
/* Paths that share a counter seem heavier than they are, which only keeps more frames. */
#define PATH_COUNTERS 65536

struct place {
    uint32_t side; /* differs across a call that the summary may name; zero until it is known */
    uint32_t last_stack; /* the number of the latest stack that had the location */
};

struct frame_in_stack {
    uint32_t location;
    uint32_t counter; /* of the path of functions from the root to its innermost one */
    uint32_t depth;   /* of that path, in which a direct recursion is one step */
};

struct shortener {
    struct profile *profile;
    const struct node *nodes; /* as they were */
    uint64_t *path_costs;
    struct place *places;
    VECTOR(struct frame_in_stack) stack; /* innermost first */
    id_vector functions;
};

struct path {
    uint64_t hash;
    uint32_t function;
    uint32_t depth;
};

/* Adds `weight` to the counter of each path that it goes through. */
static void extend_path(struct shortener *shortener, struct path *path, uint32_t location,
                        uint64_t weight)
{
    const struct profile *profile = shortener->profile;
    const struct frame *frames = profile->frames.items;
    id_vector *functions = &shortener->functions;

    for (uint32_t id = profile_frame_of(profile, location); id; id = frames[id].inlined_into)
        vector_push(functions, frames[id].function);
    while (functions->count) {
        uint32_t function = functions->items[--functions->count];
        if (function == path->function)
            continue;
        *path = (struct path){.hash = hash_integer(path->hash * 31 + function),
                              .function = function,
                              .depth = path->depth + 1};
        shortener->path_costs[path->hash % PATH_COUNTERS] += weight;
    }
}

static void read_stack(struct shortener *shortener, uint32_t node, uint64_t weight)
{
    struct path path = {0};

    shortener->stack.count = 0;
    for (; node; node = shortener->nodes[node].parent)
        vector_push(&shortener->stack, {.location = shortener->nodes[node].location});
    for (size_t i = shortener->stack.count; i-- > 0;) {
        struct frame_in_stack *frame = &shortener->stack.items[i];
        extend_path(shortener, &path, frame->location, weight);
        frame->counter = path.hash % PATH_COUNTERS;
        frame->depth = path.depth;
    }
}

static uint32_t side_of(struct shortener *shortener, size_t index)
{
    const struct profile *profile = shortener->profile;
    const struct frame *frames = profile->frames.items;
    uint32_t location = shortener->stack.items[index].location;
    struct place *place = &shortener->places[location];
    bool has_own_source = false;

    if (place->side)
        return place->side;
    for (uint32_t id = profile_frame_of(profile, location); id; id = frames[id].inlined_into) {
        uint32_t file = profile->functions.items[frames[id].function].file;
        has_own_source |= !is_library_source(profile_text(profile, file));
    }
    return place->side = 2 * profile->locations.items[location].module + has_own_source + 1;
}

static bool is_at_border(struct shortener *shortener, size_t index)
{
    uint32_t side = side_of(shortener, index);

    return index < KEPT_INNERMOST || index + 1 == shortener->stack.count ||
           side != side_of(shortener, index - 1) || side != side_of(shortener, index + 1);
}

static uint32_t add_short_stack(struct shortener *shortener, uint32_t number, uint64_t heavy_cost)
{
    uint32_t kept_depth = UINT32_MAX;
    uint32_t depth = 0;
    uint32_t node = 0;

    for (size_t i = shortener->stack.count; i-- > 0;) {
        const struct frame_in_stack *frame = &shortener->stack.items[i];
        struct place *place = &shortener->places[frame->location];
        /* A frame that only goes on with a direct recursion is folded anyway. */
        bool is_needed_step = frame->depth > depth && depth < kept_depth;
        if (is_needed_step || place->last_stack != number || is_at_border(shortener, i))
            node = profile_node(shortener->profile, node, frame->location);
        if (kept_depth == UINT32_MAX && shortener->path_costs[frame->counter] < heavy_cost)
            kept_depth = frame->depth + KEPT_LIGHT_STEPS - 1;
        place->last_stack = number;
        depth = frame->depth;
    }
    return node;
}

void shorten_stacks(struct profile *profile)
{
    AUTO_FREE struct node *nodes = profile->nodes.items;
    AUTO_FREE uint64_t *path_costs = allocate(PATH_COUNTERS, sizeof *path_costs);
    AUTO_FREE struct place *places = allocate(profile->locations.count, sizeof *places);
    struct shortener shortener = {
        .profile = profile, .nodes = nodes, .path_costs = path_costs, .places = places};
    uint64_t heavy_cost = metric_total(profile, 0) / HEAVY_PATH_DIVISOR;
    uint32_t number = 0;

    memset(&profile->nodes, 0, sizeof profile->nodes);
    vector_resize(&profile->nodes, 1);
    map_deinit(&profile->node_index);
    vector_each (sample, &profile->samples) {
        if (!sample->metric)
            read_stack(&shortener, sample->stack, sample->weight);
    }
    vector_each (sample, &profile->samples) {
        read_stack(&shortener, sample->stack, 0);
        sample->stack = add_short_stack(&shortener, ++number, heavy_cost);
    }
    vector_deinit(&shortener.stack);
    vector_deinit(&shortener.functions);
}

bool has_many_stacks(const struct profile *profile)
{
    /* Paths are weighed as they stand, and not as they would be with an interpreter hidden. */
    vector_each (module, &profile->modules) {
        if (module->kind == MODULE_SCRIPT)
            return false;
    }
    /* What is said of waits, memory or I/O names callers that may be dropped. */
    return profile->metrics.count == 1 && profile->nodes.count > MANY_NODES;
}
