#include "report/io_summary.h"

#include "analysis/io_metrics.h"
#include "analysis/names.h"
#include "analysis/selection.h"
#include "base/library_source.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/table.h"

#define MOST_ROWS 6
#define MOST_COLUMNS 4
#define LONGEST_PATH 36

/* A function of the program's own, with the I/O that it asked for. */
struct caller {
    uint32_t function;
    uint64_t bytes[MOST_COLUMNS];
    uint64_t all_bytes;
    size_t file_count;
    uint32_t main_file;
    uint64_t main_file_bytes;
};

struct io_summary {
    struct selection selection;
    id_vector metrics; /* one for each column */
    VECTOR(struct caller) callers;
    struct map caller_slots; /* by function; one more than an index */
    struct map file_slots;   /* by caller and file; the same for `file_bytes` */
    VECTOR(uint64_t) file_bytes;
};

static void io_summary_deinit(struct io_summary *summary)
{
    selection_deinit(&summary->selection);
    vector_deinit(&summary->metrics);
    vector_deinit(&summary->callers);
    map_deinit(&summary->caller_slots);
    map_deinit(&summary->file_slots);
    vector_deinit(&summary->file_bytes);
}

static bool is_programs_own(const struct selection *selection, uint32_t step)
{
    const struct profile *profile = selection->profile;
    const struct function *function = step_function(selection, step);

    return function->module && profile->modules.items[function->module].role == ROLE_APPLICATION &&
           !is_library_source(profile_text(profile, function->file));
}

/* The innermost function of the program's own, or failing that the innermost of all. */
static uint32_t caller_above(const struct selection *selection, uint32_t innermost)
{
    uint32_t step = innermost;

    while (step && !is_programs_own(selection, step))
        step = selection->steps.items[step].parent;
    return step_frame(selection, step ? step : innermost)->function;
}

static void add_file(struct io_summary *summary, struct caller *caller, uint32_t file,
                     uint64_t bytes)
{
    uint32_t slot = map_get_or_put(&summary->file_slots, pair_key(caller->function, file),
                                   summary->file_bytes.count + 1);
    uint64_t *sum = vector_slot(&summary->file_bytes, slot - 1);

    caller->file_count += !*sum;
    *sum += bytes;
    if (*sum > caller->main_file_bytes) {
        caller->main_file = file;
        caller->main_file_bytes = *sum;
    }
}

static void add_sample(struct io_summary *summary, const struct sample *sample, size_t column)
{
    const struct selection *selection = &summary->selection;
    uint32_t leaf = selection_step(selection, sample);
    bool has_file = step_function(selection, leaf)->kind == FUNCTION_IO_FILE;
    uint32_t function =
        caller_above(selection, has_file ? selection->steps.items[leaf].parent : leaf);
    uint32_t slot = map_get_or_put(&summary->caller_slots, function, summary->callers.count + 1);
    struct caller *caller = vector_slot(&summary->callers, slot - 1);

    caller->function = function;
    caller->bytes[column] += sample->weight;
    caller->all_bytes += sample->weight;
    if (has_file)
        add_file(summary, caller, step_frame(selection, leaf)->function, sample->weight);
}

static int compare_callers(const void *a, const void *b)
{
    uint64_t first = ((const struct caller *)a)->all_bytes;
    uint64_t second = ((const struct caller *)b)->all_bytes;

    return (first < second) - (first > second);
}

static void add_up_callers(struct io_summary *summary)
{
    const struct profile *profile = summary->selection.profile;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        if (!io_metric_label(profile, metric) || summary->metrics.count == MOST_COLUMNS)
            continue;
        size_t column = vector_push(&summary->metrics, metric);
        vector_each (sample, &profile->samples) {
            if (sample->metric == metric)
                add_sample(summary, sample, column);
        }
    }
    vector_sort(&summary->callers, compare_callers);
}

static void add_amounts(struct text_table *table, const struct io_summary *summary,
                        const struct caller *caller)
{
    for (size_t column = 0; column < summary->metrics.count; column++)
        table_text(table, caller->bytes[column] ? size_figure(caller->bytes[column]).text : "");
}

static void add_place(struct text_table *table, const struct profile *profile,
                      const struct function *function)
{
    if (function->line)
        table_cell(table, "%s:%u", base_name(profile_text(profile, function->file)),
                   function->line);
    else
        table_text(table, module_label(profile, function->module));
}

/* A long path loses its first folders, since its end says the most. */
static void add_path(struct text_table *table, const char *path)
{
    const char *kept = path;

    while (strlen(kept) > LONGEST_PATH && strchr(kept + 1, '/'))
        kept = strchr(kept + 1, '/');
    table_cell(table, "%s%s", kept == path ? "" : "…", kept);
}

static void add_row(struct text_table *table, const struct io_summary *summary,
                    const struct caller *caller)
{
    const struct profile *profile = summary->selection.profile;
    AUTO_FREE char *name = function_label(profile, caller->function, false);

    add_amounts(table, summary, caller);
    table_text(table, name);
    add_place(table, profile, &profile->functions.items[caller->function]);
    if (caller->file_count)
        add_path(table, profile_text(profile, profile->functions.items[caller->main_file].name));
    if (caller->file_count > 1)
        table_cell(table, "and %s more", count_figure(caller->file_count - 1).text);
    table_end_row(table, EMPHASIS_NONE);
}

static void add_rest(struct text_table *table, const struct io_summary *summary)
{
    struct caller rest = {0};

    for (size_t i = MOST_ROWS; i < summary->callers.count; i++) {
        for (size_t column = 0; column < summary->metrics.count; column++)
            rest.bytes[column] += summary->callers.items[i].bytes[column];
    }
    add_amounts(table, summary, &rest);
    table_text(table, counted(summary->callers.count - MOST_ROWS, "other", "others").text);
    table_end_row(table, EMPHASIS_DIM);
}

void print_io_summary(FILE *stream, struct profile *profile, size_t width)
{
    CLEANUP(io_summary_deinit) struct io_summary summary = {0};
    CLEANUP(table_deinit) struct text_table table = {0};
    struct error has_no_io;

    if (!selection_init(&summary.selection, profile,
                        &(struct filter){.io_files = IO_FILES_AS_LEAVES}, &has_no_io))
        return;
    add_up_callers(&summary);
    if (!summary.callers.count)
        return;
    vector_each (metric, &summary.metrics)
        table_column(&table, io_metric_label(profile, *metric), ALIGN_RIGHT);
    table_column(&table, "function", ALIGN_ELASTIC);
    table_column(&table, "where", ALIGN_ELASTIC);
    table_column(&table, "file", ALIGN_ELASTIC);
    table_column(&table, "", ALIGN_RIGHT);
    for (size_t i = 0; i < summary.callers.count && i < MOST_ROWS; i++)
        add_row(&table, &summary, &summary.callers.items[i]);
    if (summary.callers.count > MOST_ROWS)
        add_rest(&table, &summary);
    fputc('\n', stream);
    table_print(&table, stream, width);
    fputs("Every file: sonde report --by io-file\n", stream);
}
