#include "session/preloadable.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/symbol_table.h"
#include "target/launch.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_INTERPRETERS 4

/* The program that would run for a command: itself, or a script's interpreter. */
static struct image *open_program(const char *command)
{
    AUTO_FREE char *path = find_program(command);

    for (int depth = 0; path && depth < MAX_INTERPRETERS; depth++) {
        struct stat status;
        AUTO_CLOSE int file = open_regular(path, &status);
        char line[256] = "";
        if (file < 0 || pread(file, line, sizeof line - 1, 0) < 0)
            break;
        if (!starts_with(line, "#!"))
            return image_from_descriptor(file, path, &status);
        const char *interpreter = line + 2 + strspn(line + 2, " \t");
        free(path);
        path = format_text("%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
    }
    return NULL;
}

enum skip_cause why_not_preloaded(const char *command)
{
    enum skip_cause cause = check_command(command, getenv("PATH"), NULL).cause;
    AUTO_FREE char *path = find_program(command);

    return cause == SKIP_NOT_FOUND || !path || access(path, X_OK) != 0 ? SKIP_NONE : cause;
}

bool can_be_preloaded(const char *command, struct error *reason)
{
    enum skip_cause cause = why_not_preloaded(command);
    AUTO_FREE char *path = find_program(command);

    return !cause || fail(reason, "%s is %s", path, skip_reason(cause));
}

bool uses_hpctoolkit_calls(const char *command)
{
    AUTO_IMAGE struct image *program = open_program(command);

    return program && program->is_native && image_imports(program, "hpctoolkit_sampling_");
}

/* LD_PRELOAD ends a path at a space or a colon, and has no way to quote one. The link stays, since
 * the command's children may outlive us. */
static char *link_to_folder(const char *folder, struct error *error)
{
    char *link = format_text("/tmp/sonde-%u-%016" PRIx64, geteuid(),
                             (uint64_t)XXH3_64bits(folder, strlen(folder)));
    struct stat status;

    if ((symlink(folder, link) == 0 || errno == EEXIST) && lstat(link, &status) == 0 &&
        S_ISLNK(status.st_mode) && status.st_uid == geteuid())
        return link;
    error_set(error, "LD_PRELOAD cannot name %s, and the link %s to it cannot be made", folder,
              link);
    free(link);
    return NULL;
}

char *find_library(const char *name, struct error *error)
{
    AUTO_FREE char *folder = path_from_program("../lib");
    AUTO_FREE char *plain =
        strpbrk(folder, " :") ? link_to_folder(folder, error) : copy_text(folder);
    char *path = plain ? format_text("%s/%s", plain, name) : NULL;

    if (path && access(path, R_OK) != 0) {
        error_set(error, "%s/%s is missing; reinstall Sonde", folder, name);
        free(path);
        return NULL;
    }
    return path;
}
