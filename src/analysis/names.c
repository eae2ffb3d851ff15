#include "analysis/names.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "symbols/kernel.h"
#include "symbols/symbolizer.h"

#include <ctype.h>
#include <unistd.h>

#define ANONYMOUS_NAMESPACE "(anonymous namespace)"
#define TEMPLATE_MARK "<…>"

struct image *open_recorded_module(const struct profile *profile, uint32_t index,
                                   struct search *search, enum module_names *why)
{
    const struct module *module = &profile->modules.items[index];
    struct module_identity identity = {.path = profile_text(profile, module->path),
                                       .build_id = profile_text(profile, module->build_id),
                                       .size = module->size,
                                       .modified = module->modified_ns};
    bool has_changed = false;
    bool is_file = module->kind == MODULE_FILE || module->kind == MODULE_VDSO;
    struct image *image = is_file ? locate_module(search, &identity, &has_changed) : NULL;

    *why = has_changed ? NAMES_FILE_CHANGED : NAMES_FILE_MISSING;
    return image;
}

struct unnamed {
    uint64_t module;
    uint32_t location;
};

static bool is_running_kernel(const struct profile *profile, const struct module *module)
{
    AUTO_FREE char *identity = module->kind == MODULE_KERNEL ? kernel_identity() : NULL;

    return identity && strcmp(identity, profile_text(profile, module->build_id)) == 0;
}

static void name_in_module(struct profile *profile, struct search *search,
                           const struct unnamed *unnamed, size_t count)
{
    const struct module *module = &profile->modules.items[unnamed->module];
    enum module_names why = module->names;
    /* The addresses in a file that could not be read are file offsets, which no table uses. */
    bool may_read = why != NAMES_FILE_MISSING && why != NAMES_FILE_CHANGED;
    AUTO_IMAGE struct image *image =
        may_read ? open_recorded_module(profile, unnamed->module, search, &why) : NULL;
    struct symbolizer *symbolizer =
        may_read && is_running_kernel(profile, module)
            ? symbolizer_create_for_kernel()
            : symbolizer_create(search, image, NULL, profile_text(profile, module->path));
    AUTO_VECTOR source_frames frames = {0};
    AUTO_VECTOR id_vector function_rows = {0};

    for (size_t i = 0; i < count; i++) {
        frames.count = 0;
        symbolize(symbolizer, location_code_address(&profile->locations.items[unnamed[i].location]),
                  &frames);
        profile_name_location(profile, unnamed[i].location, frames.items, frames.count,
                              &function_rows);
    }
    enum name_origin origin = symbolizer_origin(symbolizer);
    if (module->names == NAMES_NOT_SOUGHT)
        profile_edit_module(profile, unnamed->module)->names =
            origin == ORIGIN_NONE ? why : NAMES_EXPORTS_ONLY + origin - ORIGIN_EXPORTS;
    symbolizer_destroy(symbolizer);
}

static void label_marker(struct profile *profile, uint32_t id)
{
    struct location location = profile->locations.items[id];

    profile_label_location(
        profile, id,
        marker_name(location.kind == LOCATION_MARKER ? location.address : MARKER_UNKNOWN));
}

void name_locations_by_module(struct profile *profile)
{
    AUTO_FREE uint32_t *frames = allocate(profile->modules.count, sizeof *frames);

    for (uint32_t id = 0; id < profile->locations.count; id++) {
        uint32_t module = profile->locations.items[id].module;
        if (profile_frame_of(profile, id))
            continue;
        if (!module) {
            label_marker(profile, id);
        } else if (frames[module]) {
            profile_set_frame(profile, id, frames[module]);
        } else {
            profile_label_unnamed(profile, id, module_label(profile, module));
            frames[module] = profile_frame_of(profile, id);
        }
    }
}

void name_all_locations(struct profile *profile, struct search *search)
{
    AUTO_VECTOR VECTOR(struct unnamed) unnamed = {0};

    for (uint32_t id = 0; id < profile->locations.count; id++) {
        struct location location = profile->locations.items[id];
        if (profile_frame_of(profile, id))
            continue;
        if (!location.module)
            label_marker(profile, id);
        else
            vector_push(&unnamed, {.module = location.module, .location = id});
    }
    vector_sort_by_key(&unnamed);
    for (size_t first = 0, end = 0; first < unnamed.count; first = end) {
        while (end < unnamed.count && unnamed.items[end].module == unnamed.items[first].module)
            end++;
        name_in_module(profile, search, unnamed.items + first, end - first);
    }
}

uint32_t add_module_by_path(struct profile *profile, const char *path, uint64_t recorded_at_ns,
                            uint64_t *code_start)
{
    bool is_vdso = strcmp(path, "[vdso]") == 0;
    AUTO_IMAGE struct image *image = is_vdso ? NULL : image_open(path);
    struct module module = {.path = profile_string(profile, path), .names = NAMES_FILE_MISSING};

    *code_start = 0;
    if (image && modified_time(&image->status) > recorded_at_ns) {
        module.names = NAMES_FILE_CHANGED;
    } else if (image) {
        AUTO_FREE char *build_id = build_id_text(&image->build_id);
        module.build_id = profile_string(profile, build_id);
        module.names = NAMES_NOT_SOUGHT;
        module.size = image->file.size;
        module.modified_ns = modified_time(&image->status);
        vector_each (segment, &image->segments) {
            if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
                *code_start = segment->p_vaddr & -(uint64_t)getpagesize();
                break;
            }
        }
    }
    return profile_add_module(profile, module);
}

