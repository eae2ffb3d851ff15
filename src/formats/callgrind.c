/* Callgrind's text format: each function's own cost by line, and the inclusive cost of each of its
 * calls. Sampling does not count calls, so each is said to happen once. */
#include "analysis/annotation.h"
#include "analysis/names.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/format.h"

#include <inttypes.h>

enum name_kind {
    OBJECT,
    SOURCE_FILE,
    FUNCTION,
    NAME_KIND_COUNT
};

struct writer {
    FILE *stream;
    const struct profile *profile;
    struct map is_defined[NAME_KIND_COUNT];
};

/* A name is spelled out once, and after that its number stands for it. */
static void put_name(struct writer *writer, const char *key, enum name_kind kind, uint32_t string)
{
    AUTO_FREE char *text = map_get(&writer->is_defined[kind], string)
                               ? NULL
                               : printable(string ? profile_text(writer->profile, string) : "???");

    fprintf(writer->stream, "%s=(%u)%s%s\n", key, string + 1, text ? " " : "", text ? text : "");
    map_put(&writer->is_defined[kind], string, true);
}

static void put_function(struct writer *writer, const char *const keys[NAME_KIND_COUNT],
                         uint32_t index)
{
    const struct function *function = &writer->profile->functions.items[index];

    put_name(writer, keys[OBJECT], OBJECT, writer->profile->modules.items[function->module].path);
    put_name(writer, keys[SOURCE_FILE], SOURCE_FILE, function->file);
    put_name(writer, keys[FUNCTION], FUNCTION, function->name);
}

static void put_costs(const struct writer *writer, uint32_t line, const uint64_t *costs)
{
    fprintf(writer->stream, "%u", line);
    for (size_t metric = 0; metric < writer->profile->metrics.count; metric++)
        fprintf(writer->stream, " %" PRIu64, costs[metric]);
    fputc('\n', writer->stream);
}

static void put_lines(struct writer *writer, uint32_t function, const annotation *lines)
{
    uint32_t own_file = writer->profile->functions.items[function].file;

    put_function(writer, (const char *[]){"ob", "fl", "fn"}, function);
    vector_each (line, lines) {
        /* A line of another file would make a second function of this one. */
        uint32_t number = line->file == own_file ? line->line : 0;
        put_costs(writer, number, line->self);
        vector_each (callee, &line->callees) {
            put_function(writer, (const char *[]){"cob", "cfl", "cfn"}, callee->function);
            fprintf(writer->stream, "calls=1 %u\n",
                    writer->profile->functions.items[callee->function].line);
            put_costs(writer, number, callee->total);
        }
    }
    fputc('\n', writer->stream);
}

static void put_heading(const struct writer *writer, const struct tree *tree)
{
    AUTO_FREE char *command =
        printable(profile_text(writer->profile, writer->profile->runs.items[0].command));

    fprintf(writer->stream,
            "# callgrind format\nversion: 1\ncreator: Sonde " SONDE_VERSION
            "\ncmd: %s\npositions: line\n",
            command);
    vector_each (metric, &writer->profile->metrics) {
        const char *unit = unusual_unit(writer->profile, metric);
        AUTO_FREE char *name = safe_file_name(profile_text(writer->profile, metric->name));
        AUTO_FREE char *safe_unit = unit ? printable(unit) : NULL;
        if (unit)
            fprintf(writer->stream, "event: %s : %s (%s)\n", name, name, safe_unit);
    }
    fputs("events:", writer->stream);
    vector_each (metric, &writer->profile->metrics) {
        AUTO_FREE char *name = safe_file_name(profile_text(writer->profile, metric->name));
        fprintf(writer->stream, " %s", name);
    }
    fputs("\nsummary:", writer->stream);
    for (size_t metric = 0; metric < tree->metric_count; metric++)
        fprintf(writer->stream, " %" PRIu64, tree->total.items[metric]);
    fputs("\n\n", writer->stream);
}

struct function_node {
    uint64_t function;
    uint32_t node;
};

static bool export(const struct export_request *request, struct error *error)
{
    struct writer writer = {.stream = request->stream, .profile = request->selection->profile};
    AUTO_VECTOR VECTOR(struct function_node) order = {0};
    AUTO_VECTOR id_vector nodes = {0};
    CLEANUP(tree_deinit) struct tree tree;

    (void)error;
    tree_init(&tree, request->selection, BY_LINE);
    AUTO_FREE bool *is_outermost = tree_find_outermost(&tree);
    put_heading(&writer, &tree);
    for (uint32_t node = 1; node < tree.nodes.count; node++)
        vector_push(&order, {.function = tree_scope(&tree, node)->function, .node = node});
    vector_sort_by_key(&order);
    vector_each (item, &order) {
        vector_push(&nodes, item->node);
        if (item != vector_last(&order) && item[1].function == item->function)
            continue;
        CLEANUP(annotation_deinit) annotation lines = annotate_nodes(&tree, is_outermost, &nodes);
        put_lines(&writer, item->function, &lines);
        nodes.count = 0;
    }
    for (int kind = 0; kind < NAME_KIND_COUNT; kind++)
        map_deinit(&writer.is_defined[kind]);
    return true;
}

const struct format callgrind_format = {.name = "callgrind",
                                        .description = "for KCachegrind and callgrind_annotate",
                                        .needs_only_stacks = true,
                                        .export = export};
