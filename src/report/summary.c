#include "report/summary.h"

#include "analysis/heap.h"
#include "analysis/library_calls.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "analysis/shortened_stacks.h"
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/advice.h"
#include "report/heap_summary.h"
#include "report/hot_path.h"
#include "report/io_summary.h"
#include "report/overview.h"
#include "report/system_time.h"
#include "report/table.h"
#include "report/waiting.h"

#define MOST_ROWS 8
#define MOST_SYSTEM_CALLS 4
#define NAME_COLUMN 3
#define WIDTH 100
/* Each of these divides the whole profile's cost to give a threshold. */
#define MINOR_ROW_DIVISOR 20
#define SMALLEST_ROW_DIVISOR 100
#define UNNOTICED_DIVISOR 1000 /* less does not show in a share */

/* The call through which most of a scope's own cost came, of those whose caller is known. */
static struct library_call heaviest_call(const struct tree *tree, uint32_t scope, bool by_entry)
{
    AUTO_VECTOR library_call_list calls = find_library_calls(tree, scope, by_entry);

    vector_each (call, &calls) {
        if (call->caller)
            return *call;
    }
    return (struct library_call){0};
}

/* Says where a row's cost came from, if most of it came from one named function. */
static bool add_origin(struct text_table *table, const struct tree *tree, const struct tree *flat,
                       uint32_t row)
{
    const struct profile *profile = tree->selection->profile;
    const struct scope *scope = tree_scope(flat, row);
    uint32_t module = scope_module(flat, scope);
    uint64_t self = tree_self(flat, row);
    /* A marker is in no library, so the function that was called says more. */
    struct library_call call = heaviest_call(tree, flat->nodes.items[row].scope, !module);
    bool names_entry =
        !module && tree->nodes.items[call.entry].scope != flat->nodes.items[row].scope;
    AUTO_VECTOR char_vector text = {0};

    if (call.cost <= self / 2) {
        call = heaviest_call(tree, flat->nodes.items[row].scope, false);
        names_entry = false;
    }
    if (call.cost <= self / 2 ||
        profile->functions.items[tree_scope(tree, call.caller)->function].kind == FUNCTION_UNNAMED)
        return false;
    AUTO_FREE char *caller = scope_name(tree, tree_scope(tree, call.caller), false);
    AUTO_FREE char *entry = scope_name(tree, tree_scope(tree, call.entry), false);
    /* An unnamed function goes by its module's name already. */
    if (module && profile->functions.items[scope->function].kind != FUNCTION_UNNAMED)
        text_format(&text, "%s, ",
                    is_platform(flat, row) ? module_label(profile, module)
                                           : base_name(scope_position(flat, scope).path));
    if (names_entry)
        text_format(&text, "in %s, ", entry);
    text_format(&text, "from %s", caller);
    table_text(table, text.items);
    /* In a cell of its own, so that cutting a long name never cuts it. */
    if (self - call.cost > tree_whole(flat) / UNNOTICED_DIVISOR)
        table_cell(table, "(%s)", share_figure(call.cost, tree_whole(flat)).text);
    return true;
}

static void add_where(struct text_table *table, const struct tree *tree, const struct tree *flat,
                      uint32_t row)
{
    const struct scope *scope = tree_scope(flat, row);
    struct position position = scope_position(flat, scope);

    if ((is_platform(flat, row) || is_standard_library(flat, row)) &&
        add_origin(table, tree, flat, row))
        return;
    if (position.line)
        table_cell(table, "%s:%u", base_name(position.path), position.line);
    else
        table_text(table, module_label(tree->selection->profile, scope_module(flat, scope)));
}

static void print_top(FILE *stream, const struct tree *tree, const struct tree *flat)
{
    const struct profile *profile = tree->selection->profile;
    CLEANUP(table_deinit) struct text_table table = {0};
    uint64_t whole = tree_whole(flat);
    uint64_t other_cost = 0;
    size_t others = 0;
    size_t shown = 0;

    table_column(&table,
                 profile->metrics.count > 1 || !metric_is_time(profile, 0)
                     ? profile_text(profile, profile->metrics.items[0].name)
                     : "self",
                 ALIGN_RIGHT);
    table_column(&table, "share", ALIGN_RIGHT);
    table_column(&table, "total", ALIGN_RIGHT);
    table_column(&table, tree->grouping & BY_FUNCTION ? "function" : "module", ALIGN_ELASTIC);
    table_column(&table, tree->grouping & BY_FUNCTION ? "where" : "", ALIGN_ELASTIC);
    table_column(&table, "", ALIGN_RIGHT);
    for (uint32_t row = flat->nodes.items[0].first_child; row && tree_self(flat, row);
         row = flat->nodes.items[row].next_sibling) {
        if (shown == MOST_ROWS ||
            (shown >= MOST_ROWS / 2 && tree_self(flat, row) < whole / SMALLEST_ROW_DIVISOR)) {
            other_cost += tree_self(flat, row);
            others++;
            continue;
        }
        AUTO_FREE char *name = scope_name(flat, tree_scope(flat, row), false);
        table.rows_are_minor = tree_self(flat, row) < whole / MINOR_ROW_DIVISOR;
        table_text(&table, cost_figure(profile, 0, tree_self(flat, row), whole).text);
        table_text(&table, share_figure(tree_self(flat, row), whole).text);
        table_text(&table, share_figure(tree_total(flat, row), whole).text);
        table_text(&table, name);
        uint32_t scope = flat->nodes.items[row].scope;
        if (tree->grouping & BY_FUNCTION && !has_system_calls(tree, scope))
            add_where(&table, tree, flat, row);
        table_end_row(&table, EMPHASIS_NONE);
        add_system_calls(&table, tree, scope,
                         (struct system_time_layout){.name_column = NAME_COLUMN,
                                                     .most_calls = MOST_SYSTEM_CALLS});
        shown++;
    }
    if (others) {
        table_text(&table, cost_figure(profile, 0, other_cost, whole).text);
        table_text(&table, share_figure(other_cost, whole).text);
        table_text(&table, "");
        table_text(&table, counted(others, "other", "others").text);
        table_end_row(&table, EMPHASIS_DIM);
    }
    table_print(&table, stream, WIDTH);
}

