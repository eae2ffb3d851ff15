#include "symbols/loop_finder.h"

#include "base/text.h"
#include "binary/instruction.h"

#define LONGEST_DEAD_END 2048
#define MAX_PROBES 16
#define MAX_NESTING 64

void loop_finder_deinit(struct loop_finder *finder)
{
    vector_each (function, &finder->functions)
        function_loops_deinit(function);
    vector_deinit(&finder->functions);
    map_deinit(&finder->by_start);
    map_deinit(&finder->verdicts);
}

static bool imports_dead_end(struct symbolizer *symbolizer, uint64_t stub)
{
    static const char *const names[] = {
        "abort@",
        "exit@",
        "_exit@",
        "_Exit@",
        "pthread_exit@",
        "longjmp@",
        "siglongjmp@",
        "__longjmp_chk@",
        "err@",
        "errx@",
        "__assert_fail@",
        "__stack_chk_fail@",
        "_Unwind_Resume@",
        "__cxa_throw",
        "__cxa_rethrow@",
        "__cxa_bad_",
        "std::__throw_",
        "std::terminate(",
        "_gfortran_stop_",
        "_gfortran_runtime_error",
        "_gfortran_os_error",
    };
    AUTO_VECTOR source_frames frames = {0};

    symbolize(symbolizer, stub, &frames);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (starts_with(vector_last(&frames)->function->name, names[i]))
            return true;
    }
    return false;
}

/* A callee never returns if it has no way out, or is a stub for a function that is known not to. */
static bool is_dead_end(struct symbolizer *symbolizer, uint64_t target)
{
    const struct image *image = symbolizer_image(symbolizer);
    struct address_range bounds;
    struct instruction next;

    if (!symbolizer_bounds(symbolizer, target, &bounds))
        return false;
    for (uint64_t at = target; at < bounds.end; at += next.size) {
        if (at - target > LONGEST_DEAD_END ||
            !instruction_decode_flow(image_bytes_at(image, at), at, &next) ||
            next.flow == FLOW_RETURN)
            return false;
        if (next.flow == FLOW_JUMP_VIA_SLOT || next.flow == FLOW_JUMP_COMPUTED)
            return at - target <= MAX_INSTRUCTION_SIZE && imports_dead_end(symbolizer, target);
        if ((next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH) &&
            !range_contains(bounds, next.target))
            return false;
    }
    return true;
}

static bool never_returns(void *context, uint64_t target)
{
    enum {
        RETURNS = 1,
        NEVER_RETURNS
    };
    struct loop_finder *finder = context;

    if (!map_get(&finder->verdicts, target))
        map_put(&finder->verdicts, target,
                is_dead_end(finder->symbolizer, target) ? NEVER_RETURNS : RETURNS);
    return map_get(&finder->verdicts, target) == NEVER_RETURNS;
}

const struct function_loops *loop_finder_function(struct loop_finder *finder, uint64_t link_address)
{
    struct address_range bounds;

    const struct image *image = symbolizer_image(finder->symbolizer);
    if (!image || !image->is_native ||
        !symbolizer_bounds(finder->symbolizer, link_address, &bounds))
        return NULL;
    if (finder->is_closed && !map_get(&finder->by_start, bounds.start))
        return NULL;
    size_t index = map_get_or_put(&finder->by_start, bounds.start, finder->functions.count + 1) - 1;
    if (index == finder->functions.count) {
        function_loops_init(vector_slot(&finder->functions, index), image, bounds,
                            (struct call_judge){never_returns, finder});
        finder->bytes_analyzed += bounds.end - bounds.start;
    }
    return finder->functions.items[index].blocks.count ? &finder->functions.items[index] : NULL;
}

/* Cuts a chain down to the outer frames that it shares with another, and keeps the earlier line of
 * the innermost. */
static void keep_common(source_frames *chain, const source_frames *other)
{
    size_t shared = 1;

    while (shared < chain->count && shared < other->count &&
           chain->items[chain->count - shared].line == other->items[other->count - shared].line &&
           chain->items[chain->count - shared - 1].function ==
               other->items[other->count - shared - 1].function)
        shared++;
    vector_splice(chain, 0, chain->count - shared, NULL, 0);
    const struct source_frame *rival = &other->items[other->count - shared];
    if (rival->line && (rival->line < chain->items[0].line || !chain->items[0].line))
        chain->items[0] = *rival;
}

/* The branches that repeat or leave a loop come from its condition, which is on its first line, and
 * from any `break`, which is on a later one. */
static void describe(struct loop_finder *finder, const struct function_loops *function,
                     uint32_t loop, struct loop_nest *nest)
{
    AUTO_VECTOR source_frames chain = {0};
    AUTO_VECTOR source_frames probe = {0};
    uint64_t header = function->loops.items[loop].header;
    int probes = 0;

    vector_each (block, &function->blocks) {
        if (block->loop != loop || !block->steers_loop || probes++ >= MAX_PROBES)
            continue;
        probe.count = 0;
        symbolize(finder->symbolizer, block->last, chain.count ? &probe : &chain);
        if (probe.count)
            keep_common(&chain, &probe);
    }
    if (!chain.count)
        symbolize(finder->symbolizer, header, &chain);
    vector_push(&nest->loops, {header, chain.count});
    vector_append(&nest->frames, chain.items, chain.count);
}

bool loop_finder_nest(struct loop_finder *finder, uint64_t link_address, struct loop_nest *nest)
{
    const struct function_loops *function = loop_finder_function(finder, link_address);
    uint32_t around[MAX_NESTING];
    size_t depth = 0;

    nest->loops.count = 0;
    nest->frames.count = 0;
    if (!function)
        return false;
    for (uint32_t loop = loop_at(function, link_address); loop != NO_LOOP && depth < MAX_NESTING;
         loop = function->loops.items[loop].parent)
        around[depth++] = loop;
    while (depth)
        describe(finder, function, around[--depth], nest);
    return true;
}
