/* What the functions of libgomp and libomp are for. Distributions strip both, so this goes by the
 * entry points that compilers call. Those of libgomp end in a jump to the function that waits,
 * which leaves no named frame on the stack, so the jumps are followed in its file. */
#include "analysis/names.h"
#include "analysis/openmp/parts.h"
#include "binary/instruction.h"
#include "binary/symbol_table.h"
#include "symbols/symbolizer.h"

#include <fnmatch.h>

#define MOST_JUMPS 3

/* The first that matches counts. libomp has aliases of the GOMP_ names, with a prefix. */
static const struct {
    const char *pattern;
    enum runtime_call call;
} known_calls[] = {
    {"*GOMP_parallel_end*", CALL_JOIN},
    {"*GOMP_parallel*", CALL_FORK},
    {"*GOMP_teams_reg*", CALL_FORK},
    {"__kmpc_fork_*", CALL_FORK},
    {"__kmp_fork_call*", CALL_LAUNCH},
    {"__kmp_invoke_microtask*", CALL_INVOKE},
    {"__kmp_join_call*", CALL_JOIN},
    {"gomp_team_end", CALL_JOIN},
    {"*_nowait*", CALL_OTHER},
    {"*GOMP_barrier*", CALL_BARRIER},
    {"*GOMP_loop_end*", CALL_BARRIER},
    {"*GOMP_sections_end*", CALL_BARRIER},
    {"*GOMP_single_copy_*", CALL_BARRIER},
    {"*GOMP_taskwait*", CALL_BARRIER},
    {"*GOMP_taskgroup_end*", CALL_BARRIER},
    {"gomp_team_barrier_wait*", CALL_BARRIER},
    {"__kmpc_*barrier*", CALL_BARRIER},
    {"__kmpc_reduce", CALL_BARRIER},
    {"__kmpc_end_reduce", CALL_BARRIER},
    {"__kmpc_copyprivate*", CALL_BARRIER},
    {"__kmpc_omp_taskwait*", CALL_BARRIER},
    {"__kmpc_omp_wait_deps", CALL_BARRIER},
    {"__kmpc_end_taskgroup", CALL_BARRIER},
    {"*GOMP_critical*_start*", CALL_LOCK},
    {"*GOMP_atomic_start*", CALL_LOCK},
    {"*GOMP_ordered_start*", CALL_LOCK},
    {"*GOMP_doacross*_wait*", CALL_LOCK},
    {"gomp_mutex_lock_slow", CALL_LOCK},
    {"gomp_ordered_sync", CALL_LOCK},
    {"*omp_set_lock*", CALL_LOCK},
    {"*omp_set_nest_lock*", CALL_LOCK},
    {"__kmpc_critical*", CALL_LOCK},
    {"__kmpc_ordered", CALL_LOCK},
    {"__kmpc_doacross_wait", CALL_LOCK},
    {"__kmpc_set_*lock", CALL_LOCK},
};

static enum runtime_call call_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(known_calls); i++) {
        if (fnmatch(known_calls[i].pattern, name, 0) == 0)
            return known_calls[i].call;
    }
    return CALL_OTHER;
}

struct jump_follower {
    const struct image *image;
    struct symbolizer *symbolizer;
    struct map calls; /* by where a function starts: a bit for each kind that jumps to it */
};

static void follow_jumps(struct jump_follower *follower, uint64_t start, enum runtime_call call,
                         int jumps_left)
{
    struct address_range bounds;
    struct instruction instruction;

    if (!symbolizer_bounds(follower->symbolizer, start, &bounds) || bounds.start != start)
        return;
    map_put(&follower->calls, start, map_get(&follower->calls, start) | 1U << call);
    for (uint64_t at = start; jumps_left && at < bounds.end; at += instruction.size) {
        if (!instruction_decode_flow(image_bytes_at(follower->image, at), at, &instruction))
            return;
        bool is_jump = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
        if (is_jump && !range_contains(bounds, instruction.target))
            follow_jumps(follower, instruction.target, call, jumps_left - 1);
    }
}

static void follow_entry_points(struct jump_follower *follower)
{
    CLEANUP(symbol_table_deinit) struct symbol_table table = {0};

    symbol_table_add(&table, follower->image);
    vector_each (symbol, &table.symbols) {
        enum runtime_call call = call_named(symbol_name(symbol));
        if (call == CALL_JOIN || call == CALL_BARRIER || call == CALL_LOCK)
            follow_jumps(follower, symbol->start, call, MOST_JUMPS);
    }
}

static bool read_runtime(const struct profile *profile, uint32_t module, struct search *search,
                         uint8_t *calls)
{
    enum module_names why = profile->modules.items[module].names;
    bool may_read = why != NAMES_FILE_MISSING && why != NAMES_FILE_CHANGED;
    AUTO_IMAGE struct image *image =
        may_read ? open_recorded_module(profile, module, search, &why) : NULL;
    struct jump_follower follower = {.image = image};
    struct address_range bounds;

    if (!image || !image->is_native)
        return false;
    follower.symbolizer = symbolizer_create(search, image, NULL, image->path);
    follow_entry_points(&follower);
    for (uint32_t id = 1; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        if (location->module != module || location->kind > LOCATION_FUNCTION ||
            !symbolizer_bounds(follower.symbolizer, location_code_address(location), &bounds))
            continue;
        uint32_t kinds = map_get(&follower.calls, bounds.start);
        if (__builtin_popcount(kinds) == 1)
            calls[profile_outer_function(profile, id)] = __builtin_ctz(kinds);
    }
    map_deinit(&follower.calls);
    symbolizer_destroy(follower.symbolizer);
    return true;
}

uint8_t *find_runtime_calls(const struct profile *profile, struct search *search,
                            bool *knows_libgomp)
{
    uint8_t *calls = allocate(profile->functions.count, sizeof *calls);

    for (uint32_t id = 1; id < profile->functions.count; id++) {
        const struct function *function = &profile->functions.items[id];
        if (profile->modules.items[function->module].role == ROLE_OPENMP)
            calls[id] = call_named(profile_text(profile, function->name));
    }
    for (uint32_t id = 1; search && id < profile->modules.count; id++) {
        if (is_gnu_runtime(module_label(profile, id)))
            *knows_libgomp |= read_runtime(profile, id, search, calls);
    }
    return calls;
}
