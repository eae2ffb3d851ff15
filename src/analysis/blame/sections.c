/* A waiter's stack shows where a critical section begins, and the machine code from there to the
 * release is all that a thread which took the lock there can be running. */
#include "analysis/blame/blame.h"
#include "analysis/disassembly.h"
#include "base/text.h"

/* A function may take a lock for its caller. */
#define MOST_WRAPPERS 2
#define MOST_INSTRUCTIONS 100000

struct section_finder {
    const struct profile *profile;
    struct disassembler *disassembler;
    struct map verdicts; /* by the location of a call that takes a lock */
    struct map inside;   /* that location, by code_key of each instruction's first and last byte */
};

enum verdict {
    SECTION_FOUND = 1,
    SECTION_OUTLASTS_FUNCTION,
    SECTION_UNKNOWN,
};

/* One walk from a call that takes a lock. */
struct walk {
    VECTOR(uint64_t) pending;
    VECTOR(uint64_t) inside;
    struct map visited;
    bool releases;
    bool returns;
};

static uint64_t code_key(uint32_t module, uint64_t address)
{
    return address ^ (uint64_t)module << 44;
}

static bool is_release(const char *name)
{
    static const char *const words[] = {"critical_end", "critical_name_end", "end_critical",
                                        "atomic_end",   "ordered_end",       "end_ordered",
                                        "unset_lock",   "unset_nest_lock",   "unlock"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strstr(name, words[i]))
            return true;
    }
    return false;
}

static bool never_returns(const char *name)
{
    static const char *const starts[] = {
        "abort",       "exit",           "__assert_fail",           "__stack_chk_fail",
        "__cxa_throw", "_Unwind_Resume", "_gfortran_runtime_error", "_gfortran_stop"};

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (starts_with(name, starts[i]))
            return true;
    }
    return false;
}

static void follow_instruction(struct section_finder *finder, struct walk *walk, uint32_t module,
                               struct address_range bounds, uint64_t address)
{
    struct instruction instruction;

    if (!disassembler_decode(finder->disassembler, module, address, &instruction))
        return;
    bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
    bool leaves =
        instruction.flow == FLOW_CALL || (jumps && !range_contains(bounds, instruction.target));
    const char *callee =
        leaves && instruction.target
            ? disassembler_name_at(finder->disassembler, module, instruction.target)
            : "";

    walk->returns |= instruction.flow == FLOW_RETURN;
    walk->releases |= is_release(callee);
    if (instruction.flow != FLOW_BRANCH && (is_release(callee) || never_returns(callee)))
        return;
    vector_push(&walk->inside, address);
    vector_push(&walk->inside, address + instruction.size - 1);
    if (jumps && !leaves)
        vector_push(&walk->pending, instruction.target);
    if (flow_falls_through(instruction.flow))
        vector_push(&walk->pending, address + instruction.size);
}

static enum verdict walk_from(struct section_finder *finder, uint32_t index, uint32_t entry)
{
    const struct location *location = &finder->profile->locations.items[index];
    struct address_range bounds;
    struct walk walk = {0};

    if (location->kind != LOCATION_RETURN ||
        !disassembler_bounds(finder->disassembler, index, &bounds, &(struct error){0}))
        return SECTION_UNKNOWN;
    vector_push(&walk.pending, location->address);
    while (walk.pending.count && walk.visited.count < MOST_INSTRUCTIONS) {
        uint64_t address = walk.pending.items[--walk.pending.count];
        if (!range_contains(bounds, address) || map_get(&walk.visited, address))
            continue;
        map_put(&walk.visited, address, true);
        follow_instruction(finder, &walk, location->module, bounds, address);
    }
    enum verdict verdict = walk.releases == walk.returns || walk.pending.count ? SECTION_UNKNOWN
                           : walk.releases                                     ? SECTION_FOUND
                                           : SECTION_OUTLASTS_FUNCTION;
    for (size_t i = 0; verdict == SECTION_FOUND && i < walk.inside.count; i++)
        map_put(&finder->inside, code_key(location->module, walk.inside.items[i]), entry);
    vector_deinit(&walk.pending);
    vector_deinit(&walk.inside);
    map_deinit(&walk.visited);
    return verdict;
}

/* `caller` is the stack that called for the lock. */
static void find_section(struct section_finder *finder, uint32_t caller)
{
    const struct node *nodes = finder->profile->nodes.items;
    uint32_t entry = nodes[caller].location;

    for (int depth = 0; caller && depth <= MOST_WRAPPERS; depth++, caller = nodes[caller].parent) {
        uint32_t location = nodes[caller].location;
        if (!map_get(&finder->verdicts, location))
            map_put(&finder->verdicts, location, walk_from(finder, location, entry));
        if (map_get(&finder->verdicts, location) != SECTION_OUTLASTS_FUNCTION)
            return;
    }
}

uint32_t *find_critical_sections(const struct blame *blame, enum thread_state state)
{
    const struct profile *profile = blame->profile;
    const struct node *nodes = profile->nodes.items;
    struct section_finder finder = {.profile = profile,
                                    .disassembler = disassembler_create(profile, blame->search)};
    uint32_t *sections = allocate(profile->nodes.count, sizeof *sections);

    for (uint32_t stack = 1; stack < profile->nodes.count; stack++) {
        if (blame->stacks[stack].state == state &&
            blame->stacks[nodes[stack].parent].state != state)
            find_section(&finder, own_part_of(profile, nodes[stack].parent));
    }
    for (uint32_t stack = 1; stack < profile->nodes.count; stack++) {
        const struct location *location = &profile->locations.items[nodes[stack].location];
        if (location->kind <= LOCATION_RETURN)
            sections[stack] = map_get(&finder.inside,
                                      code_key(location->module, location_code_address(location)));
        if (!sections[stack])
            sections[stack] = sections[nodes[stack].parent];
    }
    disassembler_destroy(finder.disassembler);
    map_deinit(&finder.verdicts);
    map_deinit(&finder.inside);
    return sections;
}
