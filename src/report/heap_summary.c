#include "report/heap_summary.h"

#include "analysis/heap.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "analysis/tree.h"
#include "analysis/usage.h"
#include "base/console.h"
#include "base/library_source.h"
#include "base/order.h"
#include "base/text.h"
#include "report/table.h"

#include <fnmatch.h>
#include <sys/param.h>

#define WIDTH 100
#define MOST_ROWS 4
/* A row has at least its section's whole divided by this. */
#define SMALLEST_ROW_DIVISOR 100
/* A heap and a resident size differ for reasons worth a word when one is twice the other, and by
 * more than any program's code and stacks take. */
#define NOTABLE_DIFFERENCE ((uint64_t)64 << 20)

struct figure margin_figure(const struct profile *profile, uint32_t metric, uint64_t margin)
{
    struct figure figure = {"exact"};

    if (margin)
        snprintf(figure.text, sizeof figure.text, "± %.40s",
                 cost_figure(profile, metric, margin, margin).text);
    return figure;
}

/* The functions by which jemalloc, mimalloc, tcmalloc and Go ask for memory. One that is linked in
 * under other names than malloc's, as in Rust, shows only by these. */
static const char allocators_mappers[] =
    "@(?(*je_|os_)pages_map|?(mi_)unix_mmap*|_mi_prim_alloc|MmapSysAllocator::Alloc*|x_cgo_mmap)";

/* The module of such a function that mapped a block, or none. */
static uint32_t find_hidden_allocator(const struct profile *profile)
{
    AUTO_FREE bool *was_tried = allocate(profile->functions.count, sizeof *was_tried);

    vector_each (block, &profile->heap_blocks) {
        uint32_t id = profile_outer_function(profile, profile->nodes.items[block->stack].location);
        const struct function *function = &profile->functions.items[id];
        if (!was_tried[id] &&
            fnmatch(allocators_mappers, profile_text(profile, function->name), FNM_EXTMATCH) == 0)
            return function->module;
        was_tried[id] = true;
    }
    return 0;
}

void print_heap_warnings(FILE *stream, const struct profile *profile)
{
    uint32_t allocator = profile->modules.items[find_hidden_allocator(profile)].path;
    uint64_t lost = 0;

    vector_each (run, &profile->runs) {
        allocator = run->unseen_allocator ? run->unseen_allocator : allocator;
        lost += run->lost_calls;
    }
    if (allocator)
        print_line(stream,
                   "The allocator in %s cannot be seen, so its blocks are missing; only the memory "
                   "that it maps is counted.",
                   base_name(profile_text(profile, allocator)));
    if (lost)
        print_line(stream,
                   "%s lost, so the figures may be off by more than their margins, and freed "
                   "blocks may look unfreed.",
                   counted(lost, "call was", "calls were").text);
}

void print_heap_scope(FILE *stream, const struct selection *selection)
{
    enum heap_measure measure = heap_measure_of(selection->profile, selection->metric);
    uint64_t peak_us = selection->heap_peaks_us[0];

    if (measure == HEAP_PEAK_BYTES && selection->profile->runs.count > 1)
        fputs("These are the bytes that were live at each run's or rank's own peak.\n", stream);
    else if (measure == HEAP_PEAK_BYTES)
        fprintf(stream, "These are the bytes that were live at %s, when the heap was largest%s.\n",
                time_figure(peak_us, peak_us).text,
                selection->has_time_filter ? " in the span" : "");
    else if (measure == HEAP_UNFREED_BYTES && selection->has_time_filter)
        fputs("These are the bytes that were allocated in the span, and not freed by its end.\n",
              stream);
    print_heap_warnings(stream, selection->profile);
}

/* Functions that only pass a request on to the allocator, wherever they are linked. */
static const char allocation_helpers[] =
    "@(operator new*|std::*|__gnu_cxx::*|alloc::*|<alloc::*|__rust_*|__rdl_*|_gfortran*|"
    "?(*_|x|z|?(sqlite3)?(Db|Mem))@([mM]|[cC]|[rR]e)alloc?(Raw|RawNN|Zero|64|_usable))";

