#include "session/rank_file.h"

#include "base/file.h"
#include "base/file_lock.h"
#include "base/text.h"
#include "formats/file_list.h"
#include "formats/profile_file.h"
#include "session/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void rank_file_deinit(struct rank_file *file)
{
    struct stat status;

    if (file->path && stat(file->path, &status) == 0 && !status.st_size)
        unlink(file->path);
    free(file->folder);
    free(file->path);
    free(file->earlier_folder);
}

static char *rank_path(const char *folder, uint32_t rank)
{
    return format_text("%s/" RANK_FILE_PREFIX "%u.sonde", folder, rank);
}

/* Succeeds with no path in `file` if the name is another's. */
static bool try_folder(struct rank_file *file, const char *folder, uint32_t rank,
                       struct error *error)
{
    AUTO_FREE char *path = rank_path(folder, rank);

    if (!make_folders(folder, 0777, error))
        return false;
    AUTO_CLOSE int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno == EEXIST || fail(error, "cannot write %s: %s", path, strerror(errno));
    file->folder = copy_text(folder);
    file->path = copy_text(path);
    return true;
}

/* Tries STEM + SUFFIX, then STEM-2 + SUFFIX and so on, since a job may record twice under one name.
 */
static bool take_first_free(struct rank_file *file, const char *stem, const char *suffix,
                            uint32_t rank, struct error *error)
{
    for (unsigned number = 1; !file->path; number++) {
        AUTO_FREE char *folder = number > 1 ? format_text("%s-%u%s", stem, number, suffix)
                                            : format_text("%s%s", stem, suffix);
        if (!try_folder(file, folder, rank, error))
            return false;
    }
    return true;
}

/* Moves the rank's profile of an earlier job to that job's own folder, which it gives; or NULL if
 * there is none, or it is still being recorded. The lock also picks one of several who would.
 * Where there are no locks, a recorder whose file is taken away writes it again beside this one. */
static char *move_earlier_profile(const char *folder, uint32_t rank)
{
    CLEANUP(profile_deinit) struct profile head;
    CLEANUP(rank_file_deinit) struct rank_file moved = {0};
    AUTO_FREE char *path = rank_path(folder, rank);
    AUTO_CLOSE int descriptor = holds_profile(path) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct stat status;

    profile_init(&head);
    if (descriptor < 0 || !try_to_lock(descriptor) || fstat(descriptor, &status) != 0 ||
        !path_is_file(path, &status) || !status.st_size)
        return NULL;
    const char *job = peek_at_runs(&head, path) ? profile_text(&head, head.runs.items[0].job) : "";
    AUTO_FREE char *stem = folder_of_job(folder, job);
    if (!take_first_free(&moved, stem, "", rank, &(struct error){0}) ||
        rename(path, moved.path) != 0)
        return NULL;
    return copy_text(moved.folder);
}

bool rank_file_init(struct rank_file *file, const struct job_place *job, const char *chosen_folder,
                    const char *program, struct error *error)
{
    *file = (struct rank_file){0};
    if (!chosen_folder) {
        AUTO_FREE char *name = safe_file_name(base_name(program));
        AUTO_FREE char *stem = *job->name ? format_text("%s-%s", name, job->name)
                                          : format_text("%s-%d", name, getppid());
        return take_first_free(file, stem, ".sonde", job->rank, error);
    }
    file->earlier_folder = move_earlier_profile(chosen_folder, job->rank);
    if (!try_folder(file, chosen_folder, job->rank, error))
        return false;
    file->was_crowded_out = !file->path;
    AUTO_FREE char *stem = folder_of_job(chosen_folder, job->name);
    return take_first_free(file, stem, "", job->rank, error);
}
