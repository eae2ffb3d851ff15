#include "formats/file_list.h"

#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/profile_file.h"
#include "profile/figures.h"

#include <errno.h>
#include <xxhash.h>

#define PROFILE_SUFFIX ".sonde"

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void keep_matching(const char *folder, const name_list *names, bool wants_flat_files,
                          name_list *paths)
{
    vector_each (name, names) {
        if (wants_flat_files ? strstr(*name, ".hpcrun-flat.") != NULL
                             : ends_with(*name, PROFILE_SUFFIX))
            vector_push(paths,
                        format_text("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", *name));
    }
}

/* Flat files count only where there is no profile, which would hold the same samples. */
static bool list_profiles(const char *folder, name_list *paths, struct error *error)
{
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);

    if (errno)
        return fail(error, "cannot open %s: %s", folder, strerror(errno));
    keep_matching(folder, &names, false, paths);
    if (!paths->count)
        keep_matching(folder, &names, true, paths);
    return paths->count ||
           fail(error, "there is no profile in %s; make one with: sonde record -- COMMAND",
                strcmp(folder, ".") ? folder : "this folder");
}

char *newest_profile(struct error *error)
{
    CLEANUP(name_list_deinit) name_list paths = {0};
    const char *newest = NULL;
    uint64_t newest_time = 0;
    struct stat status;

    if (!list_profiles(".", &paths, error))
        return stat("perf.data", &status) == 0 ? copy_text("perf.data") : NULL;
    vector_each (path, &paths) {
        uint64_t modified_ns = stat(*path, &status) == 0 ? modified_time(&status) : 0;
        if (modified_ns >= newest_time) {
            newest = *path;
            newest_time = modified_ns;
        }
    }
    return copy_text(base_name(newest));
}

/* One file's copy of a run. */
struct held_run {
    uint64_t identity;
    uint64_t completeness; /* the copy with the most is the one that is read */
    uint32_t file;
};

typedef VECTOR(struct held_run) held_runs;

struct job_stamp {
    uint64_t identity; /* zero for a file that does not begin with a rank */
    uint64_t started_us;
    char name[64];
};

/* What a look at a file shows, before it is read. */
struct preview {
    struct job_stamp job;
    held_runs runs;
};

/* A merged copy of a finished run lacks nothing, and has its names looked up. Of two copies of a
 * file that was still being recorded, the longer is the later. */
static uint64_t completeness_of(const struct profile *head, const struct run *run, const char *path)
{
    struct stat status = {0};

    if (is_merged(head))
        return run->flags & RUN_FINISHED ? UINT64_MAX : 0;
    stat(path, &status);
    return (uint64_t)status.st_size;
}

static struct preview preview_of(const char *path)
{
    CLEANUP(profile_deinit) struct profile head;
    struct preview preview = {0};

    profile_init(&head);
    if (!peek_at_runs(&head, path))
        return preview;
    vector_each (run, &head.runs)
        vector_push(&preview.runs,
                    {.identity = run->identity, .completeness = completeness_of(&head, run, path)});

    const struct run *first = head.runs.items;
    const char *job = profile_text(&head, first->job);
    if (first->flags & RUN_HAS_RANK) {
        preview.job.identity = XXH3_64bits_withSeed(job, strlen(job), first->rank_count) | 1;
        preview.job.started_us = first->started_us;
        snprintf(preview.job.name, sizeof preview.job.name, "%s", job);
    }
    return preview;
}

static void add_file(struct file_list *list, held_runs *runs, const char *path,
                     struct preview *preview, bool is_optional)
{
    uint32_t index = vector_push(&list->files, {.path = copy_text(path),
                                                .is_optional = is_optional,
                                                .run_count = preview->runs.count,
                                                .repeated_runs = preview->runs.count});

    vector_each (run, &preview->runs) {
        run->file = index;
        vector_push(runs, *run);
    }
}

