/* Replaces each stretch of a runtime's frames in a stack by what it means. */
#include "analysis/activity.h"
#include "analysis/names.h"
#include "analysis/openmp/parts.h"
#include "base/text.h"

/* Where a stack ends. */
enum place {
    PLACE_THREAD_START, /* in the C library, with nothing else above */
    PLACE_PROGRAM,
    PLACE_RUNTIME,
    PLACE_BELOW_RUNTIME, /* in the C library or the loader, called by the runtime */
    PLACE_KERNEL,        /* in the kernel or at a marker, below the runtime */
};

struct reading {
    uint8_t place;
    /* The rest is about the last stretch of the runtime's frames. */
    uint8_t call;    /* enum runtime_call: what the stretch is for */
    uint8_t to_body; /* if not zero, what it calls is a region's body */
    bool is_worker;  /* it began its thread */
    uint32_t first;  /* its first node */
};

struct rewriter {
    struct profile *profile;
    struct region_sites *sites;
    struct node *old_nodes;
    size_t old_count;
    struct reading *readings;
    uint32_t *new_nodes;
};

static bool is_in_runtime(const struct reading *reading)
{
    return reading->place >= PLACE_RUNTIME;
}

static bool is_wait(enum runtime_call call)
{
    return call == CALL_JOIN || call == CALL_BARRIER || call == CALL_LOCK;
}

static uint32_t module_at(const struct rewriter *rewriter, uint32_t node)
{
    return rewriter->profile->locations.items[rewriter->old_nodes[node].location].module;
}

static uint32_t function_at(const struct rewriter *rewriter, uint32_t node)
{
    return profile_outer_function(rewriter->profile, rewriter->old_nodes[node].location);
}

static const char *name_at(const struct rewriter *rewriter, uint32_t node)
{
    const struct profile *profile = rewriter->profile;

    return profile_text(profile, profile->functions.items[function_at(rewriter, node)].name);
}

static struct reading enter_runtime(const struct rewriter *rewriter, uint32_t node,
                                    enum runtime_call call)
{
    uint32_t parent = rewriter->old_nodes[node].parent;
    bool is_worker = parent && rewriter->readings[parent].place == PLACE_THREAD_START &&
                     call != CALL_FORK && !is_wait(call);
    bool is_gnu = is_gnu_runtime(module_label(rewriter->profile, module_at(rewriter, node)));

    return (struct reading){.place = PLACE_RUNTIME,
                            .call = call,
                            .to_body = call == CALL_FORK || (is_worker && is_gnu),
                            .is_worker = is_worker,
                            .first = node};
}

static struct reading go_deeper(const struct rewriter *rewriter, uint32_t node,
                                enum runtime_call call)
{
    uint32_t parent = rewriter->old_nodes[node].parent;
    struct reading reading = rewriter->readings[parent];

    /* Apart from launching the team, libomp's __kmpc_fork_call only joins it. */
    if (reading.call == CALL_FORK && parent == reading.first && call == CALL_OTHER &&
        starts_with(name_at(rewriter, parent), "__kmpc_"))
        call = CALL_JOIN;
    /* A body may end in a jump to a barrier. */
    if (reading.call == CALL_FORK && call == CALL_BARRIER)
        call = CALL_JOIN;
    if (!is_wait(reading.call) && is_wait(call))
        reading.call = call;
    /* For code from GCC, libomp has one more frame between the two. */
    if (call == CALL_INVOKE)
        reading.to_body = 2;
    else if (reading.to_body)
        reading.to_body = is_wait(call) ? 0 : reading.to_body - 1;
    reading.place = PLACE_RUNTIME;
    return reading;
}

static struct reading read_node(const struct rewriter *rewriter, uint32_t node,
                                const uint8_t *calls)
{
    const struct profile *profile = rewriter->profile;
    struct reading reading = rewriter->readings[rewriter->old_nodes[node].parent];
    uint32_t module = module_at(rewriter, node);
    enum module_role role = profile->modules.items[module].role;

    if (role == ROLE_OPENMP)
        return (is_in_runtime(&reading) ? go_deeper : enter_runtime)(
            rewriter, node, calls[function_at(rewriter, node)]);
    if (!is_in_runtime(&reading)) {
        bool is_start =
            reading.place == PLACE_THREAD_START && (role == ROLE_LIBC || role == ROLE_SONDE);
        return (struct reading){.place = is_start ? PLACE_THREAD_START : PLACE_PROGRAM};
    }
    if (!module || profile->modules.items[module].kind == MODULE_KERNEL)
        reading.place = PLACE_KERNEL;
    else if (serves_its_caller(profile, module) ||
             starts_with(module_label(profile, module), "ld-"))
        reading.place = PLACE_BELOW_RUNTIME;
    else
        return (struct reading){.place = PLACE_PROGRAM};
    return reading;
}

/* Whether the runtime calls the program at this node. */
static bool is_called_back(const struct rewriter *rewriter, uint32_t node)
{
    return rewriter->readings[node].place == PLACE_PROGRAM &&
           rewriter->readings[rewriter->old_nodes[node].parent].place == PLACE_RUNTIME;
}

/* The program's call into a stretch. */
static uint32_t site_of(const struct rewriter *rewriter, const struct reading *reading)
{
    uint32_t caller = rewriter->old_nodes[reading->first].parent;

    return reading->is_worker ? 0 : rewriter->old_nodes[caller].location;
}

