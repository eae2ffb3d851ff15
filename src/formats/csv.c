/* The flat report as a table: a row for each function, with its own and total cost in each metric.
 */
#include "formats/csv.h"

#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "formats/format.h"

#include <inttypes.h>

void csv_put_text(FILE *stream, const char *text)
{
    AUTO_FREE char *safe = printable(text);
    char first = safe[strspn(safe, " ")];

    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", stream);
    for (const char *at = safe; *at; at++) {
        if (*at == '"')
            fputc('"', stream);
        fputc(*at, stream);
    }
    fputc('"', stream);
}

static void put_heading(FILE *stream, const struct tree *flat)
{
    const struct profile *profile = flat->selection->profile;

    fputs(flat->grouping & GROUPS_TASKS ? "task,function,module,file,line"
                                        : "function,module,file,line",
          stream);
    for (size_t i = 0; i < 2 * flat->metric_count; i++) {
        const struct metric *metric = &profile->metrics.items[i / 2];
        const char *unit = unusual_unit(profile, metric);
        AUTO_FREE char *title = format_text(unit ? "%s %s (%s)" : "%s %s", i % 2 ? "total" : "self",
                                            profile_text(profile, metric->name), unit);
        fputc(',', stream);
        csv_put_text(stream, title);
    }
    fputs("\r\n", stream);
}

static void put_row(FILE *stream, const struct tree *flat, uint32_t row)
{
    const struct scope *scope = tree_scope(flat, row);
    struct position position = scope_position(flat, scope);
    AUTO_FREE char *task = task_name(flat, scope);
    AUTO_FREE char *name = scope_name(flat, scope, true);
    const char *texts[] = {task, name,
                           module_label(flat->selection->profile, scope_module(flat, scope)),
                           position.path};

    for (size_t i = !(flat->grouping & GROUPS_TASKS); i < COUNT_OF(texts); i++) {
        csv_put_text(stream, texts[i]);
        fputc(',', stream);
    }
    fprintf(stream, "%.0u", position.line);
    for (size_t at = row * flat->metric_count; at < (row + 1) * flat->metric_count; at++)
        fprintf(stream, ",%" PRIu64 ",%" PRIu64, flat->self.items[at], flat->total.items[at]);
    fputs("\r\n", stream);
}

static bool export(const struct export_request *request, struct error *error)
{
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;

    (void)error;
    tree_init(&tree, request->selection, BY_FUNCTION | request->tasks);
    tree_init_flat(&flat, &tree);
    put_heading(request->stream, &flat);
    for (uint32_t row = flat.nodes.items[0].first_child; row;
         row = flat.nodes.items[row].next_sibling)
        put_row(request->stream, &flat, row);
    return true;
}

const struct format csv_format = {.name = "csv",
                                  .description = "the flat report, for a spreadsheet",
                                  .needs_only_stacks = true,
                                  .export = export};
