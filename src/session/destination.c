#include "session/destination.h"

#include "base/file.h"
#include "base/file_lock.h"
#include "base/text.h"
#include "formats/format.h"
#include "profile/reader.h"
#include "sources/perf/data.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define MOST_LINKS 40

bool holds_profile(const char *path)
{
    AUTO_CLOSE int file = open_regular(path, &(struct stat){0});
    uint8_t start[16];
    ssize_t size = file < 0 ? 0 : read(file, start, sizeof start);

    return size > 0 && is_sonde_file((struct bytes){.data = start, .size = (size_t)size});
}

/* Recognition goes by a file's start, and would take any gzip file for pprof's. */
static bool can_import(const struct format *format, struct bytes contents)
{
    CLEANUP(profile_deinit) struct profile profile;
    struct foreign_file file = {.contents = contents, .path = ""};

    profile_init(&profile);
    return format->import(&profile, &file, &(struct error){0});
}

static bool is_recording(struct bytes contents, const struct format *written)
{
    if (is_sonde_file(contents) || is_perf_data(contents))
        return true;
    for (const struct format *const *format = formats; *format; format++) {
        if (!(*format)->recognize || !(*format)->recognize(contents))
            continue;
        if (*format != written)
            return can_import(*format, contents);
        return written->is_from_other_tool && written->is_from_other_tool(contents);
    }
    return false;
}

static bool check_not_recording(const char *path, const struct format *written, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int file = open_regular(path, &status);
    void *data =
        file < 0 ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);

    if (data == MAP_FAILED)
        return fail(error, "cannot see whether %s is a profile: %s; give -o another name", path,
                    strerror(errno));
    bool is_profile =
        is_recording((struct bytes){.data = data, .size = (size_t)status.st_size}, written);
    munmap(data, (size_t)status.st_size);
    return !is_profile ||
           fail(error, "%s is a profile, and this would replace it; give -o another name", path);
}

static bool is_read_from(const struct stat *file, const char *input)
{
    if (path_is_file(strcmp(input, "-") == 0 ? "/dev/stdin" : input, file))
        return true;
    CLEANUP(name_list_deinit) name_list names = list_folder(input);
    vector_each (name, &names) {
        AUTO_FREE char *path = format_text("%s/%s", input, *name);
        if (ends_with(path, ".sonde") && path_is_file(path, file))
            return true;
    }
    return false;
}

static bool check_not_input(const char *path, const struct stat *file, const text_vector *inputs,
                            struct error *error)
{
    for (size_t i = 0; inputs && S_ISREG(file->st_mode) && i < inputs->count; i++) {
        if (is_read_from(file, inputs->items[i]))
            return fail(error, "%s is also an input, and would be lost; give -o another name",
                        path);
    }
    return true;
}

bool destination_check(const char *path, const struct output_rules *rules, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return errno == ENOENT || fail(error, "cannot write %s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return fail(error, "%s is a folder; give -o the name of a file", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is not a file; give -o another name", path);
    if (!check_not_input(path, &status, rules->inputs, error))
        return false;
    if (!status.st_size)
        return true;
    if (!rules->is_profile)
        return check_not_recording(path, rules->format, error);
    return holds_profile(path) || fail(error,
                                       "%s exists and is not a .sonde file, so it will not be "
                                       "replaced; give -o another name",
                                       path);
}

static bool is_in_procfs(const char *path)
{
    AUTO_FREE char *folder = folder_of(path);
    struct statfs system;

    return statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Stops at a link in /proc, which stands for an open file rather than for a name. */
static char *follow_links(const char *start)
{
    char *path = copy_text(start);
    char target[PATH_MAX];

    for (int links = 0; links < MOST_LINKS; links++) {
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0 || is_in_procfs(path))
            break;
        int kept = *target == '/' ? 0 : (int)(base_name(path) - path);
        char *next = format_text("%.*s%.*s", kept, path, (int)length, target);
        free(path);
        path = next;
    }
    return path;
}

/* The descriptor by which this process already writes to a file, or -1. Opening the file again
 * would give it a second position, and the two would write over each other. */