static outlined_calls read_nodes(struct rewriter *rewriter, struct search *search)
{
    AUTO_FREE uint8_t *calls =
        find_runtime_calls(rewriter->profile, search, &rewriter->sites->tells_barrier_from_idle);
    outlined_calls outlined = {0};

    for (uint32_t node = 1; node < rewriter->old_count; node++) {
        const struct reading *above = &rewriter->readings[rewriter->old_nodes[node].parent];
        rewriter->readings[node] = read_node(rewriter, node, calls);
        if (is_called_back(rewriter, node))
            vector_push(&outlined, {.location = rewriter->old_nodes[node].location,
                                    .site = above->to_body ? site_of(rewriter, above) : 0,
                                    .is_task = !above->to_body});
    }
    return outlined;
}

static void note_site(struct rewriter *rewriter, const struct outlined_call *call)
{
    struct profile *profile = rewriter->profile;
    struct region_sites *sites = rewriter->sites;
    uint32_t function = profile_outer_function(profile, call->location);

    if (map_get(&sites->is_seen, pair_key(call->site, function)))
        return;
    map_put(&sites->is_seen, pair_key(call->site, function), true);
    if (call->site && function_as_compiled(profile, function) != function)
        map_put(&sites->regions, call->site,
                map_get(&sites->regions, call->site)
                    ? SEVERAL_REGIONS
                    : whole_function_location(profile, call->location));
}

/* The stack of the program's call into a stretch. */
static uint32_t caller_of(const struct rewriter *rewriter, const struct reading *reading)
{
    return rewriter->new_nodes[rewriter->old_nodes[reading->first].parent];
}

static uint32_t team_node(const struct rewriter *rewriter, const struct reading *reading)
{
    return reading->is_worker ? profile_marker_node(rewriter->profile, 0, MARKER_OPENMP_NO_CALLER)
                              : profile_marker_node(rewriter->profile, caller_of(rewriter, reading),
                                                    MARKER_OPENMP_TEAM);
}

static uint32_t region_node(const struct rewriter *rewriter, const struct reading *reading)
{
    uint32_t team = team_node(rewriter, reading);
    uint32_t region = map_get(&rewriter->sites->regions, site_of(rewriter, reading));

    return region && region != SEVERAL_REGIONS ? profile_node(rewriter->profile, team, region)
                                               : team;
}

static uint32_t rewrite_runtime(const struct rewriter *rewriter, uint32_t node)
{
    struct profile *profile = rewriter->profile;
    const struct reading *reading = &rewriter->readings[node];
    struct node old = rewriter->old_nodes[node];

    if (reading->place == PLACE_KERNEL)
        return profile_node(profile, rewriter->new_nodes[old.parent], old.location);
    if (reading->is_worker && reading->call != CALL_BARRIER)
        return profile_marker_node(profile, 0, MARKER_OPENMP_IDLE);
    if (reading->is_worker || reading->call == CALL_JOIN)
        return profile_marker_node(profile, region_node(rewriter, reading), MARKER_OPENMP_BARRIER);
    if (is_wait(reading->call))
        return profile_marker_node(profile, caller_of(rewriter, reading),
                                   reading->call == CALL_LOCK ? MARKER_OPENMP_LOCK
                                                              : MARKER_OPENMP_BARRIER);
    return profile_node(profile, rewriter->new_nodes[old.parent], old.location);
}

static uint32_t rewrite_program(const struct rewriter *rewriter, uint32_t node)
{
    struct profile *profile = rewriter->profile;
    struct node old = rewriter->old_nodes[node];
    const struct reading *above = &rewriter->readings[old.parent];
    uint32_t parent = rewriter->new_nodes[old.parent];
    uint32_t function = function_at(rewriter, node);

    if (is_called_back(rewriter, node)) {
        /* A thread that runs a task at a barrier is not waiting. */
        if (above->to_body)
            parent = team_node(rewriter, above);
        else if (above->is_worker || above->call == CALL_JOIN)
            parent = region_node(rewriter, above);
        else if (above->call == CALL_BARRIER)
            parent = caller_of(rewriter, above);
    } else if (old.parent && function == function_at(rewriter, old.parent) &&
               function_as_compiled(profile, function) != function) {
        /* Clang wraps a body in a second function, which has been given the same name. */
        parent = profile->nodes.items[parent].parent;
    }
    return profile_node(profile, parent, old.location);
}

void rewrite_stacks(struct profile *profile, struct region_sites *sites, struct search *search)
{
    size_t count = profile->nodes.count;
    AUTO_FREE struct node *old_nodes = copy_bytes(profile->nodes.items, count * sizeof *old_nodes);
    AUTO_FREE struct reading *readings = allocate(count, sizeof *readings);
    AUTO_FREE uint32_t *new_nodes = allocate(count, sizeof *new_nodes);
    struct rewriter rewriter = {.profile = profile,
                                .sites = sites,
                                .old_nodes = old_nodes,
                                .old_count = count,
                                .readings = readings,
                                .new_nodes = new_nodes};
    AUTO_VECTOR outlined_calls calls = read_nodes(&rewriter, search);

    name_regions(profile, &calls, search);
    vector_each (call, &calls) {
        if (!call->is_task)
            note_site(&rewriter, call);
    }
    profile_forget_nodes(profile);
    for (uint32_t node = 1; node < count; node++)
        new_nodes[node] =
            (is_in_runtime(&readings[node]) ? rewrite_runtime : rewrite_program)(&rewriter, node);
    vector_each (sample, &profile->samples)
        sample->stack = new_nodes[sample->stack];
    vector_each (hold, &profile->holds)
        hold->stack = new_nodes[hold->stack];
}
