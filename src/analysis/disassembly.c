#include "analysis/disassembly.h"

#include "analysis/names.h"
#include "base/order.h"
#include "binary/instruction.h"

#include <inttypes.h>

#define MOST_INSTRUCTIONS 1000000

struct opened_module {
    bool was_tried;
    enum module_names why_not;
    struct image *image;
    struct loop_finder loops;
    id_vector function_rows;
};

struct disassembler {
    const struct profile *profile;
    struct search *search;
    VECTOR(struct opened_module) modules;
};

struct disassembler *disassembler_create(const struct profile *profile, struct search *search)
{
    struct disassembler *disassembler = allocate(1, sizeof *disassembler);

    disassembler->profile = profile;
    disassembler->search = search;
    vector_resize(&disassembler->modules, profile->modules.count);
    return disassembler;
}

void disassembler_destroy(struct disassembler *disassembler)
{
    if (!disassembler)
        return;
    vector_each (module, &disassembler->modules) {
        loop_finder_deinit(&module->loops);
        symbolizer_destroy(module->loops.symbolizer);
        image_destroy(module->image);
        vector_deinit(&module->function_rows);
    }
    vector_deinit(&disassembler->modules);
    free(disassembler);
}

static struct opened_module *open_module(struct disassembler *disassembler, uint32_t index)
{
    struct opened_module *module = &disassembler->modules.items[index];
    const struct module *row = &disassembler->profile->modules.items[index];

    if (module->was_tried)
        return module;
    module->was_tried = true;
    module->why_not = row->names;
    if (index && row->names != NAMES_FILE_MISSING && row->names != NAMES_FILE_CHANGED)
        module->image = open_recorded_module(disassembler->profile, index, disassembler->search,
                                             &module->why_not);
    if (module->image)
        module->loops.symbolizer =
            symbolizer_create(disassembler->search, module->image, NULL,
                              profile_text(disassembler->profile, row->path));
    return module;
}

bool disassembler_bounds(struct disassembler *disassembler, uint32_t index,
                         struct address_range *bounds, struct error *reason)
{
    const struct profile *profile = disassembler->profile;
    const struct location *location = &profile->locations.items[index];
    const struct module *row = &profile->modules.items[location->module];
    const struct opened_module *module = open_module(disassembler, location->module);
    const char *path = profile_text(profile, row->path);

    if (!location->module || location->kind == LOCATION_NAME || row->kind == MODULE_JIT ||
        row->kind == MODULE_KERNEL)
        return fail(reason, "its code is in no file");
    if (!module->image)
        return fail(reason,
                    module->why_not == NAMES_FILE_CHANGED ? "%s does not match the file that ran"
                                                          : "%s is missing; see --sysroot",
                    path);
    if (!module->image->is_native)
        return fail(reason, "%s is for another CPU", path);
    return symbolizer_bounds(module->loops.symbolizer, location_code_address(location), bounds) ||
           fail(reason, "%s does not say where the function begins and ends", path);
}

static char *describe(struct symbolizer *symbolizer, struct bytes code, uint64_t address,
                      const struct instruction *instruction, struct address_range bounds)
{
    AUTO_VECTOR source_frames frames = {0};
    char text[256];

    instruction_format(code, address, text, sizeof text);
    if (!instruction->target || instruction->flow == FLOW_JUMP_VIA_SLOT)
        return copy_text(text);
    if (instruction->flow != FLOW_CALL && range_contains(bounds, instruction->target))
        return format_text("%s %" PRIx64 " %s", text, instruction->target,
                           instruction->target > address ? "↓" : "↑");
    symbolize(symbolizer, instruction->target, &frames);
    AUTO_FREE char *name = short_name(vector_last(&frames)->function->name);
    return format_text("%s %s", text, name);
}

static void add_place(struct opened_module *module, const char *wanted_name,
                      struct listed_instruction *listed)
{
    const struct function_loops *function = loop_finder_function(&module->loops, listed->address);
    AUTO_VECTOR source_frames frames = {0};

    for (uint32_t loop = function ? loop_at(function, listed->address) : NO_LOOP; loop != NO_LOOP;
         loop = function->loops.items[loop].parent) {
        listed->begins_loop |= function->loops.items[loop].header == listed->address;
        listed->loop_depth++;
    }
    symbolize(module->loops.symbolizer, listed->address, &frames);
    listed->innermost = frames.items[0];
    vector_each (frame, &frames)
        listed->is_of_function |= strcmp(frame->function->name, wanted_name) == 0;
}

void disassemble(struct disassembler *disassembler, uint32_t index, struct address_range bounds,
                 instruction_list *list)
{
    const struct function *function =
        &disassembler->profile->functions.items[function_as_compiled(disassembler->profile, index)];
    struct opened_module *module = open_module(disassembler, function->module);
    AUTO_VECTOR VECTOR(uint64_t) targets = {0};
    struct instruction instruction;

    for (uint64_t address = bounds.start;
         module->image && address < bounds.end && list->count < MOST_INSTRUCTIONS;
         address += instruction.size) {
        struct bytes code = image_bytes_at(module->image, address);
        if (!instruction_decode_flow(code, address, &instruction))
            break;
        vector_push(list, {.address = address,
                           .size = instruction.size,
                           .text = describe(module->loops.symbolizer, code, address, &instruction,
                                            bounds)});
        add_place(module, profile_text(disassembler->profile, function->name), vector_last(list));
        if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH)
            vector_push(&targets, instruction.target);
    }
    vector_sort_by_key(&targets);
    vector_each (listed, list) {
        const uint64_t *target = vector_floor(&targets, listed->address);
        listed->is_jump_target |= target && *target == listed->address;
    }
}

void instruction_list_deinit(instruction_list *list)
{
    vector_each (listed, list)
        free(listed->text);
    vector_deinit(list);
}

bool disassembler_decode(struct disassembler *disassembler, uint32_t module, uint64_t address,
                         struct instruction *instruction)
{
    return instruction_decode_flow(
        image_bytes_at(open_module(disassembler, module)->image, address), address, instruction);
}

const char *disassembler_name_at(struct disassembler *disassembler, uint32_t module,
                                 uint64_t address)
{
    AUTO_VECTOR source_frames frames = {0};

    symbolize(open_module(disassembler, module)->loops.symbolizer, address, &frames);
    return vector_last(&frames)->function->name;
}

void disassembler_find_loops(struct disassembler *disassembler, struct profile *profile)
{
    CLEANUP(loop_nest_deinit) struct loop_nest nest = {0};

    for (uint32_t id = 1; id < profile->locations.count; id++) {
        struct location location = profile->locations.items[id];
        if (profile_loop_of(profile, id) || location.kind > LOCATION_RETURN)
            continue;
        struct opened_module *module = open_module(disassembler, location.module);
        if (module->image &&
            loop_finder_nest(&module->loops, location_code_address(&location), &nest))
            profile_place_in_loops(profile, id, &nest, &module->function_rows);
    }
}