/* How much a user can do about a function: the summary names the innermost of the highest kind. */
enum interest {
    INTEREST_NONE,    /* a marker, or an allocation helper */
    INTEREST_LIBRARY, /* code of the system or of an interpreter */
    INTEREST_OWN,
};

static enum interest interest_of(const struct tree *tree, const struct scope *scope)
{
    const struct profile *profile = tree->selection->profile;
    const struct function *function = &profile->functions.items[scope->function];
    uint32_t module = scope_module(tree, scope);
    enum module_role role = profile->modules.items[module].role;

    if (!module || role == ROLE_LIBC || role == ROLE_CXX_LIBRARY ||
        is_library_source(scope_position(tree, scope).path) ||
        fnmatch(allocation_helpers, profile_text(profile, function->name), FNM_EXTMATCH) == 0)
        return INTEREST_NONE;
    if (function->kind == FUNCTION_UNNAMED || role == ROLE_INTERPRETER ||
        role == ROLE_SCRIPT_LIBRARY)
        return INTEREST_LIBRARY;
    return INTEREST_OWN;
}

/* For each node, the scope that its own cost is shown under. The caller frees the result. */
static uint32_t *find_holders(const struct tree *tree)
{
    AUTO_FREE uint8_t *interests = allocate(tree->scopes.count, sizeof *interests);
    uint32_t *holders = allocate(tree->nodes.count, sizeof *holders);

    for (size_t scope = 1; scope < tree->scopes.count; scope++)
        interests[scope] = interest_of(tree, &tree->scopes.items[scope]);
    for (size_t node = 1; node < tree->nodes.count; node++) {
        uint32_t own = tree->nodes.items[node].scope;
        uint32_t above = holders[tree->nodes.items[node].parent];
        holders[node] = interests[own] >= interests[above] ? own : above;
    }
    return holders;
}

/* One measure of the heap, by holder. */
struct heap_section {
    struct heap_margins margins;
    struct tree tree;
    uint32_t metric;
    cost_vector costs; /* by scope */
    cost_vector variances;
};

static void heap_section_init(struct heap_section *section, struct selection selection,
                              enum heap_measure measure, unsigned grouping)
{
    const struct tree *tree = &section->tree;

    *section = (struct heap_section){0};
    find_heap_metric(selection.profile, measure, &selection.metric);
    section->metric = selection.metric;
    heap_margins_init(&section->margins, &selection);
    tree_init(&section->tree, &section->margins.selection, grouping);
    AUTO_FREE uint32_t *holders = find_holders(tree);
    vector_resize(&section->costs, tree->scopes.count);
    vector_resize(&section->variances, tree->scopes.count);
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        section->costs.items[holders[node]] += tree_self(tree, node);
        section->variances.items[holders[node]] +=
            tree->self.items[node * tree->metric_count + section->margins.variance_metric];
    }
}

static void heap_section_deinit(struct heap_section *section)
{
    tree_deinit(&section->tree);
    heap_margins_deinit(&section->margins);
    vector_deinit(&section->costs);
    vector_deinit(&section->variances);
}

static void add_figures(struct text_table *table, const struct heap_section *section, uint64_t cost,
                        uint64_t variance)
{
    const struct profile *profile = &section->margins.profile;

    table_text(table, size_figure(cost).text);
    table_text(
        table,
        margin_figure(profile, section->metric, heap_margin(&section->margins, variance)).text);
}

static void add_section(struct text_table *table, const struct heap_section *section,
                        const char *title, const char *detail)
{
    const struct tree *tree = &section->tree;
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    uint64_t whole = tree_whole(tree);

    table_text(table, title);
    add_figures(table, section, whole, tree->whole.items[section->margins.variance_metric]);
    table_text(table, "");
    table_text(table, detail);
    table_end_row(table, EMPHASIS_HOT);
    for (uint32_t scope = 1; scope < section->costs.count; scope++) {
        if (section->costs.items[scope] > whole / SMALLEST_ROW_DIVISOR)
            vector_push(&order, {.key = ~section->costs.items[scope], .index = scope});
    }
    vector_sort_by_key(&order);
    for (size_t i = 0; i < MIN(order.count, MOST_ROWS); i++) {
        uint32_t index = order.items[i].index;
        const struct scope *scope = &tree->scopes.items[index];
        struct position position = scope_position(tree, scope);
        AUTO_FREE char *name = scope_name(tree, scope, false);
        table_text(table, "");
        add_figures(table, section, section->costs.items[index], section->variances.items[index]);
        table_text(table, share_figure(section->costs.items[index], whole).text);
        table_text(table, name);
        if (position.line)
            table_cell(table, "%s:%u", base_name(position.path), position.line);
        else
            table_text(table, module_label(tree->selection->profile, scope_module(tree, scope)));
        table_end_row(table, EMPHASIS_NONE);
    }
}

