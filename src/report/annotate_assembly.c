#include "analysis/disassembly.h"
#include "base/console.h"
#include "base/order.h"
#include "base/text.h"
#include "report/annotate.h"

#include <inttypes.h>
#include <sys/param.h>

#define CONTEXT_INSTRUCTIONS 4
/* A function of up to this many instructions is shown whole. */
#define SHORT_FUNCTION 150
#define MOST_LOOP_MARKS 8

struct assembly {
    struct annotator *annotator;
    struct text_table table;
    struct source_text source; /* of the last line shown */
    const char *source_path;
    uint32_t last_line;
    uint32_t module;
};

static void add_loop_marks(struct text_table *table, const struct listed_instruction *listed,
                           bool is_instruction)
{
    AUTO_VECTOR char_vector marks = {0};
    uint32_t depth = MIN(listed->loop_depth, MOST_LOOP_MARKS);

    text_append(&marks, "");
    for (uint32_t level = 1; level <= depth; level++)
        text_append(&marks, level == depth && listed->begins_loop && is_instruction ? "↻" : "│");
    table_text(table, marks.items);
}

static void add_source(struct assembly *assembly, const struct listed_instruction *listed)
{
    struct profile *profile = &assembly->annotator->input->profile;
    const struct source_frame *frame = &listed->innermost;
    bool is_same_file = assembly->source_path && strcmp(assembly->source_path, frame->file) == 0;

    if (!frame->line || (is_same_file && frame->line == assembly->last_line))
        return;
    if (!is_same_file) {
        source_text_deinit(&assembly->source);
        source_text_init(&assembly->source, profile, profile_string(profile, frame->file),
                         assembly->module, &assembly->annotator->options->source_maps);
    }
    assembly->source_path = frame->file;
    assembly->last_line = frame->line;
    const char *text = frame->line <= assembly->source.lines.count
                           ? assembly->source.lines.items[frame->line - 1]
                           : "";
    AUTO_FREE char *expanded = expand_tabs(text + strspn(text, " \t"));
    add_cost_cells(&assembly->table, assembly->annotator, NULL, NULL);
    add_loop_marks(&assembly->table, listed, false);
    table_text(&assembly->table, "");
    table_cell(&assembly->table, "%s:%u  %s", base_name(frame->file), frame->line, expanded);
    table_end_row(&assembly->table, EMPHASIS_DIM);
}

/* `costs` has the self and then the total cost, in each metric, of each instruction. */
static void print_instructions(struct assembly *assembly, const instruction_list *list,
                               const uint64_t *costs, const bool *is_shown)
{
    size_t metrics = assembly->annotator->by_line.metric_count;
    struct text_table *table = &assembly->table;

    add_cost_columns(table, assembly->annotator);
    table_column(table, "loops", ALIGN_LEFT);
    table_column(table, "address", ALIGN_RIGHT);
    table_column(table, "", ALIGN_ELASTIC);
    for (size_t i = 0; i < list->count; i++) {
        const struct listed_instruction *listed = &list->items[i];
        if (is_shown[i]) {
            add_source(assembly, listed);
            add_cost_cells(table, assembly->annotator, costs + 2 * i * metrics,
                           costs + (2 * i + 1) * metrics);
            add_loop_marks(table, listed, true);
            table_cell(table, "%s%" PRIx64, listed->is_jump_target ? "→ " : "", listed->address);
            table_cell(table, "    %s", listed->text);
            table_end_row(table, emphasis_for(assembly->annotator, costs + 2 * i * metrics));
        } else if (i && is_shown[i - 1]) {
            add_cost_cells(table, assembly->annotator, NULL, NULL);
            table_text(table, "");
            table_text(table, "⋮");
            table_end_row(table, EMPHASIS_DIM);
        }
    }
    table_print(table, stdout, 0);
    putchar('\n');
}

static void print_range(struct annotator *annotator, struct disassembler *disassembler,
                        const struct tree *flat, uint32_t function, struct address_range bounds)
{
    const struct profile *profile = &annotator->input->profile;
    struct assembly assembly = {.annotator = annotator,
                                .module = profile->functions.items[function].module};
    CLEANUP(instruction_list_deinit) instruction_list list = {0};
    size_t metrics = flat->metric_count;

    disassemble(disassembler, function, bounds, &list);
    AUTO_FREE uint64_t *costs = allocate(list.count * 2 * metrics, sizeof *costs);
    AUTO_FREE bool *is_shown = allocate(list.count, sizeof *is_shown);
    for (uint32_t row = 1; row < flat->nodes.count; row++) {
        const struct location *location =
            &profile->locations.items[tree_scope(flat, row)->location];
        size_t end = vector_count_up_to(&list, location_code_address(location));
        if (location->module != assembly.module || location->kind > LOCATION_RETURN || !end ||
            !range_contains(bounds, location_code_address(location)))
            continue;
        for (size_t metric = 0; metric < metrics; metric++) {
            costs[2 * (end - 1) * metrics + metric] += flat->self.items[row * metrics + metric];
            costs[(2 * end - 1) * metrics + metric] += flat->total.items[row * metrics + metric];
        }
        for (size_t i = MAX(end, CONTEXT_INSTRUCTIONS + 1) - CONTEXT_INSTRUCTIONS - 1;
             i < MIN(end + CONTEXT_INSTRUCTIONS, list.count); i++)
            is_shown[i] |= list.items[end - 1].is_of_function;
    }
    for (size_t i = 0; i < list.count; i++)
        is_shown[i] |= list.items[i].is_of_function &&
                       (annotator->request->shows_all || list.count <= SHORT_FUNCTION);
    print_instructions(&assembly, &list, costs, is_shown);
    table_deinit(&assembly.table);
    source_text_deinit(&assembly.source);
}

static bool has_frame_of(const struct profile *profile, uint32_t location, uint32_t function)
{
    uint32_t frame = profile_frame_of(profile, location);

    while (frame && profile->frames.items[frame].function != function)
        frame = profile->frames.items[frame].inlined_into;
    return frame != 0;
}

/* A function may be in several places: its cold part, and wherever it was inlined. */
void print_assembly(struct annotator *annotator, uint32_t function)
{
    const struct profile *profile = &annotator->input->profile;
    struct disassembler *disassembler = disassembler_create(profile, &annotator->options->search);
    CLEANUP(map_deinit) struct map printed = {0};
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;
    struct address_range bounds;
    struct error reason = {.message = "it has no machine code"};

    tree_init(&tree, &annotator->input->selection, BY_LOCATION);
    tree_init_flat(&flat, &tree);
    for (uint32_t row = flat.nodes.items[0].first_child; row;
         row = flat.nodes.items[row].next_sibling) {
        uint32_t location = tree_scope(&flat, row)->location;
        if (has_frame_of(profile, location, function) &&
            disassembler_bounds(disassembler, location, &bounds, &reason) &&
            map_get_or_put(&printed, bounds.start, row) == row)
            print_range(annotator, disassembler, &flat, function, bounds);
    }
    if (!printed.count)
        print_line(stdout, "No instructions: %s.", reason.message);
    disassembler_destroy(disassembler);
}
