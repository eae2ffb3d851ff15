#include "session/destination.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static bool holds_profile(const char *path)
{
    struct stat status;
    AUTO_CLOSE int file = open_regular(path, &status);
    uint8_t start[16];
    ssize_t size = file < 0 ? 0 : read(file, start, sizeof start);

    return size > 0 && is_sonde_file((struct bytes){start, (size_t)size});
}

static bool may_replace(const char *path, const struct stat *status, enum replacing replacing,
                        struct error *error)
{
    if (S_ISDIR(status->st_mode))
        return fail(error, "%s is a folder; give -o the name of a file", path);
    if (replacing == REPLACES_OTHERS)
        return !holds_profile(path) ||
               fail(error, "%s is a profile, and this would replace it; give -o another name",
                    path);
    return (S_ISREG(status->st_mode) && (!status->st_size || holds_profile(path))) ||
           fail(error,
                "%s exists and is not a profile, so it will not be replaced; give -o another name",
                path);
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

bool destination_init(struct destination *destination, const char *path, enum replacing replacing,
                      struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    struct stat link;
    char *linked =
        exists && S_ISREG(status.st_mode) && lstat(path, &link) == 0 && S_ISLNK(link.st_mode)
            ? realpath(path, NULL)
            : NULL;

    *destination =
        (struct destination){.descriptor = -1, .path = linked ? linked : copy_text(path)};
    destination->is_device = exists && (S_ISCHR(status.st_mode) ||
                                        (S_ISFIFO(status.st_mode) && replacing == REPLACES_OTHERS));
    if (destination->is_device) {
        destination->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        if (replacing == REPLACES_PROFILES && isatty(destination->descriptor))
            return fail(error, "%s is a terminal; give -o the name of a file", path);
    } else if (!*base_name(path)) {
        return fail(error, "'%s' is not the name of a file", path);
    } else if (exists && !may_replace(path, &status, replacing, error)) {
        return false;
    } else {
        const char *name = base_name(destination->path);
        destination->temporary_path = format_text(
            "%.*s.%.200s.XXXXXX", (int)(name - destination->path), destination->path, name);
        destination->descriptor = mkostemp(destination->temporary_path, O_CLOEXEC);
        if (destination->descriptor >= 0 && replacing == REPLACES_OTHERS)
            fchmod(destination->descriptor, usual_mode());
    }
    return destination->descriptor >= 0 ||
           fail(error, "cannot write %s: %s", path, strerror(errno));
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

bool destination_init_dated(struct destination *destination, const char *folder, const char *name,
                            struct error *error)
{
    AUTO_FREE char *dated = dated_name(name);
    AUTO_FREE char *stem = format_text("%s%s%s", folder ? folder : "", folder ? "/" : "", dated);

    *destination = (struct destination){0};
    destination->descriptor = create_new_file(stem, "-", ".sonde", &destination->path);
    return destination->descriptor >= 0 ||
           fail(error, "cannot write %s: %s; choose another place with -o", destination->path,
                strerror(errno));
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
    if (destination->descriptor >= 0 && !destination->is_kept && !destination->is_device)
        unlink(destination->temporary_path ? destination->temporary_path : destination->path);
    close_descriptor(&destination->descriptor);
    free(destination->path);
    free(destination->temporary_path);
    *destination = (struct destination){0};
}

bool write_output(const char *path, bool (*write)(FILE *stream, void *context, struct error *error),
                  void *context, struct error *error)
{
    CLEANUP(destination_deinit) struct destination destination = {0};

    if (!path || strcmp(path, "-") == 0)
        return write(stdout, context, error);
    if (!destination_init(&destination, path, REPLACES_OTHERS, error))
        return false;
    AUTO_FCLOSE FILE *stream = fdopen(dup(destination.descriptor), "w");
    if (stream && !write(stream, context, error))
        return false;
    if (!stream || fflush(stream) != 0 || ferror(stream))
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    return destination_keep(&destination, error);
}
