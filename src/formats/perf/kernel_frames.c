#include "formats/perf/kernel_frames.h"

#include "base/order.h"
#include "base/text.h"
#include "symbols/demangle.h"

/* Padding may come before a module's first function. */
#define FURTHEST_FIRST_FUNCTION 256
/* Adding one takes time in proportion to the others. Large machines have a few thousand. */
#define MAX_PARTS 65536

static void forget_locations(struct kernel_frames *frames)
{
    for (size_t i = 0; i < COUNT_OF(frames->locations); i++)
        map_deinit(&frames->locations[i]);
}

void kernel_frames_deinit(struct kernel_frames *frames)
{
    forget_locations(frames);
    free(frames->kernel.landmark_name);
    vector_deinit(&frames->parts);
    image_destroy(frames->vmlinux.image);
    kernel_symbols_deinit(&frames->kallsyms.symbols);
}

static void note_kernel(struct kernel_frames *frames, const struct kernel_code *code)
{
    struct recorded_kernel *kernel = &frames->kernel;
    struct bytes build_id = code->build_id.size ? code->build_id : kernel->data->kernel_build_id;
    const char *bracket = strchr(code->name, ']');

    free(kernel->landmark_name);
    kernel->landmark_name = copy_text(bracket ? bracket + 1 : "");
    kernel->landmark = *kernel->landmark_name ? code->landmark : 0;
    build_id_set(&kernel->build_id, build_id.data, build_id.size);
}

/* The file snd-hda.ko.xz holds the module [snd_hda]. */
static char *module_name(const char *path)
{
    const char *name = base_name(path);

    if (*path == '[')
        return copy_text(path);
    char *bracketed = format_text("[%.*s]", (int)strcspn(name, "."), name);
    for (char *dash = bracketed; (dash = strchr(dash, '-'));)
        *dash = '_';
    return bracketed;
}

void kernel_frames_add_code(struct kernel_frames *frames, const struct kernel_code *code)
{
    if (starts_with(code->name, PERF_KERNEL_NAME)) {
        note_kernel(frames, code);
        return;
    }
    if (!code->start || frames->parts.count == MAX_PARTS)
        return;
    AUTO_FREE char *name = code->is_function ? copy_text(code->name) : module_name(code->name);
    struct kernel_part part = {.start = code->start,
                               .size = code->size,
                               .name = profile_string(frames->profile, name),
                               .is_function = code->is_function};
    size_t first = vector_count_up_to(&frames->parts, code->start - 1);
    size_t end = vector_count_up_to(&frames->parts, code->start + code->size - 1);
    vector_splice(&frames->parts, first, saturating_sub(end, first), &part, 1);
    forget_locations(frames);
}

static uint32_t add_kernel_module(struct profile *profile, uint32_t name, enum module_names names)
{
    return profile_add_module(profile,
                              (struct module){.path = name, .kind = MODULE_KERNEL, .names = names});
}

/* The address counts from the start of its code, and does not give away where that was loaded. */
static uint32_t add_named_location(struct profile *profile, uint32_t module, uint64_t offset,
                                   const char *symbol)
{
    uint32_t location = vector_push(&profile->locations,
                                    {.module = module, .kind = LOCATION_NAME, .address = offset});
    AUTO_VECTOR char_vector name = {0};

    demangle(symbol, &name);
    profile_label_location(profile, location, name.items);
    return location;
}

static const struct kallsyms *kallsyms_of(struct kernel_frames *frames)
{
    if (!frames->has_sought_kallsyms && !frames->has_failed)
        frames->has_failed = !find_kallsyms(&frames->kernel, &frames->kallsyms, &frames->error);
    frames->has_sought_kallsyms = true;
    return &frames->kallsyms;
}

/* Each boot puts a module elsewhere, and a recording has no landmark in it. */
static bool is_listed_in_place(struct kernel_frames *frames, const struct kernel_part *part)
{
    const struct kallsyms *kallsyms = kallsyms_of(frames);
    uint64_t first =
        kernel_symbol_address(&kallsyms->symbols, profile_text(frames->profile, part->name), NULL);

    return first - part->start < FURTHEST_FIRST_FUNCTION;
}

static void add_rows_of_part(struct kernel_frames *frames, struct kernel_part *part)
{
    struct profile *profile = frames->profile;
    const char *name = profile_text(profile, part->name);

    if (part->is_function) {
        if (!frames->bpf_module)
            frames->bpf_module =
                add_kernel_module(profile, profile_string(profile, "[bpf]"), NAMES_SYMBOLS);
        part->module = frames->bpf_module;
        part->location = add_named_location(profile, part->module, 0, name);
    } else if (is_listed_in_place(frames, part)) {
        part->module = add_kernel_module(profile, part->name, NAMES_SYMBOLS);
    } else {
        part->module = add_kernel_module(profile, part->name, NAMES_FILE_MISSING);
        part->location =
            vector_push(&profile->locations, {.module = part->module, .kind = LOCATION_NAME});
        profile_label_unnamed(profile, part->location, name);
    }
}