char *folder_of_job(const char *folder, const char *job)
{
    AUTO_FREE char *name = safe_file_name(job);

    return format_text("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

static bool holds_rank_of(const char *path, const struct job_stamp *job)
{
    struct preview preview = preview_of(path);

    vector_deinit(&preview.runs);
    return preview.job.identity == job->identity;
}

/* Where jobs have shared a folder, a job's ranks may be partly in it and partly in the job's own
 * folder inside. Either one stands for them all. */
static void add_other_ranks(struct file_list *list, held_runs *runs, const char *folder,
                            const struct job_stamp *job)
{
    AUTO_FREE char *outer = format_text("%s/..", folder);
    AUTO_FREE char *inner = folder_of_job(folder, job->name);
    AUTO_FREE char *own = folder_of_job(outer, job->name);
    struct stat status;
    const char *other = stat(folder, &status) == 0 && path_is_file(own, &status) ? outer : inner;
    CLEANUP(name_list_deinit) name_list names = list_folder(other);

    vector_each (name, &names) {
        if (!starts_with(*name, RANK_FILE_PREFIX) || !ends_with(*name, PROFILE_SUFFIX))
            continue;
        AUTO_FREE char *path = format_text("%s/%s", other, *name);
        AUTO_FREE char *twin = format_text("%s/%s", folder, *name);
        struct preview preview = preview_of(path);
        if (preview.job.identity == job->identity && !holds_rank_of(twin, job))
            add_file(list, runs, path, &preview, true);
        vector_deinit(&preview.runs);
    }
}

static bool add_folder(struct file_list *list, held_runs *runs, const char *folder,
                       struct error *error)
{
    CLEANUP(name_list_deinit) name_list paths = {0};
    AUTO_VECTOR VECTOR(struct preview) previews = {0};
    struct job_stamp newest = {0};
    size_t stale = 0;

    if (!list_profiles(folder, &paths, error))
        return false;
    vector_each (path, &paths) {
        vector_push(&previews, preview_of(*path));
        if (vector_last(&previews)->job.started_us > newest.started_us)
            newest = vector_last(&previews)->job;
    }
    for (size_t i = 0; i < previews.count; i++) {
        struct preview *preview = &previews.items[i];
        if (newest.identity && preview->job.identity && preview->job.identity != newest.identity)
            stale++;
        else
            add_file(list, runs, paths.items[i], preview, true);
        vector_deinit(&preview->runs);
    }
    if (*newest.name)
        add_other_ranks(list, runs, folder, &newest);
    if (stale)
        say("left out: %s of an earlier job in %s", counted(stale, "file", "files").text, folder);
    return true;
}

static void choose_copies(struct file_list *list, const held_runs *runs)
{
    CLEANUP(map_deinit) struct map best_copy = {0}; /* by identity; an index plus one */

    for (uint32_t i = 0; i < runs->count; i++) {
        uint32_t best = map_get(&best_copy, runs->items[i].identity);
        if (!best || runs->items[i].completeness > runs->items[best - 1].completeness)
            map_put(&best_copy, runs->items[i].identity, i + 1);
    }
    vector_each (run, runs) {
        const struct held_run *best = &runs->items[map_get(&best_copy, run->identity) - 1];
        if (run == best) {
            map_put(&list->file_of_run, run->identity, run->file + 1);
            list->files.items[run->file].repeated_runs--;
        } else {
            /* Leaving this file out would silently cost a run that another could have given. */
            list->files.items[best->file].is_optional = false;
        }
    }
}

bool file_list_init(struct file_list *list, const char *const *paths, size_t count,
                    struct error *error)
{
    AUTO_VECTOR held_runs runs = {0};

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *file =
            is_folder(paths[i]) ? file_for_folder(paths[i]) : copy_text(paths[i]);
        if (file) {
            struct preview preview = preview_of(file);
            add_file(list, &runs, file, &preview, false);
            vector_deinit(&preview.runs);
        } else if (!add_folder(list, &runs, paths[i], error)) {
            return false;
        }
    }
    choose_copies(list, &runs);
    return true;
}

void file_list_deinit(struct file_list *list)
{
    vector_each (file, &list->files)
        free(file->path);
    vector_deinit(&list->files);
    map_deinit(&list->file_of_run);
}
