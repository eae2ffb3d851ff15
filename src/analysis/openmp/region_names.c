/* Names outlined functions after the construct that they came from. GCC calls them
 * PARENT._omp_fn.N and gives them no line. Clang gives the line, and the parent only since
 * version 17. */
#include "analysis/names.h"
#include "analysis/openmp/parts.h"
#include "base/text.h"
#include "binary/instruction.h"
#include "symbols/symbolizer.h"

/* What is known of a function that may have been outlined. */
struct body {
    uint32_t location; /* any in it */
    uint32_t site;     /* a call that ran it */
    uint32_t wrapper;  /* the outlined function that it is only the inside of */
    uint32_t renamed;
    bool has_several_parents;
    bool is_region;
    bool is_task;
};

struct opened_module {
    struct image *image;
    struct symbolizer *symbolizer;
    bool was_tried;
};

struct region_namer {
    struct profile *profile;
    struct search *search;
    struct body *bodies; /* by function */
    struct opened_module *modules;
};

/* Where a compiler's suffix begins in a name, or NULL. */
static const char *outlined_suffix(const char *name)
{
    static const char *const suffixes[] = {" [clone ._omp_fn.", "._omp_fn.",
                                           " [clone .omp_outlined", ".omp_outlined",
                                           ".omp_task_entry."};

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);
        if (suffix)
            return suffix;
    }
    return NULL;
}

static const char *function_name(const struct profile *profile, uint32_t function)
{
    return profile_text(profile, profile->functions.items[function].name);
}

static struct frame frame_at(const struct profile *profile, uint32_t location)
{
    return profile->frames.items[profile_frame_of(profile, location)];
}

/* NULL if the location's file cannot be had. */
static struct symbolizer *symbolizer_for(struct region_namer *namer, uint32_t location)
{
    struct location place = namer->profile->locations.items[location];
    struct opened_module *module = &namer->modules[place.module];
    enum module_names names = namer->profile->modules.items[place.module].names;

    if (!module->was_tried && namer->search && names == NAMES_DEBUG_INFO) {
        module->image = open_recorded_module(namer->profile, place.module, namer->search, &names);
        if (module->image && module->image->is_native)
            module->symbolizer =
                symbolizer_create(namer->search, module->image, NULL, module->image->path);
    }
    module->was_tried = true;
    return place.kind <= LOCATION_FUNCTION ? module->symbolizer : NULL;
}

/* GCC puts a body's first instruction on the line of its directive. */
static void read_first_line(struct region_namer *namer, uint32_t location, struct function *region)
{
    struct symbolizer *symbolizer = symbolizer_for(namer, location);
    AUTO_VECTOR source_frames frames = {0};
    struct address_range bounds;

    if (!symbolizer ||
        !symbolizer_bounds(
            symbolizer, location_code_address(&namer->profile->locations.items[location]), &bounds))
        return;
    symbolize(symbolizer, bounds.start, &frames);
    region->file = profile_string(namer->profile, vector_last(&frames)->file);
    region->line = vector_last(&frames)->line;
}

/* The target of the direct call before a return address, or zero. */
static uint64_t call_target(const struct image *image, uint64_t return_address)
{
    struct instruction call;

    for (uint64_t at = return_address - 1; return_address - at <= MAX_INSTRUCTION_SIZE; at--) {
        if (instruction_decode_flow(image_bytes_at(image, at), at, &call) &&
            call.flow == FLOW_CALL && call.target && at + call.size == return_address)
            return call.target;
    }
    return 0;
}

/* A parent that ends with its region jumps to the runtime, and so is on no stack. It is what the
 * site calls, if that has a jump on the region's line. */
static char *find_parent_that_jumped(struct region_namer *namer, uint32_t site, uint32_t line)
{
    struct symbolizer *symbolizer = symbolizer_for(namer, site);
    const struct image *image = symbolizer ? symbolizer_image(symbolizer) : NULL;
    uint64_t start = image ? call_target(image, namer->profile->locations.items[site].address) : 0;
    AUTO_VECTOR source_frames frames = {0};
    struct address_range bounds;
    struct instruction instruction;

    if (!start || !symbolizer_bounds(symbolizer, start, &bounds))
        return NULL;
    for (uint64_t at = bounds.start; at < bounds.end; at += instruction.size) {
        if (!instruction_decode_flow(image_bytes_at(image, at), at, &instruction))
            break;
        if (instruction.flow != FLOW_JUMP && instruction.flow != FLOW_JUMP_VIA_SLOT)
            continue;
        frames.count = 0;
        symbolize(symbolizer, at, &frames);
        if (frames.items[0].line == line)
            return copy_text(frames.items[0].function->name);
    }
    return NULL;
}

/* The function that a construct is written in, or NULL. The caller frees it. */
static char *find_parent(struct region_namer *namer, uint32_t function)
{
    const struct profile *profile = namer->profile;
    const struct body *body = &namer->bodies[function];
    const char *name = function_name(profile, function);
    const char *suffix = outlined_suffix(name);
    uint32_t line = profile->functions.items[function].line;
    struct frame site = frame_at(profile, body->site);

    if (suffix && suffix > name && suffix[-1] != ':')
        return format_text("%.*s", (int)(suffix - name), name);
    if (!body->site)
        return NULL;
    if (line && site.line != line)
        return find_parent_that_jumped(namer, body->site, line);
    const char *caller = function_name(profile, site.function);
    return body->has_several_parents || outlined_suffix(caller) ? NULL : copy_text(caller);
}

