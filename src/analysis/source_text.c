#include "analysis/source_text.h"

#include "base/text.h"

static char *mapped_path(const char *path, const text_vector *maps)
{
    vector_each (map, maps) {
        size_t old_length = strcspn(*map, "=");
        const char *rest = path + old_length;
        if (strncmp(path, *map, old_length) == 0 &&
            (!old_length || !*rest || *rest == '/' || rest[-1] == '/'))
            return format_text("%s%s%s", *map + old_length + 1, *rest && *rest != '/' ? "/" : "",
                               rest);
    }
    return copy_text(path);
}

static enum source_state state_of(const struct source_text *text, const struct profile *profile,
                                  uint32_t file, uint32_t module)
{
    const struct module *row = &profile->modules.items[module];
    enum source_state state = row->kind == MODULE_SCRIPT ? SOURCE_DOUBTFUL : SOURCE_NEWER;

    if (source_predates(&text->status, row))
        state = SOURCE_PLAUSIBLE;
    /* Merged runs may have seen different versions, and then no text suits them all. */
    vector_each (source, &profile->sources) {
        if (source->path == file && state != SOURCE_CHANGED)
            state = source_matches(source, &text->contents) ? SOURCE_VERIFIED : SOURCE_CHANGED;
    }
    return state;
}

void source_text_init(struct source_text *text, const struct profile *profile, uint32_t file,
                      uint32_t module, const text_vector *maps)
{
    *text = (struct source_text){.path = mapped_path(profile_text(profile, file), maps)};
    if (!read_source_file(text->path, &text->contents, &text->status))
        return;
    text->state = state_of(text, profile, file, module);
    char *rest =
        (char *)without_byte_order_mark(
            (struct bytes){.data = (uint8_t *)text->contents.items, .size = text->contents.count})
            .data;
    while (text->state >= SOURCE_PLAUSIBLE && rest && *rest) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        vector_push(&text->lines, line);
    }
}

void source_text_deinit(struct source_text *text)
{
    free(text->path);
    vector_deinit(&text->contents);
    vector_deinit(&text->lines);
}

const char *source_state_words(enum source_state state)
{
    if (state == SOURCE_MISSING)
        return "is missing; if it has moved, use --source-map OLD=NEW";
    if (state == SOURCE_CHANGED)
        return "has changed since the recording";
    if (state == SOURCE_DOUBTFUL)
        return "may have changed since Python read it";
    return state == SOURCE_NEWER ? "has changed since the binary was built"
                                 : "cannot be checked against the recording";
}
