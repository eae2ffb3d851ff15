/* Puts a database in its folder. Files take their names only once all are written, and replace
 * nothing but an earlier export that is not being read. */
#include "base/file.h"
#include "base/text.h"
#include "formats/file_list.h"
#include "formats/hpctoolkit/db_file.h"
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/hpctoolkit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define TAXONOMY DB_FILE_KIND_COUNT
#define TAXONOMY_FOLDER "metrics"
#define PART_COUNT (DB_FILE_KIND_COUNT + 1)

struct part {
    char *path;
    char *temporary_path; /* NULL if the database has no such file */
};

struct parts {
    struct part items[PART_COUNT];
};

static void parts_deinit(struct parts *parts)
{
    for (struct part *part = parts->items; part < parts->items + PART_COUNT; part++) {
        if (part->temporary_path)
            unlink(part->temporary_path);
        free(part->temporary_path);
        free(part->path);
    }
}

/* A folder that is read for its .sonde files may hold an earlier export of them. */
static bool is_input(const struct export_request *request, const char *meta_path)
{
    CLEANUP(file_list_deinit) struct file_list list = {0};
    struct error unneeded;
    struct stat meta;

    if (stat(meta_path, &meta) != 0 ||
        !file_list_init(&list, request->inputs->items, request->inputs->count, &unneeded))
        return true;
    vector_each (file, &list.files) {
        if (path_is_file(file->path, &meta))
            return true;
    }
    return false;
}

static bool check_folder(const struct export_request *request, const struct parts *parts,
                         struct error *error)
{
    CLEANUP(unmap_db_file) struct bytes contents = {0};
    struct db_file meta;
    struct stat status;

    if (map_db_file(&contents, request->folder, META_DB) &&
        db_file_init(&meta, META_DB, contents) && is_from_sonde(&meta))
        return !is_input(request, parts->items[META_DB].path) ||
               fail(error,
                    "%s is also an input, and its database would be lost; give -o another folder",
                    request->folder);
    for (const struct part *part = parts->items; part < parts->items + PART_COUNT; part++) {
        if (lstat(part->path, &status) == 0)
            return fail(error,
                        "%s exists and is not from an export, so it will not be replaced; give -o "
                        "another folder",
                        part->path);
    }
    return true;
}

static bool write_hidden(struct part *part, const byte_vector *contents, struct error *error)
{
    AUTO_FREE char *folder = folder_of(part->path);
    AUTO_FREE char *path = format_text("%s/.%s.%d", folder, base_name(part->path), getpid());
    struct stat earlier;
    /* A file that the user has made private stays so. */
    mode_t mode = stat(part->path, &earlier) == 0 ? earlier.st_mode & 0666 : 0666;
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (file >= 0)
        part->temporary_path = copy_text(path);
    return (file >= 0 && write_all(file, contents->items, contents->count)) ||
           fail(error, "cannot write %s: %s", part->path, strerror(errno));
}

/* The files take turns in one buffer. */
static bool write_parts(struct part *parts, const struct selection *selection, struct error *error)
{
    static void (*const writers[PART_COUNT])(byte_vector * file, const struct draft *draft) = {
        [META_DB] = write_meta_db,
        [PROFILE_DB] = write_profile_db,
        [CCT_DB] = write_cct_db,
        [TRACE_DB] = write_trace_db,
        [TAXONOMY] = write_taxonomy};
    CLEANUP(draft_deinit) struct draft draft;
    AUTO_VECTOR byte_vector contents = {0};

    draft_init(&draft, selection);
    for (int i = 0; i < PART_COUNT; i++) {
        contents.count = 0;
        writers[i](&contents, &draft);
        if (contents.count && !write_hidden(&parts[i], &contents, error))
            return false;
    }
    return true;
}

static bool put_in_place(struct part *part, struct error *error)
{
    bool is_done = part->temporary_path ? rename(part->temporary_path, part->path) == 0
                                        : unlink(part->path) == 0 || errno == ENOENT;

    return is_done || fail(error, "cannot replace %s: %s", part->path, strerror(errno));
}

bool export_database(const struct export_request *request, struct error *error)
{
    CLEANUP(parts_deinit) struct parts parts = {0};
    AUTO_FREE char *taxonomy_folder = format_text("%s/" TAXONOMY_FOLDER, request->folder);
    struct part *items = parts.items;

    for (int kind = 0; kind < DB_FILE_KIND_COUNT; kind++)
        items[kind].path = format_text("%s/%s", request->folder, db_file_types[kind].name);
    items[TAXONOMY].path = format_text("%s/default.yaml", taxonomy_folder);
    if (!check_folder(request, &parts, error) || !make_folders(taxonomy_folder, 0777, error))
        return false;

    if (!write_parts(items, request->selection, error))
        return false;
    for (struct part *part = items; part < items + PART_COUNT; part++) {
        if (!put_in_place(part, error))
            return false;
    }
    return true;
}
