/* The code that goes into the page. A profile may come from a stranger and name any path, so a file
 * goes in only if the profile proves that it has seen it: by its fingerprint, or by its build ID.
 */
#include "analysis/disassembly.h"
#include "analysis/source_text.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/page.h"

#include <inttypes.h>

#define LINES_BEFORE 5
#define LINES_AFTER 2
#define NEARBY_INSTRUCTIONS 5
#define MOST_LISTED_BYTES (192 * KIB)

struct sampled_line {
    uint64_t key;   /* the file and the line */
    uint32_t first; /* the first line to show with it */
    uint32_t module;
};

static json_t *source_json(struct page_request *request, const struct sampled_line *lines,
                           size_t count)
{
    CLEANUP(source_text_deinit) struct source_text text = {0};
    const struct profile *profile = request->selection->profile;
    uint32_t file = (uint32_t)(lines->key >> 32);
    json_t *shown = json_object();
    char number[24];

    if (request->with_code)
        source_text_init(&text, profile, file, lines->module, request->source_maps);
    for (size_t i = 0; i < count && text.state == SOURCE_VERIFIED; i++) {
        for (size_t line = lines[i].first;
             line <= (size_t)(uint32_t)lines[i].key + LINES_AFTER && line <= text.lines.count;
             line++) {
            snprintf(number, sizeof number, "%zu", line);
            if (!json_object_get(shown, number))
                json_object_set_new(shown, number, json_text(text.lines.items[line - 1]));
        }
    }
    if (json_object_size(shown))
        vector_push(&request->embedded_files, file);
    return json_pack("{s:o, s:o, s:s}", "path", json_text(profile_text(profile, file)), "lines",
                     shown, "problem",
                     !request->with_code             ? "was left out of this page"
                     : text.state == SOURCE_VERIFIED ? ""
                     : text.state == SOURCE_MISSING  ? "is missing"
                                                     : source_state_words(text.state));
}

json_t *page_sources(struct page_request *request, const struct tree *tree)
{
    const struct selection *selection = tree->selection;
    AUTO_FREE bool *is_seen = allocate(selection->profile->frames.count, sizeof *is_seen);
    AUTO_VECTOR VECTOR(struct sampled_line) lines = {0};
    json_t *sources = json_object();
    char number[24];

    for (uint32_t step = 1; step < selection->steps.count; step++) {
        bool *seen = &is_seen[selection->steps.items[step].frame];
        if (!tree->node_of_step[step] || *seen)
            continue;
        *seen = true;
        const struct frame *frame = step_frame(selection, step);
        const struct function *function = step_function(selection, step);
        uint32_t first = frame->line > LINES_BEFORE ? frame->line - LINES_BEFORE : 1;
        if (function->file == frame->file && function->line > first &&
            function->line <= frame->line)
            first = function->line;
        if (frame->file && frame->line)
            vector_push(&lines, {.key = pair_key(frame->file, frame->line),
                                 .first = first,
                                 .module = function->module});
    }
    vector_sort_by_key(&lines);
    for (size_t first = 0, end = 0; first < lines.count; first = end) {
        end = vector_count_up_to(&lines, lines.items[first].key | UINT32_MAX);
        snprintf(number, sizeof number, "%" PRIu64, lines.items[first].key >> 32);
        json_object_set_new(sources, number,
                            source_json(request, &lines.items[first], end - first));
    }
    return sources;
}

static uint64_t code_key(uint32_t module, uint64_t address, bool is_return)
{
    return (uint64_t)module << 44 ^ address << 1 ^ is_return;
}

/* Rows of address, text, depth of loops, the location at it and the location after it if it is a
 * call. */
static json_t *listing_json(const instruction_list *list, uint32_t module,
                            const struct map *locations)
{
    AUTO_FREE uint32_t *found = allocate(2 * list->count, sizeof *found);
    AUTO_FREE bool *is_near = allocate(list->count + NEARBY_INSTRUCTIONS, sizeof *is_near);
    json_t *rows = json_array();

    for (size_t i = 0; i < list->count; i++) {
        found[2 * i] = map_get(locations, code_key(module, list->items[i].address, false));
        found[2 * i + 1] = map_get(
            locations, code_key(module, list->items[i].address + list->items[i].size, true));
        for (size_t near = saturating_sub(i, NEARBY_INSTRUCTIONS);
             (found[2 * i] || found[2 * i + 1]) && near <= i + NEARBY_INSTRUCTIONS; near++)
            is_near[near] = true;
    }
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *address =
            is_near[i] ? format_text("%" PRIx64, list->items[i].address) : NULL;
        if (address)
            json_array_append_new(rows, json_pack("[s, o, i, i, i]", address,
                                                  json_text(list->items[i].text),
                                                  (int)list->items[i].loop_depth, (int)found[2 * i],
                                                  (int)found[2 * i + 1]));
        else if (i && is_near[i - 1])
            json_array_append_new(rows, json_pack("[s, s, i, i, i]", "", "⋮", 0, 0, 0));
    }
    return rows;
}

/* The recorder takes a build ID from the code that ran. An import takes it from whatever file is
 * named. */
static bool was_recorded_here(const struct profile *profile)
{
    vector_each (run, &profile->runs) {
        const char *engine = profile_text(profile, run->engine);
        if (strcmp(engine, "perf") != 0 && strcmp(engine, "preload") != 0 &&
            strcmp(engine, "hybrid") != 0)
            return false;
    }
    return true;
}

json_t *page_listings(const struct page_request *request, const struct tree *tree)
{
    const struct profile *profile = tree->selection->profile;
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    CLEANUP(map_deinit) struct map locations = {0};
    CLEANUP(map_deinit) struct map listed = {0};
    json_t *listings = json_array();
    size_t bytes_left = MOST_LISTED_BYTES;

    if (!request->with_code || !was_recorded_here(profile))
        return listings;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        vector_push(&order, {.key = UINT64_MAX, .index = id});
        if (id && location->kind <= LOCATION_RETURN)
            map_put(
                &locations,
                code_key(location->module, location->address, location->kind == LOCATION_RETURN),
                id);
    }
    vector_each (sample, &profile->samples) {
        uint32_t step = selection_step(tree->selection, sample);
        if (step != DROPPED_STACK)
            order.items[tree->selection->steps.items[step].location].key--;
    }
    vector_sort_by_key(&order);

    struct disassembler *disassembler = disassembler_create(profile, request->search);
    vector_each (ranked, &order) {
        uint32_t module = profile->locations.items[ranked->index].module;
        CLEANUP(instruction_list_deinit) instruction_list list = {0};
        struct address_range bounds;
        struct error unneeded;
        if (ranked->key == UINT64_MAX || !profile->modules.items[module].build_id ||
            !disassembler_bounds(disassembler, ranked->index, &bounds, &unneeded) ||
            bounds.end - bounds.start > bytes_left ||
            map_get_or_put(&listed, code_key(module, bounds.start, false), ranked->index) !=
                ranked->index)
            continue;
        bytes_left -= bounds.end - bounds.start;
        disassemble(disassembler,
                    profile->frames.items[profile_frame_of(profile, ranked->index)].function,
                    bounds, &list);
        json_array_append_new(listings, listing_json(&list, module, &locations));
    }
    disassembler_destroy(disassembler);
    return listings;
}
