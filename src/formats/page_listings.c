/* The instructions that go into the page: those of the hottest functions, from binaries that match
 * the build IDs of the code that ran. */
#include "base/order.h"
#include "base/text.h"
#include "formats/page.h"

#include <inttypes.h>

#define NEARBY_INSTRUCTIONS 5
/* A function of up to this many instructions goes in whole. */
#define SHORT_FUNCTION 100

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

/* Code gets the room in order of its own samples, and what only called comes last. */
static void list_hottest(struct page_side *side)
{
    const struct selection *selection = side->selection;
    const struct profile *profile = selection->profile;
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    struct error unneeded;

    for (uint32_t id = 0; id < profile->locations.count; id++)
        vector_push(&order, {.key = UINT64_MAX, .index = id});
    for (uint32_t step = 1; step < selection->steps.count; step++) {
        if (side->tree.node_of_step[step])
            order.items[selection->steps.items[step].location].key = UINT64_MAX - 1;
    }
    vector_each (sample, &profile->samples) {
        uint32_t step = selection_step(selection, sample);
        if (step != DROPPED_STACK)
            order.items[selection->steps.items[step].location].key--;
    }
    vector_sort_by_key(&order);
    vector_each (ranked, &order) {
        uint32_t module = profile->locations.items[ranked->index].module;
        if (ranked->key != UINT64_MAX && profile->modules.items[module].build_id)
            listings_add(&side->listings, ranked->index,
                         profile->frames.items[profile_frame_of(profile, ranked->index)].function,
                         &unneeded);
    }
}

/* Its number, address, text, depth of loops, and its source line if that is not the last one's. */
static json_t *instruction_json(const struct listed_instruction *listed, uint32_t number,
                                const struct listed_instruction *last)
{
    const struct source_frame *frame = &listed->innermost;
    bool is_new_line = frame->line && (!last || last->innermost.line != frame->line ||
                                       strcmp(last->innermost.file, frame->file) != 0);
    AUTO_FREE char *line =
        is_new_line ? format_text("%s:%u", base_name(frame->file), frame->line) : copy_text("");
    char address[24];

    snprintf(address, sizeof address, "%" PRIx64, listed->address);
    return json_pack("[o, s, o, i, o]", json_count(number), address, json_text(listed->text),
                     (int)listed->loop_depth, json_text(line));
}

static json_t *listing_json(const struct page_side *side, const struct listing *listing,
                            const bool *is_sampled)
{
    const instruction_list *list = &listing->instructions;
    AUTO_FREE bool *is_near = allocate(list->count + NEARBY_INSTRUCTIONS, sizeof *is_near);
    const struct listed_instruction *last = NULL;
    json_t *rows = json_array();

    for (size_t i = 0; i < list->count; i++) {
        for (size_t near = saturating_sub(i, NEARBY_INSTRUCTIONS);
             is_sampled[listing->first_number + i] && near <= i + NEARBY_INSTRUCTIONS; near++)
            is_near[near] = true;
    }
    for (size_t i = 0; i < list->count; i++) {
        uint32_t number = side->instructions_before + listing->first_number + i;
        if (!is_near[i] && list->count > SHORT_FUNCTION)
            continue;
        json_array_append_new(rows, instruction_json(&list->items[i], number, last));
        last = &list->items[i];
    }
    return rows;
}

void page_put_listings(struct page *page)
{
    json_t *rows = json_array();
    uint32_t count = 0;

    json_object_set_new(page->facts, "listings", rows);
    for (struct page_side *side = page->sides; side < page->sides + page->side_count; side++) {
        const struct profile *profile = side->selection->profile;
        if (!page->request->with_code || !was_recorded_here(profile))
            continue;
        list_hottest(side);
        side->instructions_before = count;
        count += side->listings.last_number;
        AUTO_FREE bool *is_sampled = allocate(side->listings.last_number + 1, sizeof *is_sampled);
        for (uint32_t id = 0; id < profile->locations.count; id++)
            is_sampled[side->listings.number_of_location[id]] = true;
        vector_each (listing, &side->listings.all)
            json_array_append_new(rows, listing_json(side, listing, is_sampled));
    }
}
