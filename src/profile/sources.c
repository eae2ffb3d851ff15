#include "profile/sources.h"

#include "base/file.h"

#include <xxhash.h>

#define LARGEST_SOURCE_FILE (32 * MIB)

bool read_source_file(const char *path, char_vector *text, struct stat *status)
{
    AUTO_CLOSE int file = open_regular(path, 0, status);

    text->count = 0;
    /* Files of /proc say that they are empty, and some never end. */
    return file >= 0 && status->st_size > 0 && (size_t)status->st_size <= LARGEST_SOURCE_FILE &&
           read_rest(file, text);
}

static struct source fingerprint(uint32_t path, const char_vector *text)
{
    XXH128_hash_t hash = XXH3_128bits(text->items, text->count);

    return (struct source){path, (uint32_t)text->count, hash.low64, hash.high64};
}

bool source_matches(const struct source *source, const char_vector *text)
{
    struct source actual = fingerprint(source->path, text);

    return memcmp(&actual, source, sizeof actual) == 0;
}

bool source_predates(const struct stat *status, const struct module *module)
{
    return modified_time(status) <= module->modified;
}

void profile_fingerprint_sources(struct profile *profile)
{
    AUTO_FREE uint32_t *oldest_module =
        allocate(profile->strings.texts.count, sizeof *oldest_module);
    const struct module *modules = profile->modules.items;
    AUTO_VECTOR char_vector text = {0};
    struct stat status;

    vector_each (frame, &profile->frames) {
        uint32_t module = profile->functions.items[frame->function].module;
        if (!oldest_module[frame->file] ||
            modules[module].modified < modules[oldest_module[frame->file]].modified)
            oldest_module[frame->file] = module;
    }
    for (uint32_t path = 1; path < profile->strings.texts.count; path++) {
        const struct module *module = &modules[oldest_module[path]];
        if (oldest_module[path] && *profile_text(profile, path) == '/' &&
            read_source_file(profile_text(profile, path), &text, &status) &&
            source_predates(&status, module))
            vector_push(&profile->sources, fingerprint(path, &text));
    }
}
