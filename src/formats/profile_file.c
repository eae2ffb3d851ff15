#include "formats/profile_file.h"

#include "base/file.h"
#include "formats/perf_import.h"
#include "profile/limits.h"
#include "profile/reader.h"
#include "sources/perf/data.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_PIPED_FILE (1000 * MIB)

struct file_contents {
    struct bytes bytes;
    bool is_mapped;
    struct stat status;
};

static void contents_deinit(struct file_contents *contents)
{
    if (contents->is_mapped)
        munmap((void *)contents->bytes.data, contents->bytes.size);
    else
        free((void *)contents->bytes.data);
}

/* A pipe is welcome, as in `sonde report <(zcat stacks.gz)`. */
static bool contents_init(struct file_contents *contents, const char *path, struct error *error)
{
    AUTO_CLOSE int file =
        open(strcmp(path, "-") ? path : "/dev/stdin", O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char_vector piped = {0};

    if (file < 0 && errno == ENOENT)
        return fail(error, "%s does not exist", path);
    if (file < 0 || fstat(file, &contents->status) != 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    if (S_ISFIFO(contents->status.st_mode)) {
        bool is_read = read_rest(file, LARGEST_PIPED_FILE, &piped);
        contents->bytes = (struct bytes){(uint8_t *)piped.items, piped.count};
        if (!is_read)
            return fail(error, "cannot read %s: %s; a pipe may give at most %zu MiB", path,
                        strerror(errno), LARGEST_PIPED_FILE / MIB);
    } else if (!S_ISREG(contents->status.st_mode)) {
        return fail(error, "%s is not a file", path);
    } else if (contents->status.st_size) {
        void *data = mmap(NULL, (size_t)contents->status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (data == MAP_FAILED)
            return fail(error, "cannot read %s: %s", path, strerror(errno));
        contents->bytes = (struct bytes){data, (size_t)contents->status.st_size};
        contents->is_mapped = true;
    }
    return contents->bytes.size || fail(error, "%s is empty", path);
}

static bool parse_by_content(struct profile *profile, const struct foreign_file *file,
                             const char *sysroot, struct error *error)
{
    if (is_sonde_file(file->contents))
        return profile_read(profile, file->contents, error);
    if (is_perf_data(file->contents))
        return import_perf_data(profile, file->contents, sysroot, error);
    for (const struct format *const *format = formats; *format; format++) {
        if ((*format)->recognize && (*format)->recognize(file->contents))
            return (*format)->import(profile, file, error);
    }
    if (file->contents.size >= SELFMAG && memcmp(file->contents.data, ELFMAG, SELFMAG) == 0)
        return fail(error, "is a program, not a profile; to profile it: sonde record -- %s",
                    file->path);
    return fail(error,
                "is not a profile: it is in neither Sonde's format nor another that Sonde reads");
}

bool parse_profile(struct profile *profile, const struct foreign_file *file, const char *sysroot,
                   struct error *error)
{
    return parse_by_content(profile, file, sysroot, error) && profile_check_limits(profile, error);
}

bool read_profile(struct profile *profile, const char *path, const char *sysroot,
                  struct error *error)
{
    CLEANUP(contents_deinit) struct file_contents contents = {0};

    if (!contents_init(&contents, path, error))
        return false;
    if (!parse_profile(
            profile, &(struct foreign_file){contents.bytes, path, modified_time(&contents.status)},
            sysroot, error))
        return fail(error, "%s %s", path, error->message);
    profile_scale_multiplexed(profile);
    return true;
}
