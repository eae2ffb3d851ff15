#include "formats/reading.h"

#include "base/console.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/profile_file.h"
#include "profile/figures.h"
#include "profile/merge.h"
#include "profile/reader.h"

#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#define PROFILE_SUFFIX ".sonde"
#define HEAD_SIZE (16 * KIB)
#define MOST_DECODERS 16
#define MOST_NAMED_GAPS 20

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
        return NULL;
    vector_each (path, &paths) {
        uint64_t time = stat(*path, &status) == 0 ? modified_time(&status) : 0;
        if (time >= newest_time) {
            newest = *path;
            newest_time = time;
        }
    }
    return copy_text(base_name(newest));
}

struct job_stamp {
    uint64_t identity; /* zero for a file that is not one rank */
    uint64_t started;
};

/* A recording writes its run before anything else. */
static struct job_stamp peek_at_job(const char *path)
{
    CLEANUP(profile_deinit) struct profile head;
    AUTO_CLOSE int file = open_regular(path, &(struct stat){0});
    uint8_t bytes[HEAD_SIZE];
    ssize_t size = file < 0 ? 0 : read(file, bytes, sizeof bytes);
    struct error unneeded;

    profile_init(&head);
    if (size <= 0 || !profile_read(&head, (struct bytes){bytes, (size_t)size}, &unneeded) ||
        !(head.runs.items->flags & RUN_HAS_RANK))
        return (struct job_stamp){0};
    const char *job = profile_text(&head, head.runs.items->job);
    return (struct job_stamp){XXH3_64bits_withSeed(job, strlen(job), head.runs.items->rank_count) |
                                  1,
                              head.runs.items->started};
}

static bool list_folder_files(file_list *files, const char *folder, struct error *error)
{
    CLEANUP(name_list_deinit) name_list paths = {0};
    AUTO_VECTOR VECTOR(struct job_stamp) stamps = {0};
    struct job_stamp newest = {0};
    size_t stale = 0;

    if (!list_profiles(folder, &paths, error))
        return false;
    vector_each (path, &paths) {
        vector_push(&stamps, peek_at_job(*path));
        newest = vector_last(&stamps)->started > newest.started ? *vector_last(&stamps) : newest;
    }
    for (size_t i = 0; i < paths.count; i++) {
        if (newest.identity && stamps.items[i].identity &&
            stamps.items[i].identity != newest.identity)
            stale++;
        else
            vector_push(files, {copy_text(paths.items[i]), true});
    }
    if (stale)
        say("left out: %s of an earlier job in %s", counted(stale, "file", "files").text, folder);
    return true;
}

bool list_files(file_list *files, const char *const *paths, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_folder(paths[i]))
            vector_push(files, {copy_text(paths[i]), false});
        else if (!list_folder_files(files, paths[i], error))
            return false;
    }
    return true;
}

void file_list_deinit(file_list *files)
{
    vector_each (file, files)
        free(file->path);
    vector_deinit(files);
}

struct decoder {
    const struct listed_file *file;
    const char *sysroot;
    struct profile part;
    struct error error;
    bool is_read;
    bool has_thread;
    pthread_t thread;
};

static void *decode(void *context)
{
    struct decoder *decoder = context;

    decoder->is_read =
        read_profile(&decoder->part, decoder->file->path, decoder->sysroot, &decoder->error);
    return NULL;
}

static bool take_part(struct profile *whole, struct decoder *decoder, bool is_alone,
                      struct error *error)
{
    *error = decoder->error;
    if (!decoder->is_read && decoder->file->is_optional)
        say("left out: %s", error->message);
    if (!decoder->is_read)
        return decoder->file->is_optional;
    vector_each (run, &decoder->part.runs) {
        if (!(run->flags & RUN_FINISHED)) {
            say("%s is unfinished: it is still being recorded, its recorder was killed, or it was "
                "cut short. It covers at most the first %s",
                decoder->file->path, time_figure(run->elapsed, run->elapsed).text);
            break;
        }
    }
    if (is_alone) {
        struct profile empty = *whole;
        *whole = decoder->part;
        decoder->part = empty;
    } else {
        profile_merge(whole, &decoder->part);
    }
    return true;
}

bool read_files(struct profile *whole, const struct listed_file *files, size_t count,
                const char *sysroot, const struct reading_watcher *watcher, struct error *error)
{
    size_t cores = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    size_t width = cores < MOST_DECODERS ? cores + 1 : MOST_DECODERS;
    AUTO_FREE struct decoder *decoders = allocate(width, sizeof *decoders);
    bool is_well = true;

    for (size_t done = 0, begun = 0; done < begun || (is_well && done < count); done++) {
        for (; is_well && begun < MIN(count, done + width); begun++) {
            struct decoder *next = &decoders[begun % width];
            *next = (struct decoder){.file = &files[begun], .sysroot = sysroot};
            profile_init(&next->part);
            next->part.may_sum = whole->may_sum;
            next->has_thread = count > 1 && pthread_create(&next->thread, NULL, decode, next) == 0;
        }
        struct decoder *decoder = &decoders[done % width];
        if (decoder->has_thread)
            pthread_join(decoder->thread, NULL);
        else
            decode(decoder);
        is_well = is_well && take_part(whole, decoder, count == 1, error) &&
                  (!watcher || watcher->take(watcher->context, done + 1, error));
        profile_deinit(&decoder->part);
    }
    return is_well;
}

bool check_whole(const struct profile *profile, struct error *error)
{
    AUTO_VECTOR VECTOR(uint64_t) ranks = {0};
    AUTO_VECTOR char_vector missing = {0};
    uint64_t expected = 0;
    size_t gaps = 0;

    vector_each (run, &profile->runs) {
        if (run->flags & RUN_HAS_RANK)
            vector_push(&ranks, run->rank);
        expected = MAX(expected, run->rank_count);
    }
    vector_push(&ranks, expected);
    vector_sort_by_key(&ranks);
    for (uint64_t i = 0, next = 0; i < ranks.count; next = ranks.items[i++] + 1) {
        if (ranks.items[i] <= next || gaps++ >= MOST_NAMED_GAPS)
            continue;
        text_format(&missing, "%s%zu", missing.count ? ", " : "", (size_t)next);
        if (ranks.items[i] > next + 1)
            text_format(&missing, "-%zu", (size_t)ranks.items[i] - 1);
    }
    if (gaps)
        say("ranks that are missing: %s%s", missing.items,
            gaps > MOST_NAMED_GAPS ? " and more" : "");
    return profile->runs.count || fail(error, "none of the profiles can be read");
}
