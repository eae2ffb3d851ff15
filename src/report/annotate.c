#include "report/annotate.h"

#include "analysis/library_calls.h"
#include "analysis/names.h"
#include "base/console.h"
#include "base/library_source.h"
#include "base/text.h"
#include "profile/figures.h"

#include <sys/param.h>

#define CONTEXT_LINES 3
#define TAB_WIDTH 8
#define MOST_CALLEES 4
/* A line stands out if its own cost is more than the whole divided by this. */
#define HOT_DIVISOR 20
/* Inlined code gets a listing of its own if it has the function's cost divided by this. */
#define INLINED_DIVISOR 20
#define MOST_INLINED_LISTINGS 12

/* The heap and I/O have so many metrics that the source would have no room, so each stands alone.
 */
static bool has_columns(const struct annotator *annotator, uint32_t metric)
{
    const struct profile *profile = &annotator->input->profile;
    uint32_t chosen = annotator->input->selection.metric;

    return metric == chosen ||
           !(is_of_heap_or_io(profile, metric) || is_of_heap_or_io(profile, chosen));
}

static bool has_shown_cost(const struct annotator *annotator, const uint64_t *costs)
{
    for (uint32_t metric = 0; metric < annotator->by_line.metric_count; metric++) {
        if (costs[metric] && has_columns(annotator, metric))
            return true;
    }
    return false;
}

void add_cost_columns(struct text_table *table, const struct annotator *annotator)
{
    const struct profile *profile = &annotator->input->profile;
    size_t shown = 0;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++)
        shown += has_columns(annotator, metric);
    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        if (!has_columns(annotator, metric))
            continue;
        AUTO_FREE char *heading =
            format_text("%s self", profile_text(profile, profile->metrics.items[metric].name));
        table_column(table, shown > 1 ? heading : "self", ALIGN_RIGHT);
        table_column(table, "total", ALIGN_RIGHT);
    }
    vector_each (derived, &annotator->input->derived)
        table_column(table, derived->name, ALIGN_RIGHT);
}

void add_cost_cells(struct text_table *table, const struct annotator *annotator,
                    const uint64_t *self, const uint64_t *total)
{
    for (uint32_t metric = 0; metric < annotator->by_line.metric_count; metric++) {
        if (!has_columns(annotator, metric))
            continue;
        uint64_t whole = annotator->by_line.whole.items[metric];
        table_text(table, self && self[metric] ? share_figure(self[metric], whole).text : "");
        table_text(table, total && total[metric] ? share_figure(total[metric], whole).text : "");
    }
    vector_each (derived, &annotator->input->derived)
        table_text(table, total ? ratio_figure(derived_value(derived, total)).text : "");
}

enum emphasis emphasis_for(const struct annotator *annotator, const uint64_t *self)
{
    return self && self[annotator->input->selection.metric] >
                       tree_whole(&annotator->by_line) / HOT_DIVISOR
               ? EMPHASIS_HOT
               : EMPHASIS_NONE;
}

char *expand_tabs(const char *line)
{
    char_vector expanded = {0};

    for (;; line++) {
        text_append_bytes(&expanded, line, strcspn(line, "\t"));
        if (!*(line += strcspn(line, "\t")))
            return expanded.items;
        text_format(&expanded, "%*s", (int)(TAB_WIDTH - expanded.count % TAB_WIDTH), "");
    }
}

static void add_source_line(struct text_table *table, const struct annotator *annotator,
                            const struct source_text *source, uint32_t number,
                            const struct annotated_line *line)
{
    AUTO_FREE char *text =
        expand_tabs(number && number <= source->lines.count ? source->lines.items[number - 1] : "");

    add_cost_cells(table, annotator, line ? line->self : NULL, line ? line->total : NULL);
    table_cell(table, "%.0u", number);
    table_text(table, number ? text : "(no line)");
    table_end_row(table, emphasis_for(annotator, line ? line->self : NULL));
    for (size_t i = 0;
         line && i < line->callees.count && (i < MOST_CALLEES || annotator->request->shows_all);
         i++) {
        const struct annotated_callee *callee = &line->callees.items[i];
        if (!has_shown_cost(annotator, callee->total))
            continue;
        AUTO_FREE char *name = function_label(&annotator->input->profile, callee->function, false);
        add_cost_cells(table, annotator, NULL, callee->total);
        table_text(table, "");
        table_cell(table, "%*s↳ %s%s", (int)strspn(text, " ") + 2, "", name,
                   callee->is_inlined ? " (inlined)" : "");
        table_end_row(table, EMPHASIS_DIM);
    }
}

/* Adds the lines between two that have cost, leaving out the middle of a long stretch. */
static void add_between(struct text_table *table, const struct annotator *annotator,
                        const struct source_text *source, uint32_t from, uint32_t end)
{
    for (uint32_t number = from; number < end && number <= source->lines.count; number++) {
        if (number == from + CONTEXT_LINES && end - from > 2 * CONTEXT_LINES + 1 &&
            !annotator->request->shows_all) {
            add_cost_cells(table, annotator, NULL, NULL);
            table_text(table, "⋮");
            table_end_row(table, EMPHASIS_DIM);
            number = end - CONTEXT_LINES - 1;
        } else {
            add_source_line(table, annotator, source, number, NULL);
        }
    }
}

