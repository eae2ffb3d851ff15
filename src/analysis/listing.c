#include "analysis/listing.h"

#include "base/order.h"

void listings_init(struct listings *listings, const struct profile *profile, struct search *search,
                   size_t most_bytes)
{
    *listings = (struct listings){
        .profile = profile,
        .disassembler = disassembler_create(profile, search),
        .bytes_left = most_bytes,
        .number_of_location = allocate(profile->locations.count, sizeof(uint32_t)),
    };
}

void listings_deinit(struct listings *listings)
{
    vector_each (listing, &listings->all)
        instruction_list_deinit(&listing->instructions);
    vector_deinit(&listings->all);
    map_deinit(&listings->by_start);
    disassembler_destroy(listings->disassembler);
    free(listings->number_of_location);
}

/* NULL if there is no room for it. */
static const struct listing *listing_for(struct listings *listings, uint32_t module,
                                         uint32_t function, struct address_range bounds)
{
    uint64_t key = (uint64_t)module << 44 ^ bounds.start;
    uint32_t known = map_get(&listings->by_start, key);
    struct listing listing = {.module = module, .first_number = listings->last_number + 1};

    if (known)
        return &listings->all.items[known - 1];
    if (bounds.end - bounds.start > listings->bytes_left)
        return NULL;
    listings->bytes_left -= bounds.end - bounds.start;
    disassemble(listings->disassembler, function, bounds, &listing.instructions);
    listings->last_number += listing.instructions.count;
    map_put(&listings->by_start, key, vector_push(&listings->all, listing) + 1);
    return vector_last(&listings->all);
}

bool listings_add(struct listings *listings, uint32_t index, uint32_t function,
                  struct error *reason)
{
    const struct location *location = &listings->profile->locations.items[index];
    uint64_t address = location_code_address(location);
    struct address_range bounds;

    if (!disassembler_bounds(listings->disassembler, index, &bounds, reason))
        return false;
    const struct listing *listing = listing_for(listings, location->module, function, bounds);
    if (!listing)
        return fail(reason, "it is too large");
    const struct listed_instruction *listed = vector_floor(&listing->instructions, address);
    if (!listed || address - listed->address >= listed->size)
        return fail(reason, "its code cannot be decoded");
    listings->number_of_location[index] =
        listing->first_number + (uint32_t)(listed - listing->instructions.items);
    return true;
}

/* How a step stands to the function's instructions. */
struct step_role {
    uint32_t nearest; /* the function's step that is this one, or the closest above it */
    uint32_t
        outermost; /* at a step of the function: its instruction, unless a caller is at it too */
    uint32_t own;  /* the instruction that runs when a stack ends here */
};

static uint32_t number_at(const struct listings *listings, const struct selection *selection,
                          uint32_t step)
{
    return listings->number_of_location[selection->steps.items[step].location];
}

static struct step_role *find_roles(const struct listings *listings,
                                    const struct selection *selection, uint32_t function)
{
    const struct step *steps = selection->steps.items;
    struct step_role *roles = allocate(selection->steps.count, sizeof *roles);

    for (uint32_t step = 1; step < selection->steps.count; step++) {
        uint32_t number = number_at(listings, selection, step);
        uint32_t caller = roles[steps[step].parent].nearest;
        bool is_of_function = step_frame(selection, step)->function == function;
        roles[step].nearest = is_of_function ? step : caller;
        if (roles[step].nearest && number_at(listings, selection, roles[step].nearest) == number)
            roles[step].own = number;
        if (!is_of_function)
            continue;
        while (caller && number_at(listings, selection, caller) != number)
            caller = roles[steps[caller].parent].nearest;
        roles[step].outermost = caller ? 0 : number;
    }
    return roles;
}

struct instruction_costs cost_instructions(const struct listings *listings,
                                           const struct selection *selection, uint32_t function)
{
    size_t metrics = selection->profile->metrics.count;
    size_t count = (listings->last_number + 1) * metrics;
    AUTO_FREE struct step_role *roles = find_roles(listings, selection, function);
    struct instruction_costs costs = {.self = allocate(count, sizeof(uint64_t)),
                                      .total = allocate(count, sizeof(uint64_t))};

    for (size_t metric = 0; metric < metrics; metric++) {
        AUTO_FREE uint64_t *sums = allocate(selection->steps.count, sizeof *sums);
        vector_each (sample, &selection->profile->samples) {
            uint32_t step =
                sample->metric == metric ? selection_step(selection, sample) : DROPPED_STACK;
            if (step == DROPPED_STACK)
                continue;
            sums[step] += selection_weight(selection, sample);
            costs.self[roles[step].own * metrics + metric] += selection_weight(selection, sample);
        }
        for (size_t step = selection->steps.count - 1; step; step--) {
            costs.total[roles[step].outermost * metrics + metric] += sums[step];
            sums[selection->steps.items[step].parent] += sums[step];
        }
    }
    return costs;
}

void instruction_costs_deinit(struct instruction_costs *costs)
{
    free(costs->self);
    free(costs->total);
}
