#include "record/locations.h"

#include "base/order.h"
#include "profile/sources.h"
#include "record/jit_code.h"
#include "symbols/kernel.h"

#include <xxhash.h>

void locations_deinit(struct locations *locations)
{
    namer_destroy(locations->namer);
    vector_deinit(&locations->by_site);
    map_deinit(&locations->by_address);
}

static uint32_t add_location(struct locations *locations, uint32_t module, enum location_kind kind,
                             uint64_t address)
{
    struct profile *profile = &locations->output->profile;
    struct loaded_module *loaded = locations->modules->all.items[module];
    struct location row = {
        .module = module_row(locations->modules, loaded), .kind = kind, .address = address};
    /* Another module with the same row may have added this location already. */
    uint32_t location =
        loaded->shares_row ? profile_location(profile, row) : vector_push(&profile->locations, row);

    if (locations->namer)
        namer_request(locations->namer, module, location);
    return location;
}

/* Keys that collide take the next free one. */
static uint32_t location_without_site(struct locations *locations, uint32_t module,
                                      enum location_kind kind, uint64_t address)
{
    const struct profile *profile = &locations->output->profile;
    uint32_t row = module_row(locations->modules, locations->modules->all.items[module]);

    for (uint64_t key = address ^ pair_key(module << 12 | kind << 10, 0);; key++) {
        uint32_t found = map_get(&locations->by_address, key);
        if (!found)
            return map_get_or_put(&locations->by_address, key,
                                  add_location(locations, module, kind, address));
        const struct location *known = &profile->locations.items[found];
        if (known->module == row && known->kind == kind && known->address == address)
            return found;
    }
}

uint32_t location_of_function(struct locations *locations, struct code_location inside)
{
    struct loaded_module *module = locations->modules->all.items[inside.module];
    const struct location *location = &locations->output->profile.locations.items[inside.location];
    struct frame_address address = {.link_address = location->address,
                                    .is_return = location->kind == LOCATION_RETURN};
    uint64_t start = module->image ? unwind_module_function(module->unwind, address) : 0;

    return start ? location_without_site(locations, inside.module, LOCATION_FUNCTION, start) : 0;
}

static void note_mapping(struct locations *locations, struct address_space *space,
                         struct code_range *range)
{
    struct mapping mapping = {
        .process = space->process_row,
        .module = module_row(locations->modules, module_of(locations->modules, range)),
        .start = range->start,
        .size = range->end - range->start,
        .link_start = range->start - range->bias,
    };
    uint64_t hash = XXH3_64bits(&mapping, sizeof mapping);

    range->mark = space->process_row;
    if (!map_get(&space->noted_mappings, hash))
        map_put(&space->noted_mappings, hash,
                output_new_task_row(locations->output, TABLE_MAPPINGS, &mapping));
}

/* None for a frame that is to be named from its module. */
static uint32_t jit_location(struct locations *locations, struct address_space *space, uint32_t tid,
                             const struct unwound_frame *frame, uint64_t time_ns)
{
    const struct loaded_module *module = module_of(locations->modules, frame->range);
    bool is_unwound_as_jit = module->jit || frame->range->module != module->unwind;
    /* A file that could not be read may have been a JIT compiler's. */
    bool may_be_jit = module->kind == MODULE_FILE && !module->image && !module->build_id.size;

    if (!is_unwound_as_jit && !may_be_jit)
        return 0;
    struct jit_code *jit = address_space_jit(locations->modules, space);
    jit_code_refresh(jit, tid, locations->round);
    if (!is_unwound_as_jit && !jit_code_name(jit, frame, time_ns))
        return 0;
    return jit_code_location(jit, frame, time_ns);
}

uint32_t locations_learn(struct locations *locations, struct address_space *space, uint32_t tid,
                         const struct unwound_frame *frame, uint64_t time_ns)
{
    uint32_t in_jit_code = jit_location(locations, space, tid, frame, time_ns);

    if (in_jit_code)
        return in_jit_code;
    if (frame->range->mark != space->process_row)
        note_mapping(locations, space, frame->range);
    /* The library's wrappers are not the program's frames, nor is its time the program's. */
    if (module_of(locations->modules, frame->range)->role == ROLE_SONDE)
        return frame->is_return
                   ? 0
                   : profile_marker_location(&locations->output->profile, MARKER_SONDE);
    uint32_t *location = vector_slot(&locations->by_site, frame->site);
    if (!*location) {
        bool follows_call = frame->is_return && !frame->is_planted;
        *location = add_location(locations, frame->range->owner,
                                 follows_call ? LOCATION_RETURN : LOCATION_INSTRUCTION,
                                 frame->link_address);
    }
    return *location;
}

static void add_kernel(struct locations *locations)
{
    struct profile *profile = &locations->output->profile;
    AUTO_FREE char *identity = kernel_identity();
    uint32_t index = modules_add(locations->modules, MODULE_KERNEL, "[kernel]");
    uint32_t row = module_row(locations->modules, locations->modules->all.items[index]);
    uint32_t text = profile_string(profile, identity);

    profile_edit_module(profile, row)->build_id = text;
    locations->kernel_module = index + 1;
    locations->kernel_base = kernel_base();
}

void locations_append_kernel(struct locations *locations, const struct call_chain *chain,
                             id_vector *stack)
{
    if (chain->count && locations->modules->is_live && !locations->kernel_module)
        add_kernel(locations);
    if (!chain->count || !locations->kernel_base) {
        vector_push(stack, profile_marker_location(&locations->output->profile, MARKER_KERNEL));
        return;
    }
    for (size_t i = chain->count; i-- > 0;) {
        uint64_t address =
            leading_u64(chain->addresses, i, sizeof address) - locations->kernel_base;
        enum location_kind kind = i ? LOCATION_RETURN : LOCATION_INSTRUCTION;
        vector_push(stack,
                    location_without_site(locations, locations->kernel_module - 1, kind, address));
    }
}

void locations_release_deleted(struct locations *locations, const bool *is_mapped)
{
    struct modules *modules = locations->modules;

    for (uint32_t i = 0; i < modules->all.count; i++) {
        struct loaded_module *module = modules->all.items[i];
        if (is_mapped[i] || !module_is_held_but_replaced(module))
            continue;
        struct image *image = module_release(modules, module);
        if (locations->namer)
            namer_retire(locations->namer, i, image);
        else
            image_destroy(image);
    }
}

/* A location's cost includes its callees', so that the loops around hot calls are found too. */
static void find_loops(struct locations *locations, cost_vector *node_costs)
{
    const struct profile *profile = &locations->output->profile;
    uint64_t *totals = node_costs->items;
    AUTO_FREE uint64_t *location_costs = allocate(profile->locations.count, sizeof *location_costs);

    for (uint32_t id = node_costs->count - 1; id; id--) {
        totals[profile->nodes.items[id].parent] += totals[id];
        location_costs[profile->nodes.items[id].location] += totals[id];
    }
    namer_find_loops(locations->namer, location_costs);
}

void locations_finish(struct locations *locations, cost_vector *node_costs, int interruption)
{
    struct profile *profile = &locations->output->profile;
    AUTO_FREE uid_t *owners = allocate(profile->modules.count, sizeof *owners);

    namer_finish(locations->namer, interruption);
    find_loops(locations, node_costs);
    vector_each (module, &locations->modules->all)
        owners[(*module)->row] = (*module)->status.st_uid;
    profile_fingerprint_sources(profile, owners);
}
