#include "analysis/listing.h"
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

static void print_instructions(struct assembly *assembly, const struct listing *listing,
                               const struct instruction_costs *costs, const bool *is_shown)
{
    const instruction_list *list = &listing->instructions;
    size_t metrics = assembly->annotator->by_line.metric_count;
    struct text_table *table = &assembly->table;

    add_cost_columns(table, assembly->annotator);
    table_column(table, "loops", ALIGN_LEFT);
    table_column(table, "address", ALIGN_RIGHT);
    table_column(table, "", ALIGN_ELASTIC);
    for (size_t i = 0; i < list->count; i++) {
        const struct listed_instruction *listed = &list->items[i];
        size_t at = (listing->first_number + i) * metrics;
        if (is_shown[i]) {
            add_source(assembly, listed);
            add_cost_cells(table, assembly->annotator, costs->self + at, costs->total + at);
            add_loop_marks(table, listed, true);
            table_cell(table, "%s%" PRIx64, listed->is_jump_target ? "→ " : "", listed->address);
            table_cell(table, "    %s", listed->text);
            table_end_row(table, emphasis_for(assembly->annotator, costs->self + at));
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

static void print_listing(struct annotator *annotator, const struct listing *listing,
                          const struct instruction_costs *costs)
{
    const instruction_list *list = &listing->instructions;
    struct assembly assembly = {.annotator = annotator, .module = listing->module};
    size_t metrics = annotator->by_line.metric_count;
    AUTO_FREE bool *is_shown = allocate(list->count + CONTEXT_INSTRUCTIONS, sizeof *is_shown);

    for (size_t i = 0; i < list->count; i++) {
        bool has_cost = false;
        for (size_t metric = 0; metric < metrics; metric++)
            has_cost |= costs->total[(listing->first_number + i) * metrics + metric] != 0;
        for (size_t near = saturating_sub(i, CONTEXT_INSTRUCTIONS);
             has_cost && near <= i + CONTEXT_INSTRUCTIONS; near++)
            is_shown[near] = true;
        is_shown[i] |= list->items[i].is_of_function &&
                       (annotator->request->shows_all || list->count <= SHORT_FUNCTION);
    }
    print_instructions(&assembly, listing, costs, is_shown);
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
    CLEANUP(listings_deinit) struct listings listings;
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;
    struct error reason = {.message = "it has no machine code"};

    listings_init(&listings, profile, &annotator->options->search, SIZE_MAX);
    tree_init(&tree, &annotator->input->selection, BY_LOCATION);
    tree_init_flat(&flat, &tree);
    for (uint32_t row = flat.nodes.items[0].first_child; row;
         row = flat.nodes.items[row].next_sibling) {
        uint32_t location = tree_scope(&flat, row)->location;
        if (has_frame_of(profile, location, function))
            listings_add(&listings, location, function, &reason);
    }
    CLEANUP(instruction_costs_deinit)
    struct instruction_costs costs =
        cost_instructions(&listings, &annotator->input->selection, function);
    vector_each (listing, &listings.all)
        print_listing(annotator, listing, &costs);
    if (!listings.all.count)
        print_line(stdout, "No instructions: %s.", reason.message);
}