/* Prints the lines of one file, and tells whether it had their text. */
static bool print_file(const struct annotator *annotator, const struct function *function,
                       const struct annotated_line *first, const struct annotated_line *end)
{
    CLEANUP(source_text_deinit) struct source_text source;
    CLEANUP(table_deinit) struct text_table table = {0};
    uint32_t next = first->file == function->file && function->line
                        ? function->line
                        : MAX(first->line, CONTEXT_LINES + 1) - CONTEXT_LINES;

    source_text_init(&source, &annotator->input->profile, first->file, function->module,
                     &annotator->options->source_maps);
    if (first->file)
        print_line(stdout, source.lines.count ? "%s" : "%s %s", source.path,
                   source_state_words(source.state));
    add_cost_columns(&table, annotator);
    table_column(&table, "line", ALIGN_RIGHT);
    table_column(&table, "", ALIGN_ELASTIC);
    for (const struct annotated_line *line = first; line < end; line++) {
        add_between(&table, annotator, &source, next, line->line);
        add_source_line(&table, annotator, &source, line->line, line);
        next = line->line ? line->line + 1 : next;
    }
    add_between(&table, annotator, &source, next, next + CONTEXT_LINES);
    table_print(&table, stdout, 0);
    putchar('\n');
    return source.lines.count;
}

struct listing {
    uint32_t function;
    uint32_t caller; /* the listed function that it is inlined into */
    id_vector nodes;
    uint64_t cost;
};

/* The function that was asked for comes first. */
struct listing_queue {
    VECTOR(struct listing) listings;
    struct map by_function_and_caller;
    struct map has_text; /* by file: one more than the answer */
};

static void listing_queue_deinit(struct listing_queue *queue)
{
    vector_each (listing, &queue->listings)
        vector_deinit(&listing->nodes);
    vector_deinit(&queue->listings);
    map_deinit(&queue->by_function_and_caller);
    map_deinit(&queue->has_text);
}

/* It goes by the line's file, since GCC gives a lambda none of its own. */
static bool deserves_listing(const struct annotator *annotator, struct listing_queue *queue,
                             const struct scope *scope)
{
    const struct profile *profile = &annotator->input->profile;
    const struct function *functions = profile->functions.items;
    uint32_t asked_file = functions[queue->listings.items[0].function].file;

    if (!annotator->request->shows_all && is_library_source(profile_text(profile, scope->file)) &&
        !is_library_source(profile_text(profile, asked_file)))
        return false;
    if (!map_get(&queue->has_text, scope->file)) {
        CLEANUP(source_text_deinit) struct source_text source;
        source_text_init(&source, profile, scope->file, functions[scope->function].module,
                         &annotator->options->source_maps);
        map_put(&queue->has_text, scope->file, 1 + (source.lines.count != 0));
    }
    return map_get(&queue->has_text, scope->file) > 1;
}

/* Queues the code that is inlined into a listing. Iterators and algorithms of a library are passed
 * through, to the user's own closures inside them. */
static void queue_inlined(const struct annotator *annotator, struct listing_queue *queue,
                          size_t index)
{
    const struct tree *tree = &annotator->by_line;
    uint32_t caller = queue->listings.items[index].function;
    AUTO_VECTOR id_vector pending = {0};

    vector_append(&pending, queue->listings.items[index].nodes.items,
                  queue->listings.items[index].nodes.count);
    for (size_t i = 0; i < pending.count; i++) {
        for (uint32_t node = tree->nodes.items[pending.items[i]].first_child; node;
             node = tree->nodes.items[node].next_sibling) {
            uint32_t function = tree_scope(tree, node)->function;
            if (!tree->nodes.items[node].is_inlined ||
                function == queue->listings.items[0].function)
                continue;
            if (!deserves_listing(annotator, queue, tree_scope(tree, node))) {
                vector_push(&pending, node);
                continue;
            }
            uint32_t place = map_get_or_put(&queue->by_function_and_caller,
                                            pair_key(function, caller), queue->listings.count);
            struct listing *listing = vector_slot(&queue->listings, place);
            listing->function = function;
            listing->caller = caller;
            listing->cost += tree_total(tree, node);
            vector_push(&listing->nodes, node);
        }
    }
}

static bool print_listing(const struct annotator *annotator, const struct listing *listing)
{
    const struct function *function = &annotator->input->profile.functions.items[listing->function];
    CLEANUP(annotation_deinit)
    annotation lines =
        annotate_nodes(&annotator->by_line, annotator->is_outermost, &listing->nodes);
    bool has_text = false;

    for (size_t first = 0, end = 0; first < lines.count; first = end) {
        while (end < lines.count && lines.items[end].file == lines.items[first].file)
            end++;
        has_text |= print_file(annotator, function, lines.items + first, lines.items + end);
    }
    return has_text;
}

