/* The source that goes into the page: the lines around sampled ones. A profile may come from a
 * stranger and name any path, so a file goes in only if it matches the profile's fingerprint. */
#include "analysis/source_text.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/page.h"

#include <inttypes.h>
#include <sys/param.h>

#define LINES_BEFORE 12
#define LINES_AFTER 3

struct sampled_line {
    uint64_t key;   /* the file and the line */
    uint32_t first; /* the first line to show with it */
    uint32_t module;
};

typedef VECTOR(struct sampled_line) sampled_lines;

static json_t *source_row(const struct page *page, uint32_t id)
{
    return json_array_get(json_object_get(page->facts, "sources"), id);
}

/* A text that is equal for two sides' files if their lines are known to pair up by number. */
static char *version_of(const struct page *page, const struct page_side *side, uint32_t path)
{
    const struct profile *profile = side->selection->profile;
    const char *name = profile_text(profile, path);

    for (size_t i = 0; page_compares(page) && i < profile->sources.count; i++) {
        const struct source_file *source = &profile->sources.items[i];
        if (source->path == path)
            return format_text("%" PRIx64 " %" PRIx64 " %s", source->hash_low, source->hash_high,
                               base_name(name));
    }
    return format_text("side %td %s", side - page->sides, name);
}

uint32_t page_source_id(struct page *page, struct page_side *side, uint32_t path)
{
    uint32_t id = map_get(&side->source_ids, path);

    if (id || !path)
        return id;
    AUTO_FREE char *version = version_of(page, side, path);
    id = intern(&page->source_versions, version);
    map_put(&side->source_ids, path, id);
    if (!source_row(page, id))
        json_array_append_new(json_object_get(page->facts, "sources"),
                              json_pack("{s:o, s:s, s:{}}", "path",
                                        json_text(profile_text(side->selection->profile, path)),
                                        "problem", "", "lines"));
    return id;
}

static const char *problem_with(const struct page *page, const struct source_text *text)
{
    if (!page->request->with_code)
        return "was left out of this page";
    return text->state == SOURCE_MISSING ? "is missing" : source_state_words(text->state);
}

static void put_file(struct page *page, struct page_side *side, const struct sampled_line *lines,
                     size_t count)
{
    CLEANUP(source_text_deinit) struct source_text text = {0};
    const struct profile *profile = side->selection->profile;
    uint32_t file = (uint32_t)(lines->key >> 32);
    json_t *row = source_row(page, page_source_id(page, side, file));
    json_t *shown = json_object_get(row, "lines");
    size_t shown_before = json_object_size(shown);
    char number[24];

    if (page->request->with_code)
        source_text_init(&text, profile, file, lines->module, page->request->source_maps);
    for (size_t i = 0; i < count && text.state == SOURCE_VERIFIED; i++) {
        size_t last = MIN((size_t)(uint32_t)lines[i].key + LINES_AFTER, text.lines.count);
        for (size_t line = lines[i].first; line <= last; line++) {
            snprintf(number, sizeof number, "%zu", line);
            if (!json_object_get(shown, number))
                json_object_set_new(shown, number, json_text(text.lines.items[line - 1]));
        }
    }
    if (json_object_size(shown) && !shown_before)
        vector_push(&page->request->embedded_files, profile_text(profile, file));
    bool has_text = shown_before || text.state == SOURCE_VERIFIED;
    json_object_set_new(row, "problem", json_string(has_text ? "" : problem_with(page, &text)));
}

static sampled_lines find_sampled_lines(const struct page_side *side)
{
    const struct selection *selection = side->selection;
    AUTO_FREE bool *is_seen = allocate(selection->profile->frames.count, sizeof *is_seen);
    sampled_lines lines = {0};

    for (uint32_t step = 1; step < selection->steps.count; step++) {
        bool *seen = &is_seen[selection->steps.items[step].frame];
        if (!side->tree.node_of_step[step] || *seen)
            continue;
        *seen = true;
        const struct frame *frame = step_frame(selection, step);
        const struct function *function = step_function(selection, step);
        uint32_t file = frame->file ? frame->file : function->file;
        uint32_t first = frame->line > LINES_BEFORE ? frame->line - LINES_BEFORE : 1;
        if (function->file == file && function->line > first && function->line <= frame->line)
            first = function->line;
        if (file && frame->line)
            vector_push(
                &lines,
                {.key = pair_key(file, frame->line), .first = first, .module = function->module});
    }
    vector_sort_by_key(&lines);
    return lines;
}

void page_put_sources(struct page *page)
{
    for (struct page_side *side = page->sides; side < page->sides + page->side_count; side++) {
        AUTO_VECTOR sampled_lines lines = find_sampled_lines(side);
        for (size_t first = 0, end = 0; first < lines.count; first = end) {
            end = vector_count_up_to(&lines, lines.items[first].key | UINT32_MAX);
            put_file(page, side, &lines.items[first], end - first);
        }
    }
}
