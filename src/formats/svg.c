/* A flame graph as a picture, with no script. Each box has its name and cost as a tooltip. */
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "formats/format.h"

#include <inttypes.h>
#include <sys/param.h>

#define WIDTH 1200.0
#define MARGIN 10
#define HEADING 36
#define ROW 17
#define LETTER_WIDTH 7.3
#define NARROWEST_BOX 0.25
#define MOST_ROWS 500

static void put_text(FILE *stream, const char *text, size_t width)
{
    AUTO_FREE char *safe = printable(text);
    size_t length = text_width(safe) <= width ? strlen(safe) : text_fitting(safe, width - 1);

    for (size_t i = 0; i < length; i++) {
        if (strchr("<>&\"", safe[i]))
            fprintf(stream, "&#%d;", safe[i]);
        else
            fputc(safe[i], stream);
    }
    fputs(safe[length] ? "…" : "", stream);
}

static void put_box(FILE *stream, const struct tree *tree, uint32_t node, double x, double width,
                    size_t y)
{
    const struct profile *profile = tree->selection->profile;
    const struct scope *scope = tree_scope(tree, node);
    uint32_t module = scope_module(tree, scope);
    AUTO_FREE char *name = scope_name(tree, scope, true);
    AUTO_FREE char *label = scope_name(tree, scope, false);
    enum function_kind kind = profile->functions.items[scope->function].kind;
    bool is_grey = !scope->has_code || kind == FUNCTION_MARKER || kind == FUNCTION_OFF_CPU ||
                   (kind == FUNCTION_UNNAMED && profile->modules.items[module].kind == MODULE_JIT);

    fputs("<g><title>", stream);
    put_text(stream, name, SIZE_MAX);
    fprintf(stream, " (%" PRIu64 " ", tree_total(tree, node));
    put_text(stream, profile_text(profile, profile->metrics.items[tree->selection->metric].unit),
             SIZE_MAX);
    fprintf(stream,
            ", %.2f%%)</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" "
            "fill=\"hsl(%u,%d%%,%u%%)\"/>",
            100.0 * (double)tree_total(tree, node) / (double)tree_whole(tree), x, y, width, ROW - 1,
            (module * 47 + 340) % 360, is_grey ? 0 : 75,
            (tree->nodes.items[node].is_inlined ? 80 : 64) + scope->function % 3 * 3);
    if (width > 4 * LETTER_WIDTH) {
        fprintf(stream, "<text x=\"%.1f\" y=\"%zu\">", x + 3, y + ROW - 5);
        put_text(stream, label, (size_t)((width - 4) / LETTER_WIDTH));
        fputs("</text>", stream);
    }
    fputs("</g>\n", stream);
}

static bool export(const struct export_request *request, struct error *error)
{
    const struct profile *profile = request->selection->profile;
    CLEANUP(tree_deinit) struct tree tree;
    double next_x[MOST_ROWS + 2] = {[1] = MARGIN};
    size_t rows = 0;
    size_t depth = 0;
    bool is_drawn = true;

    (void)error;
    tree_init(&tree, request->selection, BY_FUNCTION | request->tasks);
    double scale = (WIDTH - 2 * MARGIN) / (double)MAX(tree_total(&tree, 0), 1);
    for (uint32_t node = 0; (node = tree_next(&tree, node, is_drawn, &depth));) {
        is_drawn = (double)tree_total(&tree, node) * scale >= NARROWEST_BOX && depth <= MOST_ROWS;
        rows = is_drawn ? MAX(rows, depth) : rows;
    }
    fprintf(request->stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %.0f %zu\" "
            "font-family=\"monospace\" font-size=\"12\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"%d\" y=\"22\" "
            "font-size=\"14\">",
            WIDTH, HEADING + rows * ROW + MARGIN, MARGIN);
    AUTO_FREE char *heading = format_text(
        "%s: %s", profile_text(profile, profile->metrics.items[request->selection->metric].name),
        profile_text(profile, profile->runs.items[0].command));
    put_text(request->stream, heading, (size_t)(WIDTH / LETTER_WIDTH * 0.8));
    fputs("</text>\n", request->stream);
    is_drawn = true;
    for (uint32_t node = 0; (node = tree_next(&tree, node, is_drawn, &depth));) {
        double width = (double)tree_total(&tree, node) * scale;
        is_drawn = width >= NARROWEST_BOX && depth <= rows;
        if (!is_drawn)
            continue;
        put_box(request->stream, &tree, node, next_x[depth], width, HEADING + (rows - depth) * ROW);
        next_x[depth + 1] = next_x[depth];
        next_x[depth] += width;
    }
    fputs("</svg>\n", request->stream);
    return true;
}

const struct format svg_format = {.name = "svg",
                                  .description = "a flame graph as a picture",
                                  .needs_only_stacks = true,
                                  .export = export};