static void print_against_resident(FILE *stream, const struct profile *profile, uint64_t heap)
{
    struct usage_totals usage = add_up_usage(profile);
    uint64_t resident = MAX(usage.peak_total_bytes, usage.peak_process_bytes);
    const char *reason = "";

    if (!resident)
        return;
    if (resident > 2 * heap + NOTABLE_DIFFERENCE)
        reason = " The rest is code, stacks, mapped files, freed memory that the allocator keeps, "
                 "or an allocator that asks the kernel directly.";
    else if (heap > resident)
        reason = " Memory that is allocated and never touched is not resident.";
    fprintf(stream, "The heap's peak is %.1f%% of the peak resident memory, %s.%s\n",
            100.0 * (double)heap / (double)resident, size_figure(resident).text, reason);
}

static char *describe_calls(const struct selection *selection)
{
    CLEANUP(heap_section_deinit) struct heap_section calls;

    heap_section_init(&calls, *selection, HEAP_ALLOCATIONS, BY_MODULE);
    uint64_t margin =
        heap_margin(&calls.margins, calls.tree.whole.items[calls.margins.variance_metric]);
    return format_text("in %s%s%s", counted(tree_whole(&calls.tree), "call", "calls").text,
                       margin ? " ± " : "", margin ? count_figure(margin).text : "");
}

static void print_sections(FILE *stream, const struct selection *selection, unsigned grouping)
{
    uint64_t peak_us = selection->heap_peaks_us[0];
    AUTO_FREE char *moment = format_text("at %s", time_figure(peak_us, peak_us).text);
    AUTO_FREE char *calls = describe_calls(selection);
    CLEANUP(table_deinit) struct text_table table = {0};
    struct heap_section section;

    table_column(&table, "heap", ALIGN_LEFT);
    table_column(&table, "bytes", ALIGN_RIGHT);
    table_column(&table, "margin", ALIGN_RIGHT);
    table_column(&table, "share", ALIGN_RIGHT);
    table_column(&table, "allocated by", ALIGN_ELASTIC);
    table_column(&table, "where", ALIGN_ELASTIC);
    heap_section_init(&section, *selection, HEAP_PEAK_BYTES, grouping);
    uint64_t peak_bytes = tree_whole(&section.tree);
    add_section(&table, &section, "Peak", moment);
    heap_section_deinit(&section);
    heap_section_init(&section, *selection, HEAP_ALLOCATED_BYTES, grouping);
    add_section(&table, &section, "Allocated", calls);
    heap_section_deinit(&section);
    heap_section_init(&section, *selection, HEAP_UNFREED_BYTES, grouping);
    add_section(&table, &section, "Never freed", "");
    heap_section_deinit(&section);
    table_print(&table, stream, WIDTH);
    fputc('\n', stream);
    print_against_resident(stream, selection->profile, peak_bytes);
}

bool print_heap_summary(FILE *stream, struct profile *profile, bool has_names)
{
    CLEANUP(selection_deinit) struct selection selection = {0};
    struct error error;

    if (!find_heap_metric(profile, HEAP_PEAK_BYTES, &selection.metric) ||
        !selection_init(&selection, profile, &(struct filter){0}, &error))
        return false;
    fputc('\n', stream);
    if (profile->heap_blocks.count > 1)
        print_sections(stream, &selection, has_names ? BY_LINE : BY_MODULE);
    else if (!profile->runs.items[0].unseen_allocator)
        fputs("No call of malloc or mmap was seen. A program that asks the kernel for memory "
              "directly, as Go does, has a heap that Sonde cannot see.\n",
              stream);
    print_heap_warnings(stream, profile);
    return true;
}
