#include "session/live_file.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "session/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define SUFFIX ".sonde"
#define LARGEST_COMPARED (4 * KIB)
#define LONGEST_REMOVAL (3 * SECOND)

static bool is_device(const struct live_file *file)
{
    struct stat status;

    return fstat(file->copy.descriptor, &status) == 0 && S_ISCHR(status.st_mode);
}

static bool create_master(struct live_file *file, struct error *error)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *path = file->copy.path;

    file->absolute_path = here && *path != '/' ? format_text("%s/%s", here, path) : copy_text(path);
    file->master =
        is_device(file) ? fcntl(file->copy.descriptor, F_DUPFD_CLOEXEC, 0) : spool_create();
    return file->master >= 0 || fail(error, "cannot write %s: %s", path, strerror(errno));
}

bool live_file_init(struct live_file *file, const char *path, const struct output_rules *rules,
                    struct error *error)
{
    struct destination *copy = &file->copy;

    *file = (struct live_file){.master = -1, .replaced = -1};
    if (!destination_open(copy, path, rules, error))
        return false;
    if (!copy->is_in_place)
        file->replaced = open_regular(copy->path, &(struct stat){0});
    if (!copy->is_in_place && file->replaced < 0 && !destination_keep(copy, error))
        return false;
    copy->is_kept = false;
    return create_master(file, error);
}

bool live_file_init_dated(struct live_file *file, const char *folder, const char *name,
                          struct error *error)
{
    AUTO_FREE char *dated = dated_name(name);
    AUTO_FREE char *stem = format_text("%s%s%s", folder ? folder : "", folder ? "/" : "", dated);

    *file = (struct live_file){.master = -1, .replaced = -1};
    file->copy.descriptor = create_new_file(stem, "-", SUFFIX, &file->copy.path);
    if (file->copy.descriptor < 0)
        return fail(error, "cannot write %s: %s; choose another place with -o", file->copy.path,
                    strerror(errno));
    return create_master(file, error);
}

void live_file_deinit(struct live_file *file)
{
    if (!file->copy.path)
        return;
    destination_deinit(&file->copy);
    close_descriptor(&file->master);
    close_descriptor(&file->replaced);
    free(file->absolute_path);
    *file = (struct live_file){0};
}

static bool append_to_copy(struct live_file *file)
{
    struct stat status = {0};
    bool is_whole = copy_range(file->copy.descriptor, file->master, &file->copied_size,
                               file_size(file->master));
    int cause = errno;

    fstat(file->copy.descriptor, &status);
    file->modified_ns = modified_time(&status);
    errno = cause;
    return is_whole;
}

/* A pipe is written only at the end, since its reader could stall Sonde. */
static bool is_pipe(const struct live_file *file)
{
    return lseek(file->copy.descriptor, 0, SEEK_CUR) < 0;
}

bool live_file_take_header(struct live_file *file, struct error *error)
{
    return is_pipe(file) || append_to_copy(file) || fail(error, "%s", strerror(errno));
}

void live_file_begin(struct live_file *file)
{
    struct destination *copy = &file->copy;

    /* If this fails, the next update finds the copy missing. */
    if (!destination_keep(copy, &(struct error){0}))
        unlink(copy->temporary_path);
}

static bool copy_is_undisturbed(struct live_file *file)
{
    struct stat status;

    if (stat(file->copy.path, &status) != 0 || !descriptor_is_file(file->copy.descriptor, &status))
        return false;
    file->may_be_damaged |= modified_time(&status) != file->modified_ns;
    return status.st_size == file->copied_size;
}

/* Whether a file is empty or what remains of this one, as when the command has truncated it
 * or has put it away and back. Anything else is the command's own. */