static void print_inlined(const struct annotator *annotator, struct listing_queue *queue,
                          uint64_t least)
{
    const struct profile *profile = &annotator->input->profile;
    size_t printed = 0;

    queue_inlined(annotator, queue, 0);
    for (size_t i = 1; i < queue->listings.count && printed < MOST_INLINED_LISTINGS; i++) {
        const struct listing *listing = &queue->listings.items[i];
        if (listing->cost <= least)
            continue;
        AUTO_FREE char *name = function_label(profile, listing->function, false);
        AUTO_FREE char *caller = function_label(profile, listing->caller, false);
        print_line(stdout, "%s, as inlined into %s", name, caller);
        print_listing(annotator, listing);
        queue_inlined(annotator, queue, i);
        printed++;
    }
}

static void annotate_function(struct annotator *annotator, const struct tree *flat,
                              uint32_t function)
{
    const struct profile *profile = &annotator->input->profile;
    const struct function *entry = &profile->functions.items[function];
    uint32_t metric = annotator->input->selection.metric;
    CLEANUP(listing_queue_deinit) struct listing_queue queue = {0};
    uint32_t row = 1;

    while (tree_scope(flat, row)->function != function)
        row++;
    print_line(stdout, "%s%s%s", profile_text(profile, entry->name), entry->module ? " in " : "",
               module_label(profile, entry->module));
    print_line(stdout, "%s: self %s (%s), total %s (%s)",
               profile_text(profile, profile->metrics.items[metric].name),
               cost_figure(profile, metric, tree_self(flat, row), tree_whole(flat)).text,
               share_figure(tree_self(flat, row), tree_whole(flat)).text,
               cost_figure(profile, metric, tree_total(flat, row), tree_whole(flat)).text,
               share_figure(tree_total(flat, row), tree_whole(flat)).text);
    putchar('\n');
    vector_push(&queue.listings, {.function = function});
    for (uint32_t node = 1; node < annotator->by_line.nodes.count; node++) {
        if (tree_scope(&annotator->by_line, node)->function == function)
            vector_push(&queue.listings.items[0].nodes, node);
    }
    bool has_text = print_listing(annotator, &queue.listings.items[0]);
    if (has_text)
        print_inlined(annotator, &queue, tree_total(flat, row) / INLINED_DIVISOR);
    if (annotator->request->with_assembly || (!has_text && entry->kind != FUNCTION_SCRIPT))
        print_assembly(annotator, function);
}

static uint32_t find_costliest_own(const struct tree *flat, bool needs_source)
{
    const struct function *functions = flat->selection->profile->functions.items;

    for (uint32_t row = flat->nodes.items[0].first_child; row;
         row = flat->nodes.items[row].next_sibling) {
        uint32_t function = tree_scope(flat, row)->function;
        if (!is_standard_library(flat, row) && (!needs_source || functions[function].file))
            return function;
    }
    return 0;
}

static bool find_costliest(const struct tree *flat, id_vector *functions, struct error *error)
{
    uint32_t costliest = find_costliest_own(flat, false);
    const struct profile *profile = flat->selection->profile;
    uint32_t module = profile->functions.items[costliest].module;
    /* A library of the system matters less than the code that calls it, if that has source. */
    uint32_t with_source = profile->modules.items[module].role == ROLE_APPLICATION
                               ? 0
                               : find_costliest_own(flat, true);

    vector_push(functions, with_source ? with_source : costliest);
    return costliest || fail(error, "no function of the program's own has any cost; name one of "
                                    "those that `sonde report` lists");
}

/* A name that is not found may be of an interpreter's own function. False if those are shown. */
static bool show_interpreter(struct input *input, struct input_options *options,
                             struct error *error)
{
    if (options->filter.with_interpreter)
        return false;
    options->filter.with_interpreter = true;
    selection_deinit(&input->selection);
    return selection_init(&input->selection, &input->profile, &options->filter, error);
}

bool print_annotation(struct input *input, struct input_options *options,
                      const struct annotate_request *request, struct error *error)
{
    struct annotator annotator = {.request = request, .options = options, .input = input};
    CLEANUP(tree_deinit) struct tree by_function;
    CLEANUP(tree_deinit) struct tree flat;
    AUTO_VECTOR id_vector functions = {0};

    tree_init(&by_function, &input->selection, BY_FUNCTION);
    tree_init_flat(&flat, &by_function);
    if (request->name ? !find_functions(&flat, request->name, &functions, error)
                      : !find_costliest(&flat, &functions, error))
        return request->name && !functions.count && show_interpreter(input, options, error) &&
               print_annotation(input, options, request, error);
    tree_init(&annotator.by_line, &input->selection, BY_LINE);
    annotator.is_outermost = tree_find_outermost(&annotator.by_line);
    vector_each (function, &functions)
        annotate_function(&annotator, &flat, *function);
    free(annotator.is_outermost);
    tree_deinit(&annotator.by_line);
    return true;
}
