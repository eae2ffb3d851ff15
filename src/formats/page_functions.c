/* The page's functions. Those of a comparison's sides are paired as `sonde diff` pairs them. */
#include "analysis/activity.h"
#include "analysis/names.h"
#include "base/text.h"
#include "formats/page.h"

#include <libdeflate.h>

/* What decides a function's colour. */
static const char *kind_of(const struct profile *profile, const struct function *function)
{
    if (profile->modules.items[function->module].kind == MODULE_KERNEL ||
        function_is_marker(function, MARKER_KERNEL))
        return "kernel";
    enum activity activity = activity_in(profile, function, ACTIVITY_WORK);
    if (activity != ACTIVITY_WORK && activity != ACTIVITY_OPENMP_RUNTIME)
        return "waiting";
    switch (function->kind) {
    case FUNCTION_LOOP:
        return "loop";
    case FUNCTION_OFF_CPU:
        return "waiting";
    case FUNCTION_MARKER:
        return "uncertain";
    default:
        return "code";
    }
}

static uint32_t checksum(uint32_t so_far, const char *text)
{
    return libdeflate_crc32(so_far, text, strlen(text) + 1);
}

json_t *page_unique_key(struct map *taken, const char *wanted)
{
    uint32_t earlier = map_get(taken, checksum(0, wanted));

    map_put(taken, checksum(0, wanted), earlier + 1);
    return earlier ? json_sprintf("%s-%u", wanted, earlier + 1) : json_string(wanted);
}

/* The key has no row number or line in it, so it outlasts a new recording or an edit. */
static json_t *function_json(struct map *keys, const char *name, const char *label,
                             const char *module, const char *path)
{
    char key[16];

    snprintf(key, sizeof key, "%08x",
             checksum(checksum(checksum(0, name), module), base_name(path)));
    return json_pack("{s:o, s:o, s:o, s:o, s:i, s:i, s:s}", "key", page_unique_key(keys, key),
                     "name", json_text(name), "label", json_text(label), "module",
                     json_text(module), "file", 0, "line", 0, "kind", "code");
}

struct function_list {
    struct page *page;
    json_t *rows;
    struct map keys;
    struct matching matching; /* of a comparison */
    struct map id_of_match;
};

static uint32_t add_row(struct function_list *list, json_t *row)
{
    json_array_append_new(list->rows, row);
    return json_array_size(list->rows) - 1;
}

static uint32_t add_made_up(struct function_list *list, const char *name, const char *module)
{
    return add_row(list, function_json(&list->keys, name, name, module, ""));
}

static uint32_t add_function(struct function_list *list, struct page_side *side, uint32_t index)
{
    const struct profile *profile = side->selection->profile;
    const struct function *function = &profile->functions.items[index];
    AUTO_FREE char *label = function_label(profile, index, false);
    json_t *row = function_json(&list->keys, profile_text(profile, function->name), label,
                                module_label(profile, function->module),
                                profile_text(profile, function->file));

    json_object_set_new(row, "file", json_count(page_source_id(list->page, side, function->file)));
    json_object_set_new(row, "line", json_count(function->line));
    json_object_set_new(row, "kind", json_string(kind_of(profile, function)));
    if (function->kind == FUNCTION_IO_FILE)
        json_object_set_new(row, "isFile", json_true());
    return add_row(list, row);
}

static uint32_t add_matched(struct function_list *list, enum side which, uint32_t index)
{
    struct page_side *side = &list->page->sides[which];
    const struct profile *profile = side->selection->profile;
    struct match match = match_function(&list->matching, which, index);
    uint32_t id = map_get(&list->id_of_match, match.key);

    if (id)
        return id;
    id = match.is_pooled
             ? add_made_up(list, interned(&list->matching.keys, match.key),
                           module_label(profile, profile->functions.items[index].module))
             : add_function(list, side, index);
    map_put(&list->id_of_match, match.key, id);
    return id;
}

/* In the profile's order, so that filters do not change which of two namesakes comes first. */
static void add_side(struct function_list *list, enum side which)
{
    struct page_side *side = &list->page->sides[which];
    size_t count = side->selection->profile->functions.count;
    AUTO_FREE uint32_t *scopes = allocate(count, sizeof *scopes);

    side->function_ids = allocate(side->tree.scopes.count, sizeof *side->function_ids);
    for (uint32_t scope = 1; scope < side->tree.scopes.count; scope++)
        scopes[side->tree.scopes.items[scope].function] = scope;
    for (uint32_t index = 0; index < count; index++) {
        if (scopes[index])
            side->function_ids[scopes[index]] = page_compares(list->page)
                                                    ? add_matched(list, which, index)
                                                    : add_function(list, side, index);
    }
}

/* What a stack stands under once the page's filters have hidden all of its frames. */
static uint32_t find_hidden(struct function_list *list)
{
    const char *const name = "[hidden]";

    for (uint32_t id = 1; id < json_array_size(list->rows); id++) {
        if (!strcmp(json_string_value(json_object_get(json_array_get(list->rows, id), "name")),
                    name))
            return id;
    }
    uint32_t id = add_made_up(list, name, "");
    json_object_set_new(json_array_get(list->rows, id), "kind", json_string("uncertain"));
    return id;
}

void page_put_functions(struct page *page)
{
    struct function_list list = {.page = page, .rows = json_array()};

    add_made_up(&list, "all", "");
    if (page_compares(page)) {
        matching_init(&list.matching, page->sides[BEFORE].selection->profile,
                      page->sides[AFTER].selection->profile);
        /* A function is described as it is now. */
        add_side(&list, AFTER);
    }
    add_side(&list, BEFORE);
    json_object_set_new(page->facts, "hiddenFunction", json_count(find_hidden(&list)));
    json_object_set_new(page->facts, "functions", list.rows);
    if (page_compares(page))
        matching_deinit(&list.matching);
    map_deinit(&list.id_of_match);
    map_deinit(&list.keys);
}
