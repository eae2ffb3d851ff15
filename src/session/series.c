#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/figures.h"
#include "session/record.h"
#include "session/recording.h"
#include "session/spool.h"

#include <errno.h>
#include <unistd.h>

#define RUN_NAME "run-%03u.sonde"
#define PARTIAL_FOLDER "partial"

struct series_of_runs {
    struct recording_request *request;
    struct supervisor *supervisor;
    char *folder;
    /* Where the runs go as they are made: PARTIAL_FOLDER inside, if there is an earlier series. */
    char *working_folder;
    bool has_earlier_series;
    /* Every finished run again, end to end in a spool, since a later run's command may
     * remove the files of the earlier ones. */
    int backup;
    VECTOR(off_t) backup_ends;
};

static void series_of_runs_deinit(struct series_of_runs *series)
{
    free(series->folder);
    free(series->working_folder);
    close_descriptor(&series->backup);
    vector_deinit(&series->backup_ends);
}

static char *run_path(const char *folder, uint32_t number)
{
    return format_text("%s/" RUN_NAME, folder, number);
}

/* The numbers of the runs that a folder holds. */
static id_vector list_runs(const char *folder)
{
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);
    id_vector numbers = {0};

    vector_each (name, &names) {
        uint32_t number = (uint32_t)strtoul(*name + strcspn(*name, "0123456789"), NULL, 10);
        AUTO_FREE char *path = run_path(folder, number);
        if (strcmp(base_name(path), *name) == 0 && holds_profile(path))
            vector_push(&numbers, number);
    }
    return numbers;
}

/* They would be averaged with the new runs. */
static void remove_runs_after(const char *folder, size_t last)
{
    AUTO_VECTOR id_vector numbers = list_runs(folder);

    vector_each (number, &numbers) {
        AUTO_FREE char *path = run_path(folder, *number);
        if (*number > last)
            unlink(path);
    }
}

static char *make_dated_folder(const char *program)
{
    AUTO_FREE char *dated = dated_name(program);
    char *folder = format_text("%s.sonde", dated);

    for (unsigned copy = 1; mkdir(folder, 0777) != 0 && errno == EEXIST; copy++) {
        free(folder);
        folder = format_text("%s-%u.sonde", dated, copy);
    }
    return folder;
}

static bool prepare_folder(struct series_of_runs *series, const char *path, struct error *error)
{
    series->folder = path ? copy_text(path) : make_dated_folder(*series->request->workload.command);
    for (uint32_t number = 1; number <= series->request->series_length; number++) {
        AUTO_FREE char *run = run_path(series->folder, number);
        if (!destination_check(run, &(struct output_rules){.is_profile = true}, error))
            return false;
    }
    AUTO_VECTOR id_vector earlier = list_runs(series->folder);
    series->has_earlier_series = earlier.count > 0;
    series->working_folder =
        format_text("%s%s", series->folder, series->has_earlier_series ? "/" PARTIAL_FOLDER : "");
    remove_runs_after(series->working_folder, 0);
    return true;
}

static int record_next_run(struct series_of_runs *series, struct error *error)
{
    CLEANUP(recording_deinit)
    struct recording recording = {.request = series->request, .supervisor = series->supervisor};
    AUTO_FREE char *path = run_path(series->working_folder, series->backup_ends.count + 1);

    if (!make_folders(series->working_folder, 0777, error))
        return EXIT_OWN_FAILURE;
    int failure = recording_run(&recording, path, error);
    if (failure)
        return failure;
    off_t earlier_size = file_size(series->backup);
    if (!copy_range(series->backup, recording.file.master, &(off_t){0},
                    recording.file.copied_size)) {
        error_set(error, "cannot write in %s: %s", series->working_folder, strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    spool_limit_memory(series->backup, earlier_size, path);
    vector_push(&series->backup_ends, file_size(series->backup));
    return 0;
}

/* Writes a finished run's file again, if a later run's command has removed or cut it. */
static bool restore_run(const struct series_of_runs *series, uint32_t number, struct error *error)
{
    CLEANUP(destination_deinit) struct destination file = {0};
    AUTO_FREE char *path = run_path(series->working_folder, number);
    off_t start = number > 1 ? series->backup_ends.items[number - 2] : 0;
    off_t end = series->backup_ends.items[number - 1];
    struct stat status;

    if (stat(path, &status) == 0 && status.st_size == end - start)
        return true;
    if (!make_folders(series->working_folder, 0777, error) ||
        !destination_open(&file, path, &(struct output_rules){.is_profile = true}, error))
        return false;
    if (!copy_range(file.descriptor, series->backup, &start, end))
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    return destination_keep(&file, error);
}

static bool replace_earlier_series(const struct series_of_runs *series, struct error *error)
{
    for (uint32_t number = 1; number <= series->backup_ends.count; number++) {
        AUTO_FREE char *from = run_path(series->working_folder, number);
        AUTO_FREE char *to = run_path(series->folder, number);
        if (rename(from, to) != 0)
            return fail(error, "cannot move %s to %s: %s", from, to, strerror(errno));
    }
    remove_runs_after(series->folder, series->backup_ends.count);
    return true;
}

static void announce(const struct series_of_runs *series, bool is_whole)
{
    size_t count = series->backup_ends.count;
    const char *folder = is_whole ? series->folder : series->working_folder;
    AUTO_VECTOR id_vector earlier = list_runs(series->folder); /* the command may have removed it */

    if (!is_whole)
        say("stopped after run %zu, which did not end well", count);
    if (!is_whole && series->has_earlier_series && earlier.count)
        say("%s still holds the earlier series, and the new runs are in %s", series->folder,
            folder);
    else if (!series->request->is_quiet)
        say("saved %s in %s. Next: sonde diff %s OTHER-FOLDER", counted(count, "run", "runs").text,
            folder, folder);
}

int record_series(struct recording_request *request, struct supervisor *supervisor,
                  const char *path, struct error *error)
{
    CLEANUP(series_of_runs_deinit)
    struct series_of_runs series = {
        .request = request, .supervisor = supervisor, .backup = spool_create()};
    bool is_whole = true;
    int failure = 0;

    if (!prepare_folder(&series, path, error))
        return EXIT_OWN_FAILURE;
    /* The profile of a run that fails is not comparable with the others. */
    while (is_whole && series.backup_ends.count < request->series_length) {
        failure = record_next_run(&series, error);
        is_whole = !failure && !supervisor->wait_status && !supervisor->interruption;
    }
    for (uint32_t number = 1; number <= series.backup_ends.count; number++) {
        if (!restore_run(&series, number, error))
            return EXIT_OWN_FAILURE;
    }
    if (is_whole && series.has_earlier_series && !replace_earlier_series(&series, error))
        return EXIT_OWN_FAILURE;
    if (series.has_earlier_series)
        rmdir(series.working_folder);
    if (!failure)
        announce(&series, is_whole);
    return failure;
}
