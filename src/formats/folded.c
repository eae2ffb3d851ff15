/* One line for each stack: its frames from the root, joined by semicolons, then a space and its
 * cost. */
#include "analysis/scope_label.h"
#include "base/text.h"
#include "formats/folded_line.h"
#include "formats/format.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#define MAX_TOTAL 0x1p62L
#define SNIFFED_SIZE 512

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

static bool is_utf16(struct bytes contents)
{
    return contents.size >= 2 &&
           (memcmp(contents.data, "\xff\xfe", 2) == 0 || memcmp(contents.data, "\xfe\xff", 2) == 0);
}

/* Any text is taken, so that import can say what is wrong with it. */
static bool recognize(struct bytes contents)
{
    return is_utf16(contents) || !memchr(contents.data, '\0', MIN(contents.size, SNIFFED_SIZE));
}

/* What all the lines of a text are like. */
struct survey {
    size_t count[LINE_KIND_COUNT];
    size_t first_line[LINE_KIND_COUNT];
    long double total;
    long double least; /* of the weights that are not zero */
    bool has_fractions;
};

static struct survey survey_lines(struct cursor cursor)
{
    struct survey survey = {.least = MAX_TOTAL};
    struct folded_line line;
    size_t number = 1;

    for (enum line_kind kind; (kind = next_folded_line(&cursor, &line)) != LINE_NONE; number++) {
        if (!survey.count[kind]++)
            survey.first_line[kind] = number;
        if (kind == LINE_BAD)
            break;
        if (kind == LINE_BLANK || line.weight == 0)
            continue;
        survey.total += line.weight;
        survey.least = MIN(survey.least, line.weight);
        survey.has_fractions |= line.has_fraction;
    }
    return survey;
}

/* A few lines may have strange names. If most do, the text is something else. */
static bool check_is_folded(const struct survey *survey, struct error *error)
{
    const size_t *count = survey->count;
    size_t lines = count[LINE_STACK] + count[LINE_TWO_COUNTS] + count[LINE_ODD];

    if (count[LINE_BAD])
        return fail(error, "%s line %zu is not frames, a space and a number",
                    count[LINE_STACK] ? "looks like folded stacks, but"
                                      : NOT_A_PROFILE ". As folded stacks,",
                    survey->first_line[LINE_BAD]);
    if (!lines)
        return fail(error, "is not a profile: it has only comments and blank lines");
    if (count[LINE_TWO_COUNTS] > lines / 2)
        return fail(error,
                    "has two counts on line %zu, and folded stacks have one. If it compares two "
                    "profiles, give those to sonde diff",
                    survey->first_line[LINE_TWO_COUNTS]);
    if (count[LINE_ODD] && count[LINE_ODD] + count[LINE_TWO_COUNTS] > lines / 2)
        return fail(error,
                    NOT_A_PROFILE ". Line %zu ends in a number, but is not frames joined by "
                                  "semicolons",
                    survey->first_line[LINE_ODD]);
    return survey->total <= MAX_TOTAL || fail(error, "has weights that add up to too much");
}

struct weight_scale {
    const char *metric;
    long double factor;
};

/* Weights are whole numbers, so fractions are counted in a smaller unit, which the metric's name
 * gives. It is the first in which the least weight has three digits, as far as the total allows. */
static struct weight_scale choose_scale(const struct survey *survey)
{
    static const struct weight_scale scales[] = {{.metric = "samples", .factor = 1},
                                                 {.metric = "microsamples", .factor = 1e6L},
                                                 {.metric = "picosamples", .factor = 1e12L}};
    const struct weight_scale *scale = scales;

    while (survey->has_fractions && scale + 1 < scales + COUNT_OF(scales) &&
           (scale == scales || survey->least * scale->factor < 100) &&
           survey->total * scale[1].factor <= MAX_TOTAL)
        scale++;
    return *scale;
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

static uint32_t read_stack(struct profile *profile, struct map *locations,
                           const struct folded_line *line)
{
    uint32_t stack = 0;

    for (const char *at = line->stack, *end = at + line->stack_length; at < end;) {
        const char *separator = memchr(at, ';', (size_t)(end - at));
        size_t length = (size_t)((separator ? separator : end) - at);
        if (length)
            stack = profile_node(profile, stack, location_named(profile, locations, at, length));
        at += length + 1;
    }
    return stack;
}

static bool import(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    struct cursor cursor = cursor_from(without_byte_order_mark(file->contents), 0);
    CLEANUP(map_deinit) struct map locations = {0};
    struct survey survey = survey_lines(cursor);
    struct folded_line line;

    if (is_utf16(file->contents))
        return fail(error, "is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8");
    if (!check_is_folded(&survey, error))
        return false;

    struct weight_scale scale = choose_scale(&survey);
    struct sample sample = {
        .thread = import_begin(profile, "folded", base_name(file->path)),
        .metric = profile_metric(profile, scale.metric, EVENT_UNIT, (uint64_t)scale.factor),
        .quality = QUALITY_IMPORTED};
    for (enum line_kind kind; (kind = next_folded_line(&cursor, &line)) != LINE_NONE;) {
        if (kind == LINE_BLANK)
            continue;
        sample.stack = read_stack(profile, &locations, &line);
        /* However small a weight is, its stack stays. */
        sample.weight = (uint64_t)MAX(llrintl(line.weight * scale.factor), line.weight > 0);
        vector_push(&profile->samples, sample);
    }
    return true;
}

const struct format folded_format = {
    .name = "folded",
    .description = "a line for each stack, for FlameGraph and speedscope",
    .needs_only_stacks = true,
    .is_undated = true,
    .export = export,
    .recognize = recognize,
    .import = import,
};
