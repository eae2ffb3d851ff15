#include "cli/merge.h"

#include "analysis/names.h"

#include <unistd.h>

enum {
    OPTION_SYSROOT = 0x100
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The profile to write; it replaces only another profile", 0},
    {"sysroot", OPTION_SYSROOT, "FOLDER", 0,
     "Look for binaries and debug files under this folder first", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct merge_options *merge = state->input;

    if (key == 'o')
        merge->path = text;
    else if (key == OPTION_SYSROOT)
        merge->input.search.sysroot = text;
    else if (key == ARGP_KEY_ARG)
        vector_push(&merge->input.paths, text);
    else if (key == ARGP_KEY_END && (!merge->path || !merge->input.paths.count))
        usage_error(state, "merge takes -o OUT and the profiles or folders to join");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const char description[] =
    "Joins profiles into one file, keeping their runs, processes and threads apart. Also "
    "converts perf.data, pprof, folded and flat files, with their names looked up.\v"
    "Examples:\n"
    "  sonde merge -o both.sonde first.sonde second.sonde\n"
    "  sonde merge -o converted.sonde perf.data";

static int compare_files(const void *a, const void *b)
{
    return strverscmp(((const struct listed_file *)a)->path, ((const struct listed_file *)b)->path);
}

bool merge_options_init(struct merge_options *chosen, int count, char **arguments, const char *help,
                        struct error *error)
{
    const struct argp parser = {
        .options = options, .parser = parse_option, .args_doc = "-o OUT FILE...", .doc = help};

    *chosen = (struct merge_options){0};
    argp_parse(&parser, count, arguments, 0, NULL, chosen);
    if (!list_files(&chosen->files, chosen->input.paths.items, chosen->input.paths.count, error))
        return false;
    vector_sort(&chosen->files, compare_files);
    return true;
}

void merge_options_deinit(struct merge_options *chosen)
{
    file_list_deinit(&chosen->files);
    input_options_deinit(&chosen->input);
}

bool merged_file_init(struct merged_file *file, const char *path, struct error *error)
{
    *file = (struct merged_file){0};
    profile_init(&file->profile);
    if (!destination_init(&file->destination, path, REPLACES_PROFILES, error))
        return false;
    file->writer = profile_writer_create(file->destination.descriptor, &file->profile);
    return true;
}

void merged_file_deinit(struct merged_file *file)
{
    profile_writer_destroy(file->writer);
    profile_deinit(&file->profile);
    destination_deinit(&file->destination);
}

bool merged_file_flush(struct merged_file *file, struct error *error)
{
    bool is_written = profile_writer_flush(file->writer, error);

    file->profile.samples.count = 0;
    return is_written || fail(error, "cannot write %s: %s", file->destination.path, error->message);
}

bool merged_file_finish(struct merged_file *file, struct search *search, struct error *error)
{
    static const enum table changed_in_place[] = {TABLE_METRICS, TABLE_MODULES,
                                                  TABLE_LOCATION_FRAMES, TABLE_LOCATION_LOOPS};

    if (!check_whole(&file->profile, error))
        return false;
    name_all_locations(&file->profile, search);
    for (size_t i = 0; i < COUNT_OF(changed_in_place); i++) {
        enum table table = changed_in_place[i];
        for (uint32_t row = schema[table].has_none_row;
             row < table_rows(&file->profile, table)->count; row++)
            profile_writer_revise(file->writer, table, row);
    }
    if (!profile_writer_finish(file->writer, error))
        return fail(error, "cannot write %s: %s", file->destination.path, error->message);
    return destination_keep(&file->destination, error);
}

struct progress {
    struct merged_file *output;
    size_t file_count;
};

static bool write_so_far(void *context, size_t files_done, struct error *error)
{
    const struct progress *progress = context;
    size_t count = progress->file_count;

    if (isatty(STDERR_FILENO) && count > 1 &&
        (files_done * 100 / count != (files_done - 1) * 100 / count))
        fprintf(stderr, files_done < count ? "%zu of %zu files\r" : "%zu of %zu files\n",
                files_done, count);
    return merged_file_flush(progress->output, error);
}

int command_merge(int count, char **arguments)
{
    CLEANUP(merge_options_deinit) struct merge_options chosen;
    struct error error;

    if (!merge_options_init(&chosen, count, arguments, description, &error))
        return report_failure(&error);
    CLEANUP(merged_file_deinit) struct merged_file output;
    struct reading_watcher watcher = {write_so_far,
                                      &(struct progress){&output, chosen.files.count}};
    bool is_done = merged_file_init(&output, chosen.path, &error) &&
                   read_files(&output.profile, chosen.files.items, chosen.files.count,
                              chosen.input.search.sysroot, &watcher, &error) &&
                   merged_file_finish(&output, &chosen.input.search, &error);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}