static uint32_t add_region(struct region_namer *namer, uint32_t function)
{
    struct profile *profile = namer->profile;
    const struct body *body = &namer->bodies[function];
    struct function region = profile->functions.items[function];
    AUTO_FREE char *parent = find_parent(namer, function);
    AUTO_VECTOR char_vector name = {0};

    if (!region.line && body->location)
        read_first_line(namer, body->location, &region);
    const char *compiled = function_name(profile, function);
    const char *suffix = outlined_suffix(compiled);
    text_append(&name, body->is_task && !body->is_region ? "task" : "region");
    if (parent)
        text_format(&name, " in %s", parent);
    if (region.line)
        text_format(&name, " at %s:%u", base_name(profile_text(profile, region.file)), region.line);
    else
        text_format(&name, " at %s", suffix ? strchr(suffix, '.') + 1 : compiled);
    region.name = profile_string(profile, name.items);
    uint32_t renamed = profile_function(profile, region);
    map_put(&profile->outlined_functions, renamed, function);
    return renamed;
}

static void note_calls(struct region_namer *namer, const outlined_calls *calls)
{
    const struct profile *profile = namer->profile;

    for (uint32_t id = 1; id < profile->locations.count; id++)
        namer->bodies[profile_outer_function(profile, id)].location = id;
    vector_each (call, calls) {
        struct body *body = &namer->bodies[profile_outer_function(profile, call->location)];
        body->location = call->location;
        body->is_task |= call->is_task;
        body->is_region |= !call->is_task;
        if (!call->site)
            continue;
        body->has_several_parents |= body->site && frame_at(profile, body->site).function !=
                                                       frame_at(profile, call->site).function;
        body->site = call->site;
    }
}

/* Whether Clang made one function only to call the other. */
static bool wraps(const struct profile *profile, uint32_t outer, uint32_t inner)
{
    const char *outer_name = function_name(profile, outer);
    const char *inner_name = function_name(profile, inner);

    if (!strstr(inner_name, ".omp_outlined") || !outlined_suffix(outer_name))
        return false;
    return strstr(outer_name, ".omp_task_entry.") ||
           (strstr(inner_name, "_debug__") && !strstr(outer_name, "_debug__"));
}

static void note_direct_callers(struct region_namer *namer)
{
    const struct profile *profile = namer->profile;
    const struct node *nodes = profile->nodes.items;

    vector_each (frame, &profile->frames) {
        uint32_t outer = profile->frames.items[frame->inlined_into].function;
        if (outer && wraps(profile, outer, frame->function))
            namer->bodies[frame->function].wrapper = outer;
    }
    for (uint32_t id = 1; id < profile->nodes.count; id++) {
        uint32_t outer = profile_outer_function(profile, nodes[nodes[id].parent].location);
        uint32_t inner = profile_outer_function(profile, nodes[id].location);
        bool is_body = namer->bodies[outer].is_region || namer->bodies[outer].is_task;
        if (is_body && wraps(profile, outer, inner))
            namer->bodies[inner].wrapper = outer;
        /* Where a region's `if` is false, Clang calls the body itself. */
        uint32_t site = nodes[nodes[id].parent].location;
        uint32_t line = profile->functions.items[inner].line;
        if (!namer->bodies[inner].site && line && frame_at(profile, site).line == line)
            namer->bodies[inner].site = site;
    }
}

static bool is_outlined(const struct region_namer *namer, uint32_t function)
{
    const struct body *body = &namer->bodies[function];

    return outlined_suffix(function_name(namer->profile, function)) ||
           (body->is_region && namer->profile->functions.items[function].kind == FUNCTION_UNNAMED);
}

static void rename_frames(struct region_namer *namer)
{
    struct frame *frames = namer->profile->frames.items;

    vector_each (frame, &namer->profile->frames) {
        const struct body *body = &namer->bodies[frame->function];
        uint32_t renamed = body->wrapper ? namer->bodies[body->wrapper].renamed : body->renamed;
        if (!renamed)
            continue;
        frame->function = renamed;
        if (frames[frame->inlined_into].function == renamed)
            frame->inlined_into = frames[frame->inlined_into].inlined_into;
    }
}

void name_regions(struct profile *profile, const outlined_calls *calls, struct search *search)
{
    size_t count = profile->functions.count;
    AUTO_FREE struct body *bodies = allocate(count, sizeof *bodies);
    AUTO_FREE struct opened_module *modules = allocate(profile->modules.count, sizeof *modules);
    struct region_namer namer = {
        .profile = profile, .search = search, .bodies = bodies, .modules = modules};

    note_calls(&namer, calls);
    note_direct_callers(&namer);
    for (uint32_t id = 1; id < count; id++) {
        if (!bodies[id].wrapper && is_outlined(&namer, id))
            bodies[id].renamed = add_region(&namer, id);
    }
    rename_frames(&namer);
    for (size_t id = 0; id < profile->modules.count; id++) {
        symbolizer_destroy(modules[id].symbolizer);
        image_destroy(modules[id].image);
    }
}
