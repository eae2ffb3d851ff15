#include "cli/merge.h"

#include "analysis/names.h"
#include "cli/destination.h"
#include "profile/writer.h"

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

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-o OUT FILE...",
    .doc = "Joins profiles into one file, keeping their runs, processes and threads apart. Also "
           "converts perf.data, pprof, folded and flat files, with their names looked up.\v"
           "Examples:\n"
           "  sonde merge -o both.sonde first.sonde second.sonde\n"
           "  sonde merge -o converted.sonde perf.data",
};

static int compare_files(const void *a, const void *b)
{
    return strverscmp(((const struct listed_file *)a)->path, ((const struct listed_file *)b)->path);
}

bool merge_options_init(struct merge_options *chosen, int count, char **arguments,
                        struct error *error)
{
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

struct merging {
    const struct merge_options *chosen;
    struct profile profile;
    struct profile_writer *writer;
};

/* Samples go out as they come, so memory follows the merged tree. */
static bool write_so_far(void *context, size_t files_done, struct error *error)
{
    struct merging *merging = context;
    size_t count = merging->chosen->files.count;

    if (isatty(STDERR_FILENO) && count > 1 &&
        (files_done * 100 / count != (files_done - 1) * 100 / count))
        fprintf(stderr, files_done < count ? "%zu of %zu files\r" : "%zu of %zu files\n",
                files_done, count);
    bool is_written = profile_writer_flush(merging->writer, error);
    merging->profile.samples.count = 0;
    return is_written || fail(error, "cannot write %s: %s", merging->chosen->path, error->message);
}

static bool finish(struct merging *merging, struct search *search, struct error *error)
{
    static const enum table changed_in_place[] = {TABLE_METRICS, TABLE_MODULES,
                                                  TABLE_LOCATION_FRAMES, TABLE_LOCATION_LOOPS};

    name_all_locations(&merging->profile, search);
    for (size_t i = 0; i < COUNT_OF(changed_in_place); i++) {
        enum table table = changed_in_place[i];
        for (uint32_t row = schema[table].has_none_row;
             row < table_rows(&merging->profile, table)->count; row++)
            profile_writer_revise(merging->writer, table, row);
    }
    return profile_writer_flush(merging->writer, error) ||
           fail(error, "cannot write %s: %s", merging->chosen->path, error->message);
}

int command_merge(int count, char **arguments)
{
    CLEANUP(merge_options_deinit) struct merge_options chosen;
    CLEANUP(destination_deinit) struct destination destination = {0};
    struct merging merging = {.chosen = &chosen};
    struct error error;

    if (!merge_options_init(&chosen, count, arguments, &error) ||
        !destination_init(&destination, chosen.path, REPLACES_PROFILES, &error))
        return report_failure(&error);
    profile_init(&merging.profile);
    merging.writer = profile_writer_create(destination.descriptor, &merging.profile);
    bool is_done = read_files(&merging.profile, chosen.files.items, chosen.files.count,
                              chosen.input.search.sysroot,
                              &(struct reading_watcher){write_so_far, &merging}, &error) &&
                   check_whole(&merging.profile, &error) &&
                   finish(&merging, &chosen.input.search, &error) &&
                   destination_keep(&destination, &error);
    profile_writer_destroy(merging.writer);
    profile_deinit(&merging.profile);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}