/* The costliest function or, if that is a library's, the program's own that leads to it. */
static uint32_t function_to_annotate(const struct tree *tree, const struct tree *flat)
{
    uint32_t top = flat->nodes.items[0].first_child;

    while (top && !scope_module(flat, tree_scope(flat, top)))
        top = flat->nodes.items[top].next_sibling;
    if (!top || tree_self(flat, top) < tree_whole(flat) / SMALLEST_ROW_DIVISOR)
        return 0;
    struct library_call call = heaviest_call(tree, flat->nodes.items[top].scope, false);
    uint32_t caller = tree_scope(tree, call.caller)->function;
    bool is_script = tree->selection->profile->functions.items[caller].kind == FUNCTION_SCRIPT;
    bool is_callers = is_script ? is_platform(flat, top) : is_standard_library(flat, top);
    return caller && is_callers ? caller : tree_scope(flat, top)->function;
}

static void print_next_step(FILE *stream, const struct profile *profile, uint32_t function,
                            const char *path, uint64_t size)
{
    uint32_t module = profile->functions.items[function].module;
    AUTO_VECTOR char_vector line = {0};
    AUTO_VECTOR char_vector argument = {0};

    /* With no argument, a command reads the newest *.sonde in the current folder. */
    text_append(&argument, "");
    if (strchr(path, '/') || !ends_with(path, ".sonde")) {
        text_append(&argument, *path == '-' ? " ./" : " ");
        text_append_quoted(&argument, path);
    }
    text_append(&line, "Saved ");
    text_append_quoted(&line, path);
    text_format(&line, " (%s). Next: ", size_figure(size).text);
    enum module_kind kind = profile->modules.items[module].kind;
    uint32_t bytes;
    if (find_metric_of_bytes(profile, &bytes)) {
        text_format(&line, "sonde report%s, or ", argument.items);
    } else if (module && (kind == MODULE_FILE || kind == MODULE_SCRIPT)) {
        AUTO_FREE char *name = function_label(profile, function, false);
        text_append(&line, "sonde annotate ");
        text_append_quoted(&line, name);
        text_format(&line, "%s, or ", argument.items);
    }
    print_line(stream, "%ssonde view%s", line.items, argument.items);
}

void print_summary(FILE *stream, struct profile *profile, const struct census *census,
                   const struct wait_totals *waits, bool has_names, const char *path, uint64_t size)
{
    CLEANUP(selection_deinit) struct selection selection = {0};
    CLEANUP(tree_deinit) struct tree tree = {0};
    CLEANUP(tree_deinit) struct tree flat = {0};
    struct error error;

    fputc('\n', stream);
    print_run_line(stream, profile, census);
    print_times_line(stream, census);
    print_usage_line(stream, census);
    name_locations_by_module(profile);
    bool has_heap = print_heap_summary(stream, profile, has_names);
    profile->heap_blocks.count = 1; /* their stacks would not be shortened */
    if (has_many_stacks(profile))
        shorten_stacks(profile);
    if (!selection_init(&selection, profile, &(struct filter){0}, &error))
        return;
    tree_init(&tree, &selection, (has_names ? BY_FUNCTION : BY_MODULE) | FOLDS_RECURSION);
    tree_init_flat(&flat, &tree);
    /* With the heap's table, the screen has no room for time's unless that was asked for too. */
    bool shows_time = !has_heap || waits->is_known;
    if (shows_time && census_samples(census) && tree_whole(&tree)) {
        print_samples_line(stream, census);
        if (waits->is_known)
            print_wait_summary(stream, &selection, waits);
        fputc('\n', stream);
        print_top(stream, &tree, &flat);
        fputc('\n', stream);
        if (has_names)
            print_hot_path(stream, &tree, WIDTH);
    } else if (shows_time) {
        print_no_samples(stream, profile, census);
    }
    print_io_summary(stream, profile, WIDTH);
    print_advice(stream, &flat, census);
    if (path) {
        fputc('\n', stream);
        print_next_step(stream, profile, function_to_annotate(&tree, &flat), path, size);
    }
}
