#include "symbols/loop_finder.h"

#include "base/library_source.h"
#include "base/order.h"
#include "base/text.h"
#include "binary/instruction.h"

#define LONGEST_DEAD_END 2048
#define MAX_BRANCH_PROBES 16
#define BODY_PROBES 32
#define MAX_NESTING 64

void loop_finder_deinit(struct loop_finder *finder)
{
    vector_each (function, &finder->functions)
        function_loops_deinit(function);
    vector_deinit(&finder->functions);
    vector_each (chain, &finder->chains)
        vector_deinit(chain);
    vector_deinit(&finder->chains);
    map_deinit(&finder->chain_by_loop);
    map_deinit(&finder->by_start);
    map_deinit(&finder->returns_by_callee);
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

    if (!map_get(&finder->returns_by_callee, target))
        map_put(&finder->returns_by_callee, target,
                is_dead_end(finder->symbolizer, target) ? NEVER_RETURNS : RETURNS);
    return map_get(&finder->returns_by_callee, target) == NEVER_RETURNS;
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
        function_loops_init(
            vector_slot(&finder->functions, index), image, bounds,
            (struct noreturn_test){.never_returns = never_returns, .context = finder});
        finder->bytes_analyzed += bounds.end - bounds.start;
    }
    return finder->functions.items[index].blocks.count ? &finder->functions.items[index] : NULL;
}

/* How many frames two inline chains share, counted from the function that holds the code. */
static size_t count_shared(const source_frames *chain, const source_frames *other)
{
    size_t shared = 1;

    while (shared < chain->count && shared < other->count &&
           chain->items[chain->count - shared].line == other->items[other->count - shared].line &&
           chain->items[chain->count - shared - 1].function ==
               other->items[other->count - shared - 1].function)
        shared++;
    return shared;
}

static void keep_outer(source_frames *chain, size_t count)
{
    vector_splice(chain, 0, chain->count - count, NULL, 0);
}

/* The branches that repeat or leave a loop come from its condition, which is on its first line, and
 * from any `break`, which is on a later one. */
static void find_condition(struct symbolizer *symbolizer, const struct function_loops *function,
                           uint32_t loop, source_frames *chain)
{
    AUTO_VECTOR source_frames probe = {0};
    int probes = 0;

    vector_each (block, &function->blocks) {
        if (block->loop != loop || !block->ends_in_loop_branch || probes++ >= MAX_BRANCH_PROBES)
            continue;
        probe.count = 0;
        symbolize(symbolizer, block->last, chain->count ? &probe : chain);
        if (!probe.count)
            continue;
        keep_outer(chain, count_shared(chain, &probe));
        const struct source_frame *rival = &probe.items[probe.count - chain->count];
        if (rival->line && (rival->line < chain->items[0].line || !chain->items[0].line))
            chain->items[0] = *rival;
    }
    if (!chain->count)
        symbolize(symbolizer, function->loops.items[loop].header, chain);
}

/* A condition may be an inlined call, as to an iterator's `next`, and then the loop is its
 * caller's. The loop is taken to be in the deepest function that holds three quarters of its code,
 * since a compiler moves a few instructions of the caller into a callee's own loops too. */
static void widen_to_body(struct symbolizer *symbolizer, const struct function_loops *function,
                          uint32_t loop, source_frames *chain)
{
    AUTO_VECTOR VECTOR(struct address_range) body = {0};
    AUTO_VECTOR VECTOR(uint64_t) depths = {0};
    AUTO_VECTOR source_frames probe = {0};
    uint64_t size = 0;

    vector_each (block, &function->blocks) {
        if (!loop_is_within(function, block->loop, loop))
            continue;
        vector_push(&body, {.start = block->start, .end = block->last + 1});
        size += block->last + 1 - block->start;
    }
    uint64_t stride = size / BODY_PROBES + 1;
    uint64_t offset = 0;
    vector_each (range, &body) {
        for (; offset < range->end - range->start; offset += stride) {
            probe.count = 0;
            symbolize(symbolizer, range->start + offset, &probe);
            if (probe.items[0].line)
                vector_push(&depths, count_shared(chain, &probe));
        }
        offset -= range->end - range->start;
    }
    vector_sort_by_key(&depths);
    if (depths.count)
        keep_outer(chain, depths.items[depths.count / 4]);
}

/* Every use of std::accumulate or of an iterator's `fold` has its loop on one line of the library.
 * The line that called it tells them apart. */
static void leave_library(source_frames *chain)
{
    size_t inside = 0;

    while (inside < chain->count && is_library_source(chain->items[inside].function->file))
        inside++;
    if (inside < chain->count)
        keep_outer(chain, chain->count - inside);
}

static const source_frames *chain_of(struct loop_finder *finder,
                                     const struct function_loops *function, uint32_t loop)
{
    uint64_t key = pair_key((uint32_t)(function - finder->functions.items), loop);
    uint32_t next = finder->chains.count + 1;
    uint32_t index = map_get_or_put(&finder->chain_by_loop, key, next);
    source_frames *chain = vector_slot(&finder->chains, index - 1);

    if (index == next) {
        find_condition(finder->symbolizer, function, loop, chain);
        if (chain->count > 1)
            widen_to_body(finder->symbolizer, function, loop, chain);
        leave_library(chain);
    }
    return chain;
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
    while (depth) {
        uint32_t loop = around[--depth];
        const source_frames *chain = chain_of(finder, function, loop);
        vector_push(&nest->loops,
                    {.header = function->loops.items[loop].header, .frame_count = chain->count});
        vector_append(&nest->frames, chain->items, chain->count);
    }
    return true;
}
