#include "profile/sources.h"

#include "base/file.h"
#include "base/untrusted.h"

#include <xxhash.h>

#define LARGEST_SOURCE_FILE (32 * MIB)

bool read_source_file(const char *path, char_vector *text, struct stat *status)
{
    AUTO_CLOSE int file = open_untrusted(path, 0, status);

    text->count = 0;
    return file >= 0 && (size_t)status->st_size <= LARGEST_SOURCE_FILE &&
           read_rest(file, LARGEST_SOURCE_FILE, text);
}

static struct source_file fingerprint(uint32_t path, const char_vector *text)
{
    XXH128_hash_t hash = XXH3_128bits(text->items, text->count);

    return (struct source_file){.path = path,
                                .size = (uint32_t)text->count,
                                .hash_low = hash.low64,
                                .hash_high = hash.high64};
}

bool source_matches(const struct source_file *source, const char_vector *text)
{
    struct source_file actual = fingerprint(source->path, text);

    return memcmp(&actual, source, sizeof actual) == 0;
}

bool source_predates(const struct stat *status, const struct module *module)
{
    return modified_time(status) <= module->modified_ns;
}

/* A fingerprint lets a file into the viewer's page, and a binary can name any file as its source.
 */
static bool may_be_named_by(uid_t owner, const char *path, const struct stat *status)
{
    return !is_other_users(owner) || status->st_uid == owner || is_public(path, status);
}

void profile_fingerprint_sources(struct profile *profile, const uid_t *module_owners)
{
    AUTO_FREE uint32_t *oldest_module =
        allocate(profile->strings.texts.count, sizeof *oldest_module);
    const struct module *modules = profile->modules.items;
    AUTO_VECTOR char_vector text = {0};
    struct stat status;

    vector_each (frame, &profile->frames) {
        uint32_t module = profile->functions.items[frame->function].module;
        if (!oldest_module[frame->file] ||
            modules[module].modified_ns < modules[oldest_module[frame->file]].modified_ns)
            oldest_module[frame->file] = module;
    }
    for (uint32_t path = 1; path < profile->strings.texts.count; path++) {
        const struct module *module = &modules[oldest_module[path]];
        const char *name = profile_text(profile, path);
        if (oldest_module[path] && *name == '/' && read_source_file(name, &text, &status) &&
            source_predates(&status, module) &&
            may_be_named_by(module_owners[oldest_module[path]], name, &status))
            vector_push(&profile->sources, fingerprint(path, &text));
    }
}

void profile_trust_source(struct profile *profile, uint32_t path)
{
    AUTO_VECTOR char_vector text = {0};
    struct stat status;

    if (read_source_file(profile_text(profile, path), &text, &status))
        row_intern(&profile->source_index, &profile->sources, fingerprint(path, &text));
}
