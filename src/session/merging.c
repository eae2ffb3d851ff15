#include "session/merging.h"

#include "analysis/names.h"
#include "base/file.h"
#include "formats/profile_file.h"

#include <unistd.h>

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool merge_request_list(struct merge_request *request, struct error *error)
{
    struct stat output;

    vector_sort(&request->paths, compare_paths);
    if (!file_list_init(&request->list, request->paths.items, request->paths.count, error))
        return false;
    if (stat(request->output, &output) != 0 || !output.st_size)
        return true;
    /* An input that is about to be replaced must not be left out. */
    vector_each (file, &request->list.files)
        file->is_optional = file->is_optional && !path_is_file(file->path, &output);
    return true;
}

void merge_request_deinit(struct merge_request *request)
{
    file_list_deinit(&request->list);
    vector_deinit(&request->paths);
}

static bool holds_recording(const char *path)
{
    CLEANUP(profile_deinit) struct profile head;

    profile_init(&head);
    return holds_profile(path) && !(peek_at_runs(&head, path) && is_merged(&head));
}

bool merged_file_init(struct merged_file *file, const char *path, struct error *error)
{
    *file = (struct merged_file){0};
    profile_init(&file->profile);
    if (holds_recording(path))
        return fail(error, "%s is a recording, and this would replace it; give -o another name",
                    path);
    if (!destination_open(&file->destination, path, &(struct output_rules){.is_profile = true},
                          error))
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
    struct profile *profile = &file->profile;

    for (uint32_t run = profile->saved[TABLE_RUNS].count; run < profile->runs.count; run++)
        profile_edit_run(profile, run)->flags |= RUN_IS_COPY;
    bool is_written = profile_writer_flush(file->writer, error);
    profile->samples.count = 0;
    return is_written || fail(error, "cannot write %s: %s", file->destination.path, error->message);
}

bool merged_file_finish(struct merged_file *file, struct search *search, struct error *error)
{
    if (!check_whole(&file->profile, error))
        return false;
    name_all_locations(&file->profile, search);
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
    bool is_new_percent = files_done * 100 / count != (files_done - 1) * 100 / count;

    if (count > 1 && is_new_percent && isatty(STDERR_FILENO))
        fprintf(stderr, "%zu of %zu files%c", files_done, count, files_done < count ? '\r' : '\n');
    return merged_file_flush(progress->output, error);
}

bool merge_files(struct merge_request *request, struct error *error)
{
    CLEANUP(merged_file_deinit) struct merged_file output;
    struct progress progress = {.output = &output, .file_count = request->list.files.count};
    struct reading reading = {.list = &request->list,
                              .end = request->list.files.count,
                              .search = &request->search,
                              .after_file = write_so_far,
                              .context = &progress};

    return merged_file_init(&output, request->output, error) &&
           read_files(&output.profile, &reading, error) &&
           merged_file_finish(&output, &request->search, error);
}
