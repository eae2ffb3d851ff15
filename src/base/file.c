#include "base/file.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/param.h>
#include <unistd.h>

#define SMALLEST_READ (4 * KIB)
#define COPY_BUFFER_SIZE (32 * KIB)

void close_descriptor(int *descriptor)
{
    int cause = errno;

    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = cause;
}

void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

int open_regular(const char *path, struct stat *status)
{
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);

    return handle < 0 ? -1 : reopen_regular(handle, status);
}

int reopen_regular(int handle, struct stat *status)
{
    char same_file[64];

    if (fstat(handle, status) != 0)
        return -1;
    if (!S_ISREG(status->st_mode)) {
        errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    snprintf(same_file, sizeof same_file, "/proc/self/fd/%d", handle);
    return open(same_file, O_RDONLY | O_CLOEXEC);
}

bool read_rest(int descriptor, size_t most, char_vector *contents)
{
    while (contents->count <= most) {
        vector_reserve(contents, contents->count + SMALLEST_READ);
        char *end = contents->items + contents->count;
        size_t room = MIN(contents->capacity - contents->count - 1, most - contents->count) + 1;
        ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, end, room));
        if (size <= 0) {
            *end = '\0';
            return size == 0;
        }
        contents->count += (size_t)size;
    }
    errno = EFBIG;
    return false;
}

bool read_file(const char *path, char_vector *contents)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    contents->count = 0;
    return descriptor >= 0 && read_rest(descriptor, SIZE_MAX, contents);
}

long read_number(const char *path, long if_unreadable)
{
    AUTO_VECTOR char_vector text = {0};

    return read_file(path, &text) && text.count ? strtol(text.items, NULL, 10) : if_unreadable;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

name_list list_folder(const char *path)
{
    DIR *folder = opendir(path);
    name_list names = {0};

    if (!folder)
        return names;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (*entry->d_name != '.')
            vector_push(&names, copy_text(entry->d_name));
    }
    closedir(folder);
    vector_sort(&names, compare_names);
    errno = 0;
    return names;
}

void name_list_deinit(name_list *names)
{
    vector_each (name, names)
        free(*name);
    vector_deinit(names);
}

char *find_name_in_folder(const char *path, const char *name)
{
    AUTO_CLOSEDIR DIR *folder = *name == '.' ? NULL : opendir(path);

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strcasecmp(entry->d_name, name) == 0)
            return copy_text(entry->d_name);
    }
    return NULL;
}

char *path_from_program(const char *relative)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *joined = format_text("%s/%s", program ? dirname(program) : ".", relative);
    char *plain = realpath(joined, NULL);

    return plain ? plain : copy_text(joined);
}

size_t write_most(int descriptor, const void *data, size_t size)
{
    size_t done = 0;

    for (ssize_t written; done < size; done += (size_t)written) {
        written = TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, size - done));
        if (written < 0)
            break;
    }
    return done;
}

bool write_all(int descriptor, const void *data, size_t size)
{
    return write_most(descriptor, data, size) == size;
}

bool copy_range(int to, int from, off_t *offset, off_t end)
{
    char buffer[COPY_BUFFER_SIZE];

    while (*offset < end) {
        ssize_t size = pread(from, buffer, MIN(sizeof buffer, (size_t)(end - *offset)), *offset);
        if (size <= 0)
            return false;
        size_t written = write_most(to, buffer, (size_t)size);
        *offset += (off_t)written;
        if (written < (size_t)size)
            return false;
    }
    return true;
}

off_t file_size(int descriptor)
{
    struct stat status;

    return fstat(descriptor, &status) == 0 ? status.st_size : 0;
}

int create_new_file(const char *stem, const char *separator, const char *suffix, char **path)
{
    *path = format_text("%s%s", stem, suffix);
    for (unsigned copy = 1;; copy++) {
        int descriptor = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
        free(*path);
        *path = format_text("%s%s%u%s", stem, separator, copy, suffix);
    }
}

int create_hidden_file(const char *beside, char **path)
{
    const char *name = base_name(beside);

    *path = format_text("%.*s.%.200s.XXXXXX", (int)(name - beside), beside, name);
    return mkostemp(*path, O_CLOEXEC);
}

char *folder_of(const char *path)
{
    AUTO_FREE char *copy = copy_text(path);

    return copy_text(dirname(copy));
}

static bool is_same_file(const struct stat *first, const struct stat *second)
{
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

bool path_is_file(const char *path, const struct stat *file)
{
    struct stat status;

    return stat(path, &status) == 0 && is_same_file(&status, file);
}

bool descriptor_is_file(int descriptor, const struct stat *file)
{
    struct stat status;

    return fstat(descriptor, &status) == 0 && is_same_file(&status, file);
}

bool make_folders(const char *path, mode_t mode, struct error *error)
{
    AUTO_FREE char *prefix = format_text("%s/", path);

    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, mode) != 0 && errno != EEXIST)
            return fail(error, "cannot make the folder %s: %s", path, strerror(errno));
        *slash = '/';
    }
    return true;
}

uint64_t modified_time(const struct stat *status)
{
    return nanoseconds_of(status->st_mtim);
}