static int find_own_descriptor(const char *path, const struct stat *file)
{
    uint64_t number;
    bool names_descriptor = parse_integer(base_name(path), &number) && is_in_procfs(path);
    const int candidates[] = {names_descriptor ? (int)number : -1, STDOUT_FILENO, STDERR_FILENO};

    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (descriptor_is_file(candidates[i], file))
            return candidates[i];
    }
    return -1;
}

static bool open_in_place(struct destination *destination, const char *path, int own_descriptor,
                          const struct stat *file, const struct output_rules *rules,
                          struct error *error)
{
    destination->is_in_place = true;
    if (!check_not_input(path, file, rules->inputs, error))
        return false;
    if (rules->is_profile && S_ISREG(file->st_mode) && file->st_size)
        return fail(error, "%s is open and not empty, and a profile must begin its file", path);
    destination->descriptor = own_descriptor >= 0
                                  ? fcntl(own_descriptor, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    if (destination->descriptor < 0)
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    if (rules->is_profile && isatty(destination->descriptor))
        return fail(error, "%s is a terminal; give -o the name of a file", path);
    return true;
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

bool destination_open(struct destination *destination, const char *path,
                      const struct output_rules *rules, struct error *error)
{
    struct stat file;
    bool exists = stat(path, &file) == 0;

    *destination = (struct destination){.descriptor = -1, .path = follow_links(path)};
    int own_descriptor = exists ? find_own_descriptor(destination->path, &file) : -1;
    if (exists && (own_descriptor >= 0 || S_ISCHR(file.st_mode) || S_ISFIFO(file.st_mode) ||
                   is_in_procfs(destination->path)))
        return open_in_place(destination, path, own_descriptor, &file, rules, error);
    if (!*base_name(path))
        return fail(error, "'%s' is not the name of a file", path);
    if (!destination_check(path, rules, error))
        return false;
    destination->descriptor = create_hidden_file(destination->path, &destination->temporary_path);
    if (destination->descriptor < 0)
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    if (rules->is_locked)
        try_to_lock(destination->descriptor);
    /* A file that the user has made private stays so. */
    if (!rules->is_profile && !rules->is_private)
        fchmod(destination->descriptor, usual_mode() & (exists ? file.st_mode | 0600 : 0666));
    return true;
}

bool destination_keep(struct destination *destination, struct error *error)
{
    destination->is_kept = true;
    if (!destination->temporary_path)
        return true;
    if (rename(destination->temporary_path, destination->path) != 0)
        return fail(error, "cannot replace %s: %s; the new file is %s", destination->path,
                    strerror(errno), destination->temporary_path);
    free(destination->temporary_path);
    destination->temporary_path = NULL;
    return true;
}

void destination_deinit(struct destination *destination)
{
    if (!destination->path)
        return;
    if (destination->descriptor >= 0 && !destination->is_kept && !destination->is_in_place)
        unlink(destination->temporary_path ? destination->temporary_path : destination->path);
    close_descriptor(&destination->descriptor);
    free(destination->path);
    free(destination->temporary_path);
    *destination = (struct destination){0};
}

bool write_destination(const char *path, const struct output_rules *rules,
                       bool (*write)(FILE *stream, void *context, struct error *error),
                       void *context, struct error *error)
{
    CLEANUP(destination_deinit) struct destination destination = {0};
    struct stat output = {0};

    if (!path || strcmp(path, "-") == 0) {
        fstat(STDOUT_FILENO, &output);
        return check_not_input("stdout", &output, rules->inputs, error) &&
               write(stdout, context, error);
    }
    if (!destination_open(&destination, path, rules, error))
        return false;
    AUTO_FCLOSE FILE *stream = fdopen(dup(destination.descriptor), "w");
    if (stream && !write(stream, context, error))
        return false;
    if (!stream || fflush(stream) != 0 || ferror(stream))
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    return destination_keep(&destination, error);
}

char *dated_name(const char *name)
{
    AUTO_FREE char *safe = safe_file_name(base_name(name));
    char date[32] = "";
    struct tm parts;

    if (localtime_r(&(time_t){time(NULL)}, &parts))
        strftime(date, sizeof date, "%Y%m%d-%H%M%S", &parts);
    return format_text("%s-%s", safe, date);
}