static uint32_t locate_in_part(struct kernel_frames *frames, struct kernel_part *part,
                               uint64_t address)
{
    if (!part->module)
        add_rows_of_part(frames, part);
    if (part->location)
        return part->location;
    const char *symbol = kernel_symbol_at(&frames->kallsyms.symbols, address);
    return symbol ? add_named_location(frames->profile, part->module, address - part->start, symbol)
                  : 0;
}

/* Its locations are named later, as a program's are, with lines and inlined functions. */
static uint32_t locate_in_vmlinux(struct kernel_frames *frames, uint64_t address, bool is_return)
{
    struct profile *profile = frames->profile;
    uint64_t unneeded;

    if (!frames->has_sought_vmlinux && !frames->has_failed)
        frames->has_failed = !find_vmlinux(&frames->kernel, &frames->vmlinux, &frames->error);
    frames->has_sought_vmlinux = true;
    const struct image *image = frames->vmlinux.image;
    uint64_t link_address = address - frames->vmlinux.shift;
    const struct section *section = image ? image_section_at(image, link_address) : NULL;
    if (!section || !(section->header.sh_flags & SHF_EXECINSTR))
        return 0;
    if (!frames->vmlinux_module) {
        frames->vmlinux_module = add_module_by_path(profile, image->path, UINT64_MAX, &unneeded);
        profile_edit_module(profile, frames->vmlinux_module)->role = ROLE_KERNEL;
    }
    return profile_location(
        profile, (struct location){.module = frames->vmlinux_module,
                                   .kind = is_return ? LOCATION_RETURN : LOCATION_INSTRUCTION,
                                   .address = link_address});
}

static uint32_t locate_in_kallsyms(struct kernel_frames *frames, uint64_t address)
{
    struct profile *profile = frames->profile;
    const struct kallsyms *kallsyms = kallsyms_of(frames);
    const char *symbol = kernel_symbol_at(&kallsyms->symbols, address - kallsyms->shift);
    uint64_t landmark = frames->kernel.landmark;

    /* With no landmark there is only the user's word that the file is of the same boot. */
    if (!symbol || (landmark && *kernel_symbol_module(symbol)))
        return 0;
    if (!frames->kallsyms_module)
        frames->kallsyms_module = add_kernel_module(
            profile, profile_string(profile, marker_name(MARKER_KERNEL)), NAMES_SYMBOLS);
    return add_named_location(profile, frames->kallsyms_module, landmark ? address - landmark : 0,
                              symbol);
}

static uint32_t locate(struct kernel_frames *frames, uint64_t address, bool is_return)
{
    uint64_t in_code =
        address_for_lookup((struct frame_address){.link_address = address, .is_return = is_return});
    struct kernel_part *part = vector_floor(&frames->parts, in_code);
    bool is_in_part = part && in_code - part->start < part->size;
    uint32_t location = is_in_part ? locate_in_part(frames, part, in_code)
                                   : locate_in_vmlinux(frames, address, is_return);

    if (!location && !is_in_part)
        location = locate_in_kallsyms(frames, in_code);
    return location ? location : profile_marker_location(frames->profile, MARKER_KERNEL);
}

static bool is_unnamed(const struct profile *profile, uint32_t location)
{
    const struct location *row = &profile->locations.items[location];

    return !row->module || profile->modules.items[row->module].names == NAMES_FILE_MISSING;
}

void kernel_frames_append(struct kernel_frames *frames, const struct call_chain *chain,
                          id_vector *stack)
{
    if (!chain->count)
        vector_push(stack, profile_marker_location(frames->profile, MARKER_KERNEL));
    for (size_t i = chain->count; i-- > 0;) {
        uint64_t address = leading_u64(chain->addresses, i, sizeof address);
        struct map *known = &frames->locations[i > 0];
        uint32_t location = map_get(known, address);
        if (!location)
            location = map_get_or_put(known, address, locate(frames, address, i > 0));
        if (!stack->count || *vector_last(stack) != location ||
            !is_unnamed(frames->profile, location))
            vector_push(stack, location);
    }
}

bool kernel_frames_lack_names(const struct kernel_frames *frames)
{
    return frames->kernel.landmark_name && frames->has_sought_kallsyms && !frames->vmlinux.image &&
           !frames->kallsyms.symbols.symbols.count;
}
