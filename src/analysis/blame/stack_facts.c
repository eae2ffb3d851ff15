/* Tells from a stack what its thread is doing. */
#include "analysis/activity.h"
#include "analysis/blame/blame.h"

/* So many frames outside the C library may still be the plumbing of a wait, as in Go and Rust. */
#define PLUMBING_FRAMES 2

static const struct function *function_at(const struct profile *profile, uint32_t stack)
{
    uint32_t location = profile->nodes.items[stack].location;

    return &profile->functions.items[profile_outer_function(profile, location)];
}

static uint32_t module_at(const struct profile *profile, uint32_t stack)
{
    return profile->locations.items[profile->nodes.items[stack].location].module;
}

uint32_t own_part_of(const struct profile *profile, uint32_t stack)
{
    while (stack && serves_its_caller(profile, module_at(profile, stack)))
        stack = profile->nodes.items[stack].parent;
    return stack;
}

uint64_t wait_site(const struct profile *profile, uint32_t stack)
{
    const struct node *nodes = profile->nodes.items;

    while (stack && !module_at(profile, stack))
        stack = nodes[stack].parent;
    return pair_key(nodes[own_part_of(profile, stack)].location, nodes[stack].location);
}

/* Whether one of the functions that make the system call has one of the words in its name. */
static bool waits_in(const struct profile *profile, uint32_t stack, const char *const *words)
{
    size_t own_frames = 0;
    bool is_in_libc = false;

    for (; stack && own_frames < PLUMBING_FRAMES; stack = profile->nodes.items[stack].parent) {
        uint32_t module = module_at(profile, stack);
        bool is_own = !serves_its_caller(profile, module);
        const char *name = profile_text(profile, function_at(profile, stack)->name);
        if (is_own && is_in_libc)
            break;
        is_in_libc |=
            profile->modules.items[module].role == ROLE_LIBC && strcmp(name, "syscall") != 0;
        own_frames += is_own;
        for (const char *const *word = words; module && *word; word++) {
            if (strstr(name, *word))
                return true;
        }
    }
    return false;
}

static void judge_sleep(const struct profile *profile, uint32_t stack, struct stack_facts *facts)
{
    static const char *const locks[] = {"mutex", "Mutex", "rwlock", "RwLock", "lll_lock",
                                        "flock", "fcntl", "lockf",  NULL};
    static const char *const listeners[] = {"epoll",      "accept", "sigwait", "sigtimedwait",
                                            "sigsuspend", "pause",  NULL};
    static const char *const pollers[] = {"poll", "select", NULL};

    if (stack_ends_in(profile, stack, MARKER_OFF_CPU_LOCK)) {
        facts->state = waits_in(profile, stack, locks) ? STATE_LOCK : STATE_CONDITION;
        facts->idleness = facts->state == STATE_LOCK ? IDLE_NEVER : IDLE_UNLESS_MAIN;
    } else if (stack_ends_in(profile, stack, MARKER_OFF_CPU_JOIN)) {
        facts->state = STATE_JOIN;
    } else if (stack_ends_in(profile, stack, MARKER_OFF_CPU_GIL)) {
        facts->state = STATE_GIL;
    } else if (waits_in(profile, stack, listeners)) {
        facts->state = STATE_IDLE;
    } else if (stack_ends_in(profile, stack, MARKER_OFF_CPU_IO)) {
        facts->state = STATE_IO;
        facts->idleness = waits_in(profile, stack, pollers) ? IDLE_UNLESS_MAIN : IDLE_NEVER;
    } else {
        facts->state =
            stack_ends_in(profile, stack, MARKER_OFF_CPU_SLEEP) ? STATE_SLEEP : STATE_OTHER;
    }
}

static bool is_spin_lock(const struct profile *profile, const struct function *function)
{
    return profile->modules.items[function->module].role == ROLE_LIBC &&
           strstr(profile_text(profile, function->name), "pthread_spin_lock");
}

