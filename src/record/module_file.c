#include "record/module_file.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "symbols/perf_cache.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#define DELETED_SUFFIX " (deleted)"

bool is_anonymous_memory(const char *path)
{
    if (*path != '/')
        return strcmp(path, "[vdso]") != 0 && strcmp(path, "[vsyscall]") != 0;
    return starts_with(path, "//anon") || starts_with(path, "/anon_hugepage") ||
           starts_with(path, "/dev/zero") || starts_with(path, "/SYSV");
}

bool is_memory_file(const char *path)
{
    return starts_with(path, "/memfd:");
}

char *path_before_deletion(const char *mapped_path)
{
    char *path = copy_text(mapped_path);

    if (ends_with(path, DELETED_SUFFIX))
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
    return path;
}

/* Takes over `path`. */
static struct module_file file_at(char *path)
{
    struct module_file file = {.path = path};

    if (stat(path, &file.status) == 0 && S_ISREG(file.status.st_mode))
        return file;
    free(path);
    return (struct module_file){0};
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* An overlay may give a file two inode numbers, so the name must do, unless the file has changed
 * since it was mapped. A change that is dated in the future is a file server's clock. */
static bool may_be_mapped_file(const struct module_file *file, const struct mapping_record *mapping,
                               uint64_t mapped_at_ns)
{
    bool is_same_inode = file->status.st_ino == mapping->inode;
    uint64_t changed =
        is_same_inode ? modified_time(&file->status) : nanoseconds_of(file->status.st_ctim);

    return mapping->build_id.size || changed <= mapped_at_ns ||
           changed > read_clock(CLOCK_REALTIME);
}

static struct module_file keep_if(struct module_file file, bool is_wanted)
{
    if (is_wanted)
        return file;
    free(file.path);
    return (struct module_file){0};
}

static struct module_file find_by_name(uint32_t tid, const struct mapping_record *mapping,
                                       uint64_t mapped_at_ns)
{
    struct module_file theirs = file_at(format_text("/proc/%u/root%s", tid, mapping->path));
    struct module_file ours = file_at(copy_text(mapping->path));
    struct module_file file = ours;

    if (theirs.path && !(ours.path && is_same_file(&ours.status, &theirs.status))) {
        free(ours.path);
        file = theirs;
    } else {
        file = keep_if(ours, theirs.path || mapping->build_id.size ||
                                 ours.status.st_ino == mapping->inode);
        free(theirs.path);
    }
    return keep_if(file, file.path && may_be_mapped_file(&file, mapping, mapped_at_ns));
}

static bool links_to(const char *link, const struct mapping_record *mapping)
{
    AUTO_FREE char *path = path_before_deletion(mapping->path);
    char target[PATH_MAX];
    ssize_t length = readlink(link, target, sizeof target - 1);

    target[length > 0 ? length : 0] = '\0';
    return starts_with(target, path) && strcmp(target + strlen(path), DELETED_SUFFIX) == 0;
}

static struct module_file try_link(char *link, const struct mapping_record *mapping)
{
    struct module_file file = file_at(link);

    return keep_if(file, file.path && links_to(file.path, mapping) &&
                             (mapping->build_id.size || file.status.st_ino == mapping->inode));
}

static struct module_file find_among_descriptors(uint32_t tid, const struct mapping_record *mapping)
{
    AUTO_FREE char *path = format_text("/proc/%u/fd", tid);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    struct module_file file = {0};

    for (struct dirent *entry; folder && !file.path && (entry = readdir(folder));)
        file = try_link(format_text("%s/%s", path, entry->d_name), mapping);
    return file;
}

const char *path_in_own_root(uint32_t tid, const char *path)
{
    AUTO_FREE char *link = format_text("/proc/%u/root", tid);
    char root[PATH_MAX];
    ssize_t length = readlink(link, root, sizeof root);

    return length > 1 && strncmp(path, root, (size_t)length) == 0 && path[length] == '/'
               ? path + length
               : path;
}

struct module_file find_executable(uint32_t tid)
{
    return file_at(format_text("/proc/%u/exe", tid));
}

struct module_file find_mapped_file(uint32_t tid, const struct mapping_record *mapping,
                                    uint64_t mapped_at_ns)
{
    struct module_file file = {0};

    if (!ends_with(mapping->path, DELETED_SUFFIX))
        file = find_by_name(tid, mapping, mapped_at_ns);
    if (!file.path)
        file = try_link(format_text("/proc/%u/exe", tid), mapping);
    if (!file.path)
        file = try_link(format_text("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
                                    mapping->start + mapping->size),
                        mapping);
    return file.path ? file : find_among_descriptors(tid, mapping);
}

struct module_file find_recorded_file(const char *sysroot, const struct mapping_record *mapping,
                                      uint64_t ended_ns)
{
    AUTO_FREE char *build_id = hexadecimal(mapping->build_id.data, mapping->build_id.size);
    struct module_file file = {0};

    if (sysroot)
        file = file_at(format_text("%s%s", sysroot, mapping->path));
    char *kept_by_perf = file.path ? NULL : perf_cache_path(build_id, "elf");
    if (kept_by_perf)
        file = file_at(kept_by_perf);
    if (file.path)
        return file;
    file = file_at(copy_text(mapping->path));
    /* A program that is built again often gets the inode that it had. */
    return keep_if(file, mapping->build_id.size || (file.status.st_ino == mapping->inode &&
                                                    modified_time(&file.status) <= ended_ns));
}