/* The length of the bracketed text at the start, or zero if it never closes. */
static size_t bracketed_length(const char *text)
{
    char closer = *text == '<' ? '>' : ')';
    size_t depth = 0;
    size_t parentheses = 0;

    for (size_t at = 0; text[at]; at++) {
        /* Inside parentheses, < and > may be comparisons. */
        if (closer == '>' && (text[at] == '(' || text[at] == ')'))
            parentheses += text[at] == '(' ? 1 : -1;
        else if (!parentheses && text[at] == *text)
            depth++;
        else if (!parentheses && text[at] == closer && !(closer == '>' && text[at - 1] == '-') &&
                 --depth == 0)
            return at + 1;
    }
    return 0;
}

/* The length of a piece at the start whose brackets are a part of the name. */
static size_t literal_length(const char *name, const char *at)
{
    bool starts_word = at == name || !(isalnum((unsigned char)at[-1]) || at[-1] == '_');

    if (starts_with(at, ANONYMOUS_NAMESPACE))
        return strlen(ANONYMOUS_NAMESPACE);
    if (!starts_word || !starts_with(at, "operator"))
        return 0;
    const char *symbol = at + strlen("operator");
    return strlen("operator") + (starts_with(symbol, "()") ? 2 : strspn(symbol, "<>=-"));
}

static size_t qualifiers_length(const char *text)
{
    const char *at = text;

    while (starts_with(at, " const") || starts_with(at, " volatile") || starts_with(at, " &"))
        at += 1 + strspn(at + 1, at[1] == '&' ? "&" : "abcdefghijklmnopqrstuvwxyz");
    return (size_t)(at - text);
}

char *short_name(const char *name)
{
    char_vector result = {0};

    text_append(&result, "");
    for (const char *at = name; *at;) {
        size_t length = literal_length(name, at);
        /* Rust's `<T as Trait>::f` and Go's `pkg.(*T).f` begin a part with a bracket. */
        bool opens_list =
            !length && at > name && at[-1] != '.' && (*at == '<' || (*at == '(' && at[-1] != ' '));
        size_t list = opens_list ? bracketed_length(at) : 0;
        if (opens_list && !list) {
            text_append(&result, at);
            break;
        }
        if (list) {
            text_append(&result, *at == '<' ? TEMPLATE_MARK : "");
            at += list + (*at == '(' ? qualifiers_length(at + list) : 0);
        } else if (starts_with(at, ANONYMOUS_NAMESPACE "::")) {
            at += strlen(ANONYMOUS_NAMESPACE "::");
        } else if (starts_with(at, "__cxx11::")) {
            at += strlen("__cxx11::");
        } else if (starts_with(at, "[abi:") && strchr(at, ']')) {
            at = strchr(at, ']') + 1;
        } else {
            text_append_bytes(&result, at, length ? length : 1);
            at += length ? length : 1;
        }
    }
    return result.items;
}

char *without_template_marks(const char *label)
{
    char_vector text = {0};

    for (const char *mark; (mark = strstr(label, TEMPLATE_MARK));
         label = mark + strlen(TEMPLATE_MARK))
        text_append_bytes(&text, label, (size_t)(mark - label));
    text_append(&text, label);
    return text.items;
}

/* HotSpot writes "long java.util.Map.get(int)", of which "java.util.Map.get" is kept. Other
 * runtimes' names are left whole. */
static char *short_jit_name(const char *name)
{
    size_t type_length = strcspn(name, " :(");
    const char *method = name + type_length + (name[type_length] == ' ');
    size_t length = strcspn(method, " :(");
    bool is_java = name[type_length] == ' ' && method[length] == '(' &&
                   memchr(method, '.', length) && ends_with(name, ")");

    return is_java ? format_text("%.*s", (int)length, method) : copy_text(name);
}

char *function_label(const struct profile *profile, uint32_t index, bool in_full)
{
    const struct function *function = &profile->functions.items[index];
    const char *name = profile_text(profile, function->name);

    if (in_full || function->kind == FUNCTION_SCRIPT || function->kind == FUNCTION_IO_FILE)
        return copy_text(name);
    return function->kind == FUNCTION_JIT ? short_jit_name(name) : short_name(name);
}

const char *module_label(const struct profile *profile, uint32_t module)
{
    const char *path = profile_text(profile, profile->modules.items[module].path);
    const char *name = base_name(path);

    if (name == path || strcmp(name, "__init__.py") != 0)
        return name;
    /* Every Python package has this file, so its folder says which. */
    const char *slash = memrchr(path, '/', (size_t)(name - 1 - path));
    return slash ? slash + 1 : path;
}