static void judge(const struct blame *blame, uint32_t stack, enum activity activity)
{
    const struct profile *profile = blame->profile;
    const struct stack_facts *callers = &blame->stacks[profile->nodes.items[stack].parent];
    const struct function *function = function_at(profile, stack);
    struct stack_facts *facts = &blame->stacks[stack];

    facts->has_code = callers->has_code || module_at(profile, stack) || activity != ACTIVITY_WORK;
    facts->is_runnable = stack_ends_in(profile, stack, MARKER_OFF_CPU_RUNNABLE);
    facts->is_asleep = function->kind == FUNCTION_OFF_CPU && !facts->is_runnable;
    if (activity == ACTIVITY_MPI)
        facts->state = STATE_MPI;
    else if (activity == ACTIVITY_OPENMP_IDLE || activity == ACTIVITY_OPENMP_BARRIER)
        facts->state = STATE_TEAM;
    else if (activity == ACTIVITY_OPENMP_LOCK || is_spin_lock(profile, function) ||
             (callers->state == STATE_SECTION && !module_at(profile, stack)))
        facts->state = STATE_SECTION;
    else if (facts->is_asleep)
        judge_sleep(profile, stack, facts);
    else
        facts->state = facts->is_runnable ? STATE_RUNNABLE : STATE_WORKING;
    if (activity == ACTIVITY_OPENMP_IDLE)
        facts->idleness = IDLE_UNLESS_IN_TEAM;
}

/* A hold proves that a sleep was on a lock, whatever its functions are called. */
static void believe_holds(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    CLEANUP(map_deinit) struct map sites = {0};

    vector_each (hold, &profile->holds)
        map_put(&sites, wait_site(profile, hold->stack), true);
    for (uint32_t stack = 1; stack < profile->nodes.count; stack++) {
        struct stack_facts *facts = &blame->stacks[stack];
        if (facts->state == STATE_CONDITION && facts->has_code &&
            map_get(&sites, wait_site(profile, stack))) {
            facts->state = STATE_LOCK;
            facts->idleness = IDLE_NEVER;
        }
    }
}

static uint32_t number_for(struct map *numbers, uint32_t high, uint32_t low)
{
    return map_get_or_put(numbers, pair_key(high, low), (uint32_t)numbers->count + 1);
}

static uint32_t path_of(const struct blame *blame, uint32_t stack, struct map *paths,
                        struct map *steps)
{
    const struct profile *profile = blame->profile;
    struct node node = profile->nodes.items[stack];
    const struct frame *frame = &profile->frames.items[profile_frame_of(profile, node.location)];
    const struct function *function = function_at(profile, stack);
    uint32_t callers = blame->stacks[node.parent].path;

    if (profile->modules.items[function->module].role == ROLE_OPENMP ||
        function_is_marker(function, MARKER_OPENMP_TEAM) ||
        function_is_marker(function, MARKER_OPENMP_NO_CALLER))
        return 0;
    if (serves_its_caller(profile, function->module) ||
        (!frame->inlined_into && function == function_at(profile, node.parent)))
        return callers;
    return number_for(paths, callers, number_for(steps, frame->function, frame->inlined_into));
}

void find_stack_facts(struct blame *blame)
{
    const struct profile *profile = blame->profile;
    AUTO_FREE uint8_t *activities = find_activities(profile);
    CLEANUP(map_deinit) struct map paths = {0};
    CLEANUP(map_deinit) struct map steps = {0};

    blame->stacks = allocate(profile->nodes.count, sizeof *blame->stacks);
    for (uint32_t stack = 1; stack < profile->nodes.count; stack++) {
        judge(blame, stack, activities[stack]);
        blame->stacks[stack].path = path_of(blame, stack, &paths, &steps);
    }
    blame->path_count = (uint32_t)paths.count + 1;
    believe_holds(blame);
}
