#include "base/untrusted.h"

#include "base/file.h"
#include "base/old_systems.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MOST_LINKS 40
#define REFUSE_LINKS 4 /* RESOLVE_NO_SYMLINKS, from a header that old systems lack */

bool is_other_users(uid_t owner)
{
    return owner != 0 && geteuid() == 0;
}

static bool is_kernels(int handle)
{
    struct statfs system;

    return fstatfs(handle, &system) != 0 || system.f_type == PROC_SUPER_MAGIC ||
           system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
           system.f_type == TRACEFS_MAGIC;
}

static int walk(int from, const char *path, int flags, int *links_left);

static int follow(int folder, const char *name, int link, uid_t owner, int *links_left)
{
    char target[PATH_MAX] = "";

    /* The kernel makes those of /proc, and they lead straight to what the process has open. */
    if (is_kernels(link))
        return openat(folder, name, O_PATH | O_CLOEXEC);
    errno = ELOOP;
    if (is_other_users(owner) || --*links_left < 0 ||
        readlinkat(link, "", target, sizeof target - 1) < 0)
        return -1;
    return walk(folder, target, 0, links_left);
}

/* A name at a time, so that no link can be swapped in after it has been looked at. */
static int walk(int from, const char *path, int flags, int *links_left)
{
    AUTO_FREE char *names = copy_text(path);
    int handle = openat(from, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    struct stat status;

    for (char *rest = names, *name; handle >= 0 && (name = strtok_r(rest, "/", &rest));) {
        AUTO_CLOSE int folder = handle;
        handle = openat(folder, name, O_PATH | O_CLOEXEC | O_NOFOLLOW);
        if (fstat(handle, &status) == 0 && S_ISLNK(status.st_mode) &&
            (*rest || !(flags & O_NOFOLLOW))) {
            AUTO_CLOSE int link = handle;
            handle = follow(folder, name, link, status.st_uid, links_left);
        }
    }
    return handle;
}

/* Most paths have no link at all, which the kernel can tell in one call. */
static int find_as_root(const char *path, int flags)
{
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = O_PATH | O_CLOEXEC, .resolve = REFUSE_LINKS};
    int handle = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);

    return handle >= 0 || errno == ENOENT ? handle
                                          : walk(AT_FDCWD, path, flags, &(int){MOST_LINKS});
}

int open_untrusted(const char *path, int flags, struct stat *status)
{
    AUTO_CLOSE int handle =
        geteuid() == 0 ? find_as_root(path, flags) : open(path, O_PATH | O_CLOEXEC | flags);

    return handle < 0 || is_kernels(handle) ? -1 : reopen_regular(handle, status);
}

bool is_public(const char *path, const struct stat *file)
{
    AUTO_FREE char *plain = realpath(path, NULL);
    struct stat status;

    if (!plain || lstat(plain, &status) != 0 || status.st_dev != file->st_dev ||
        status.st_ino != file->st_ino || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(plain, '/')) != plain;) {
        *slash = '\0';
        if (lstat(plain, &status) != 0 || !S_ISDIR(status.st_mode) || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}
