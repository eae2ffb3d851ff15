#include "analysis/matching.h"

#include "analysis/names.h"
#include "base/text.h"

static void note_namesakes(struct matching *matching, const struct profile *profile)
{
    CLEANUP(map_deinit) struct map file_of_name = {0};

    vector_each (function, &profile->functions) {
        uint32_t name = intern(&matching->keys, profile_text(profile, function->name));
        uint32_t file = intern(&matching->keys, base_name(profile_text(profile, function->file)));
        if (file && map_get_or_put(&file_of_name, name, file) != file)
            map_put(&matching->namesakes, name, true);
    }
}

void matching_init(struct matching *matching, const struct profile *before,
                   const struct profile *after)
{
    *matching = (struct matching){.profiles = {[BEFORE] = before, [AFTER] = after}};
    interner_init(&matching->keys);
    note_namesakes(matching, before);
    note_namesakes(matching, after);
}

void matching_deinit(struct matching *matching)
{
    interner_deinit(&matching->keys);
    map_deinit(&matching->namesakes);
}

static bool has_build(const struct profile *profile, const char *build_id)
{
    vector_each (module, &profile->modules) {
        if (*build_id && strcmp(profile_text(profile, module->build_id), build_id) == 0)
            return true;
    }
    return false;
}

struct match match_function(struct matching *matching, enum side side, uint32_t index)
{
    const struct profile *profile = matching->profiles[side];
    const struct function *function =
        &profile->functions.items[function_as_compiled(profile, index)];
    const char *name = profile_text(profile, function->name);
    const char *module = module_label(profile, function->module);
    const char *build_id = profile_text(profile, profile->modules.items[function->module].build_id);
    struct match match = {.key = intern(&matching->keys, name)};
    AUTO_FREE char *key = NULL;

    if (function->kind == FUNCTION_UNNAMED) {
        /* Such a name is the module's, which may have been renamed, and then an address. */
        match.is_pooled = !has_build(matching->profiles[!side], build_id);
        key = match.is_pooled ? format_text("[unnamed in %s]", module)
                              : format_text("%s%s", build_id, name + strnlen(name, strlen(module)));
    } else if (map_get(&matching->namesakes, match.key)) {
        match.has_namesake = true;
        key = format_text("%s\n%s", name, base_name(profile_text(profile, function->file)));
    }
    if (key)
        match.key = intern(&matching->keys, key);
    return match;
}
