#include "formats/profile_file.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/limits.h"
#include "profile/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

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

static const char *path_to_open(const char *path)
{
    return strcmp(path, "-") == 0 ? "/dev/stdin" : path;
}

/* A pipe is welcome, as in `sonde report <(zcat stacks.gz)`. */
static bool contents_init(struct file_contents *contents, const char *path, struct error *error)
{
    /* Standard input cannot be opened again if it is a socket, or another user's pipe. */
    AUTO_CLOSE int file = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char_vector piped = {0};

    if (file < 0 && errno == ENOENT)
        return fail(error, "%s does not exist", path);
    if (file < 0 || fstat(file, &contents->status) != 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    if (S_ISFIFO(contents->status.st_mode) || S_ISSOCK(contents->status.st_mode)) {
        bool is_read = read_rest(file, LARGEST_PIPED_FILE, &piped);
        contents->status.st_mtim = timespec_of(read_clock(CLOCK_REALTIME));
        contents->bytes = (struct bytes){.data = (uint8_t *)piped.items, .size = piped.count};
        if (!is_read)
            return fail(error, "cannot read %s: %s; a pipe may give at most %zu MiB", path,
                        strerror(errno), LARGEST_PIPED_FILE / MIB);
    } else if (!S_ISREG(contents->status.st_mode)) {
        return fail(error, "%s is not a file", path);
    } else if (contents->status.st_size) {
        void *data = mmap(NULL, (size_t)contents->status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (data == MAP_FAILED)
            return fail(error, "cannot read %s: %s", path, strerror(errno));
        contents->bytes = (struct bytes){.data = data, .size = (size_t)contents->status.st_size};
        contents->is_mapped = true;
    }
    return contents->bytes.size || fail(error, "%s is empty", path);
}

static bool import_sonde(struct profile *profile, const struct foreign_file *file,
                         struct error *error)
{
    return profile_read(profile, file->contents, error);
}

const struct format sonde_format = {
    .name = "sonde", .recognize = is_sonde_file, .import = import_sonde};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t identity_of_file(const struct format *format, const struct foreign_file *file)
{
    uint64_t seed = format->is_undated ? hash_text(base_name(file->path), file->modified_ns) : 0;

    return XXH3_64bits_withSeed(file->contents.data, file->contents.size, seed);
}

/* A stored run with no identity is known by where and when it began, or failing that by its file.
 */
static void identify_runs(struct profile *profile, const struct format *format,
                          const struct foreign_file *file)
{
    uint64_t of_file = 0;

    for (uint32_t id = 0; id < profile->runs.count; id++) {
        struct run *run = &profile->runs.items[id];
        if (format == &sonde_format && run->identity)
            continue;
        if (format == &sonde_format && run->started_us) {
            uint64_t place = hash_text(profile_text(profile, run->host), run->rank);
            run->identity = hash_text(profile_text(profile, run->command), place + run->started_us);
        } else {
            of_file = of_file ? of_file : identity_of_file(format, file);
            run->identity = of_file + id;
        }
    }
}

static bool refuse(const struct foreign_file *file, struct error *error)
{
    if (file->contents.size >= SELFMAG && memcmp(file->contents.data, ELFMAG, SELFMAG) == 0)
        return fail(error, "is a program, not a profile; to profile it: sonde record -- %s",
                    file->path);
    return fail(error, NOT_A_PROFILE);
}

bool parse_profile(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    const struct format *format = format_of(file->contents);

    if (!format)
        return refuse(file, error);
    if (!format->import(profile, file, error) || !profile_check_limits(profile, error))
        return false;
    identify_runs(profile, format, file);
    return true;
}

static struct foreign_file file_with(const struct file_contents *contents, const char *path)
{
    return (struct foreign_file){
        .contents = contents->bytes, .path = path, .modified_ns = modified_time(&contents->status)};
}

bool read_profile(struct profile *profile, const char *path, const struct search *search,
                  struct error *error)
{
    CLEANUP(contents_deinit) struct file_contents contents = {0};

    if (!contents_init(&contents, path, error))
        return false;
    struct foreign_file file = file_with(&contents, path);
    if (search) {
        file.sysroot = search->sysroot;
        file.kallsyms = search->kallsyms;
        file.vmlinux = search->vmlinux;
    }
    if (!parse_profile(profile, &file, error))
        return fail(error, "%s %s", path, error->message);
    profile_scale_multiplexed(profile);
    return true;
}

static bool is_file_of(const struct format *format, const char *path)
{
    CLEANUP(contents_deinit) struct file_contents contents = {0};
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           contents_init(&contents, path, &(struct error){0}) && format->recognize(contents.bytes);
}

char *file_for_folder(const char *folder)
{
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);

    /* Beside Sonde's own profiles, a database is an export of them. */
    vector_each (name, &names) {
        if (ends_with(*name, ".sonde"))
            return NULL;
    }
    for (const struct format *const *format = formats; *format; format++) {
        if (!(*format)->file_in_folder)
            continue;
        char *path = format_text("%s%s%s", folder, ends_with(folder, "/") ? "" : "/",
                                 (*format)->file_in_folder);
        if (is_file_of(*format, path))
            return path;
        free(path);
    }
    return NULL;
}

bool peek_at_runs(struct profile *profile, const char *path)
{
    CLEANUP(contents_deinit) struct file_contents contents = {0};
    struct stat status;
    struct error unneeded;

    if (stat(path_to_open(path), &status) != 0 || !S_ISREG(status.st_mode) ||
        !contents_init(&contents, path, &unneeded))
        return false;
    struct foreign_file file = file_with(&contents, path);
    const struct format *format = format_of(file.contents);
    if (!format || (format == &sonde_format && !profile_read_runs(profile, file.contents)))
        return false;
    if (format != &sonde_format)
        vector_resize(&profile->runs, 1);
    identify_runs(profile, format, &file);
    return true;
}