static bool is_leftover(const struct live_file *file, const char *path)
{
    struct stat status;
    AUTO_CLOSE int found = open_regular(path, &status);
    char theirs[LARGEST_COMPARED];
    char ours[LARGEST_COMPARED];
    ssize_t size = read(found, theirs, MIN((size_t)file_size(file->master), sizeof theirs));

    if (size > 0 && descriptor_is_file(file->copy.descriptor, &status) && holds_profile(path))
        return true;
    return size >= 0 && pread(file->master, ours, (size_t)size, 0) == size &&
           memcmp(theirs, ours, (size_t)size) == 0;
}

/* Begins a new copy at `path`, or beside it if something else is there. */
static bool restart_copy(struct live_file *file, const char *path)
{
    const char *suffix = ends_with(path, SUFFIX) ? SUFFIX : "";
    AUTO_FREE char *stem = format_text("%.*s", (int)(strlen(path) - strlen(suffix)), path);
    char *new_path;

    if (is_leftover(file, path))
        unlink(path);
    int descriptor = create_new_file(stem, "-", suffix, &new_path);
    if (descriptor < 0) {
        free(new_path);
        return false;
    }
    file->has_moved |= strcmp(new_path, path) != 0;
    close_descriptor(&file->copy.descriptor);
    free(file->copy.path);
    file->copy.descriptor = descriptor;
    file->copy.path = new_path;
    file->copied_size = 0;
    file->missing_since_ns = 0;
    file->may_be_damaged = false;
    return true;
}

static bool restart_copy_in_own_folder(struct live_file *file)
{
    return restart_copy(file, file->copy.path) ||
           (errno == ENOENT && restart_copy(file, file->absolute_path));
}

/* A command that has removed the file may be emptying its folder, and would fail to remove that if
 * the file came back at once. */
static bool may_restart_copy(struct live_file *file)
{
    bool is_missing = access(file->copy.path, F_OK) != 0;

    if (!is_missing || !file->missing_since_ns)
        file->missing_since_ns = is_missing ? now() : 0;
    return !is_missing || now() > file->missing_since_ns + LONGEST_REMOVAL;
}

/* A folder that the command has removed is not made again until the end, since the command may be
 * about to make it itself. */
void live_file_update(struct live_file *file)
{
    off_t size = file_size(file->master);

    if (size == file->master_size && !file->missing_since_ns)
        return;
    spool_limit_memory(file->master, file->master_size, file->absolute_path);
    file->master_size = size;
    if (file->copy.is_in_place ? !is_pipe(file)
                               : copy_is_undisturbed(file) ||
                                     (may_restart_copy(file) && restart_copy_in_own_folder(file)))
        append_to_copy(file);
}

static bool finish_in_own_folder(struct live_file *file)
{
    AUTO_FREE char *folder = folder_of(file->absolute_path);

    if (copy_is_undisturbed(file) && !file->may_be_damaged)
        return append_to_copy(file);
    make_folders(folder, 0777, &(struct error){0});
    return restart_copy_in_own_folder(file) && append_to_copy(file);
}

bool live_file_finish(struct live_file *file, struct error *error)
{
    if (file->copy.is_in_place ? append_to_copy(file) : finish_in_own_folder(file)) {
        if (file->has_moved)
            say("another file has taken the name, so the output is saved as %s", file->copy.path);
        return true;
    }
    error_set(error, "cannot write %s: %s", file->copy.path, strerror(errno));
    AUTO_FREE char *refuge = format_text("%s/%s", temporary_folder(), base_name(file->copy.path));
    if (!file->copy.is_in_place && restart_copy(file, refuge) && append_to_copy(file))
        error_set(error, "%s; it is saved as %s", error->message, file->copy.path);
    return false;
}

char *live_file_restore_replaced(const struct live_file *file)
{
    struct stat status = {0};
    char *path;
    AUTO_CLOSE int restored = create_new_file(file->copy.path, "-", ".old", &path);

    fstat(file->replaced, &status);
    if (restored >= 0 && copy_range(restored, file->replaced, &(off_t){0}, status.st_size)) {
        futimens(restored, (struct timespec[]){status.st_atim, status.st_mtim});
        return path;
    }
    free(path);
    return NULL;
}
