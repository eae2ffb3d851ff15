/* One line for each stack: its frames from the root, joined by semicolons, then a space and its
 * cost. */
#include "analysis/scope_label.h"
#include "base/text.h"
#include "formats/format.h"

#include <errno.h>
#include <inttypes.h>

#define BLANKS " \t\r"
#define MAX_TOTAL ((uint64_t)1 << 62)

/* Readers split at semicolons, and take "name 1 2" for a line with two costs. */
static char *frame_text(const struct tree *tree, const struct scope *scope)
{
    AUTO_FREE char *name = scope_name(tree, scope, true);
    char *text = printable(*name ? name : "[unknown]");
    char *space = strrchr(text, ' ');

    for (char *at = text; (at = strchr(at, ';'));)
        *at = ':';
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return text;
}

static bool export(const struct export_request *request, struct error *error)
{
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_VECTOR char_vector line = {0};
    AUTO_VECTOR VECTOR(size_t) lengths = {0};
    size_t depth = 0;

    (void)error;
    tree_init(&tree, request->selection, BY_FUNCTION | request->tasks);
    AUTO_FREE char **texts = allocate(tree.scopes.count, sizeof *texts);
    vector_resize(&lengths, 1);
    for (uint32_t node = 0; (node = tree_next(&tree, node, true, &depth));) {
        char **text = &texts[tree.nodes.items[node].scope];
        if (!*text)
            *text = frame_text(&tree, tree_scope(&tree, node));
        line.count = lengths.items[depth - 1];
        text_append(&line, depth > 1 ? ";" : "");
        text_append(&line, *text);
        *vector_slot(&lengths, depth) = line.count;
        if (tree_self(&tree, node)) {
            fwrite(line.items, 1, line.count, request->stream);
            fprintf(request->stream, " %" PRIu64 "\n", tree_self(&tree, node));
        }
    }
    for (size_t i = 0; i < tree.scopes.count; i++)
        free(texts[i]);
    return true;
}

struct folded_line {
    const char *stack;
    size_t stack_length;
    uint64_t cost;
};

enum line_kind {
    LINE_STACK,
    LINE_BLANK,
    LINE_BAD,
    LINE_NONE
};

static bool is_blank(char character)
{
    return character && strchr(BLANKS, character);
}

static bool parse_cost(const char *text, size_t length, uint64_t *cost)
{
    char copy[32] = "";
    char *end;

    if (!length || length >= sizeof copy || !strchr("0123456789", *text))
        return false;
    memcpy(copy, text, length);
    /* Some tools write whole numbers with a fraction or an exponent. */
    long double value = strtold(copy, &end);
    *cost = value <= MAX_TOTAL ? (uint64_t)(value + 0.5L) : 0;
    return end == copy + length && value <= MAX_TOTAL;
}

static enum line_kind next_line(struct cursor *cursor, struct folded_line *line)
{
    if (!cursor->left)
        return LINE_NONE;
    const char *start = (const char *)cursor->at;
    const char *limit = start + cursor->left;
    const char *end = start;

    while (end < limit && *end != '\n' && *end != '\r')
        end++;
    bool is_crlf = limit - end > 1 && end[0] == '\r' && end[1] == '\n';
    cursor_take(cursor, (size_t)(end - start) + (end < limit) + is_crlf);
    while (start < end && is_blank(*start))
        start++;
    while (end > start && is_blank(end[-1]))
        end--;
    if (start == end || *start == '#')
        return LINE_BLANK;
    const char *cost = end;
    while (cost > start && !is_blank(cost[-1]))
        cost--;
    const char *stack_end = cost;
    while (stack_end > start && is_blank(stack_end[-1]))
        stack_end--;
    *line = (struct folded_line){start, (size_t)(stack_end - start), 0};
    bool is_text = !memchr(start, '\0', (size_t)(end - start));
    return is_text && line->stack_length && parse_cost(cost, (size_t)(end - cost), &line->cost)
               ? LINE_STACK
               : LINE_BAD;
}

static bool recognize(struct bytes contents)
{
    struct cursor cursor = cursor_from(without_byte_order_mark(contents), 0);
    struct folded_line line;
    enum line_kind kind;

    while ((kind = next_line(&cursor, &line)) == LINE_BLANK)
        continue;
    return kind == LINE_STACK;
}

static uint32_t location_named(struct profile *profile, struct map *locations, const char *name,
                               size_t length)
{
    uint32_t text = intern_bytes(&profile->strings, name, length);
    uint32_t location = map_get_or_put(locations, text, profile->locations.count);

    if (location == profile->locations.count) {
        vector_push(&profile->locations, {.kind = LOCATION_NAME, .address = text});
        profile_label_location(profile, location, profile_text(profile, text));
    }
    return location;
}

static bool import(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    struct cursor cursor = cursor_from(without_byte_order_mark(file->contents), 0);
    CLEANUP(map_deinit) struct map locations = {0};
    struct sample sample = {.thread = import_begin(profile, "folded", base_name(file->path)),
                            .metric = profile_metric(profile, "samples", EVENT_UNIT, 1),
                            .quality = QUALITY_IMPORTED};
    struct folded_line line;
    uint64_t total = 0;
    size_t number = 1;

    for (enum line_kind kind; (kind = next_line(&cursor, &line)) != LINE_NONE; number++) {
        if (kind == LINE_BAD)
            return fail(
                error, "looks like folded stacks, but line %zu is not frames, a space and a number",
                number);
        if (kind == LINE_BLANK)
            continue;
        if ((total += line.cost) > MAX_TOTAL)
            return fail(error, "has costs that add up to too much, at line %zu", number);
        sample.stack = 0;
        sample.weight = line.cost;
        for (const char *at = line.stack, *end = at + line.stack_length; at < end;) {
            const char *separator = memchr(at, ';', (size_t)(end - at));
            size_t length = (size_t)((separator ? separator : end) - at);
            if (length)
                sample.stack = profile_node(profile, sample.stack,
                                            location_named(profile, &locations, at, length));
            at += length + 1;
        }
        vector_push(&profile->samples, sample);
    }
    return true;
}

const struct format folded_format = {
    .name = "folded",
    .description = "a line for each stack, for FlameGraph and speedscope",
    .needs_only_stacks = true,
    .export = export,
    .recognize = recognize,
    .import = import,
};
