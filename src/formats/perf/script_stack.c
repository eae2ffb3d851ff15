#include "formats/perf/script_stack.h"

#include "analysis/names.h"
#include "base/text.h"
#include "profile/limits.h"
#include "symbols/demangle.h"

#include <fnmatch.h>
#include <xxhash.h>

#define UNKNOWN "[unknown]"

void script_stack_deinit(struct script_stack *stack)
{
    vector_deinit(&stack->frames);
    vector_deinit(&stack->known_lines);
    map_deinit(&stack->known_by_hash);
    map_deinit(&stack->module_by_path);
    vector_deinit(&stack->location_of_frame);
    vector_deinit(&stack->text);
}

/* It lasts until the next call. */
static const char *terminated(struct script_stack *stack, struct slice slice)
{
    stack->text.count = 0;
    text_append_bytes(&stack->text, slice.start, slice_length(slice));
    return stack->text.items;
}

/* The kernel and JIT code get the names that Sonde's own recordings give them. */
static struct module module_at(struct profile *profile, const char *path)
{
    struct module module = {.kind = MODULE_FILE, .names = NAMES_SYMBOLS};
    const char *name = base_name(path);

    if (starts_with(path, "[kernel.") || starts_with(name, "vmlinux")) {
        module.kind = MODULE_KERNEL;
        path = marker_name(MARKER_KERNEL);
    } else if (fnmatch("@(perf-+([0-9]).map|jitted-+([0-9])-*.so)", name, FNM_EXTMATCH) == 0) {
        module.kind = MODULE_JIT;
        path = "[jit]";
    } else if (fnmatch("*.ko?(.*)", name, FNM_EXTMATCH) == 0) {
        module.kind = MODULE_KERNEL;
    } else if (strcmp(path, "[vdso]") == 0) {
        module.kind = MODULE_VDSO;
    }
    module.path = profile_string(profile, path);
    return module;
}

static uint32_t module_named(struct script_stack *stack, const char *path)
{
    if (!*path || strcmp(path, UNKNOWN) == 0)
        return 0;
    uint32_t text = profile_string(stack->profile, path);
    uint32_t row = map_get(&stack->module_by_path, text);
    if (row)
        return row;
    struct module module = module_at(stack->profile, path);
    row = map_get(&stack->module_by_path, module.path);
    if (!row)
        row = map_get_or_put(&stack->module_by_path, module.path,
                             profile_add_module(stack->profile, module));
    map_put(&stack->module_by_path, text, row);
    return row;
}

static struct described_frame describe(struct script_stack *stack, const struct script_frame *frame)
{
    struct described_frame described = {.address = frame->address,
                                        .module =
                                            module_named(stack, terminated(stack, frame->module)),
                                        .is_inlined = frame->is_inlined};
    const char *symbol = terminated(stack, frame->symbol);
    AUTO_VECTOR char_vector readable = {0};

    if (starts_with(symbol, "_Z") || starts_with(symbol, "_R")) {
        demangle(symbol, &readable);
        symbol = readable.items;
    }
    described.name = strcmp(symbol, UNKNOWN) ? profile_string(stack->profile, symbol) : 0;
    return described;
}

void script_stack_add_frame(struct script_stack *stack, const struct script_frame *frame)
{
    vector_push(&stack->frames, {.frame = describe(stack, frame)});
}

bool script_stack_add_line(struct script_stack *stack, struct slice line)
{
    uint64_t hash = XXH3_64bits(line.start, slice_length(line));
    uint32_t found = map_get(&stack->known_by_hash, hash);
    struct script_frame frame;

    if (!found) {
        if (!parse_script_frame(line, &frame))
            return false;
        found = vector_push(&stack->known_lines, {.frame = describe(stack, &frame)}) + 1;
        map_put(&stack->known_by_hash, hash, found);
    }
    vector_push(&stack->frames,
                {.frame = stack->known_lines.items[found - 1].frame, .known_line = found});
    return true;
}

void script_stack_add_source(struct script_stack *stack, const struct script_source *source)
{
    struct gathered_frame *last = vector_last(&stack->frames);

    last->frame.file = profile_string(stack->profile, terminated(stack, source->file));
    last->frame.line = source->line;
    last->frame.is_inlined |= source->is_inlined;
    last->known_line = 0;
}

static uint32_t add_frame(struct profile *profile, const struct described_frame *described,
                          uint32_t module, uint32_t inlined_into)
{
    struct function function = {.name = described->name, .module = module};

    if (!function.name) {
        function.name = profile_string(profile, module ? module_label(profile, module) : UNKNOWN);
        function.kind = module ? FUNCTION_UNNAMED : FUNCTION_UNSTATED;
    }
    return profile_frame(profile, (struct frame){.function = profile_function(profile, function),
                                                 .file = described->file,
                                                 .line = described->line,
                                                 .inlined_into = inlined_into});
}

/* One machine frame, from its function outermost to the last one that is inlined there. Whether an
 * address is the file's or the process's differs among versions of perf, so none is kept. */
static uint32_t location_of(struct script_stack *stack, size_t innermost, size_t outermost)
{
    uint32_t module = stack->frames.items[outermost].frame.module;
    uint32_t frame = 0;

    for (size_t i = outermost + 1; i-- > innermost;)
        frame = add_frame(stack->profile, &stack->frames.items[i].frame, module, frame);
    uint32_t *location = vector_slot(&stack->location_of_frame, frame);
    if (!*location) {
        *location =
            vector_push(&stack->profile->locations, {.module = module, .kind = LOCATION_NAME});
        profile_set_frame(stack->profile, *location, frame);
    }
    return *location;
}

static uint32_t remembered_location(struct script_stack *stack, size_t index)
{
    struct known_line *known = &stack->known_lines.items[stack->frames.items[index].known_line - 1];

    if (!known->location)
        known->location = location_of(stack, index, index);
    return known->location;
}

uint32_t script_stack_take(struct script_stack *stack, uint32_t root)
{
    const struct gathered_frame *frames = stack->frames.items;
    uint32_t node = root;

    while (stack->frames.count) {
        size_t outermost = stack->frames.count - 1;
        size_t innermost = outermost;
        while (innermost && outermost - innermost < MAX_INLINE_DEPTH - 1 &&
               frames[innermost - 1].frame.is_inlined &&
               frames[innermost - 1].frame.address == frames[outermost].frame.address)
            innermost--;
        node = profile_node(stack->profile, node,
                            innermost == outermost && frames[outermost].known_line
                                ? remembered_location(stack, outermost)
                                : location_of(stack, innermost, outermost));
        stack->frames.count = innermost;
    }
    return node;
}
