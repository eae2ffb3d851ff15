#include "events/event_file.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#define LARGEST_FILE (64 * MIB)
#define STANDARD_KEY "ArchStdEvent"
/* In perf's tree, the standard events lie beside this file, at most so far above a CPU's. */
#define ARCHITECTURE_MARK "mapfile.csv"
#define ARCHITECTURE_DEPTH 4

static json_t *read_json(const char *path, struct error *error)
{
    AUTO_VECTOR char_vector text = {0};
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    json_error_t cause;

    if (file < 0 || !read_rest(file, LARGEST_FILE, &text)) {
        if (errno == EFBIG)
            error_set(error, "%s is too large for an event file, which is at most %zu MiB", path,
                      LARGEST_FILE / MIB);
        else
            error_set(error, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    struct bytes contents =
        without_byte_order_mark((struct bytes){.data = (uint8_t *)text.items, .size = text.count});
    json_t *root = json_loadb((const char *)contents.data, contents.size, 0, &cause);
    if (!root)
        error_set(error, "%s is not JSON: %s, at line %d", path, cause.text, cause.line);
    return root;
}

/* perfmon has a file for each type of core, such as lunarlake_skymont_core.json, and nothing inside
 * says which it is. */
static const char *core_type_of(const char *path)
{
    static const char *const types[][2] = {
        {"arrowlake_crestmont_core*", "cpu_lowpower"},
        {"*cove_core*", "cpu_core"},
        {"*mont_core*", "cpu_atom"},
        {"*wolf_core*", "cpu_atom"},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (fnmatch(types[i][0], base_name(path), FNM_CASEFOLD) == 0)
            return types[i][1];
    }
    return NULL;
}

static bool append_file(json_t *objects, const char *path, struct error *error)
{
    json_auto_t *root = read_json(path, error);
    const char *core_type = core_type_of(path);
    size_t first = json_array_size(objects);

    json_array_extend(objects, root);
    json_array_extend(objects, json_object_get(root, "Events"));
    json_array_extend(objects, json_object_get(root, "Metrics"));
    for (size_t i = first; core_type && i < json_array_size(objects); i++)
        json_object_set_new(json_array_get(objects, i), CORE_TYPE_KEY, json_string(core_type));
    return root != NULL;
}

static bool append_folder(json_t *objects, const char *folder, struct error *error)
{
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);

    if (errno)
        return fail(error, "cannot read %s: %s", folder, strerror(errno));
    vector_each (name, &names) {
        AUTO_FREE char *path = format_text("%s/%s", folder, *name);
        if (fnmatch("*.json", *name, FNM_CASEFOLD) == 0 && !append_file(objects, path, error))
            return false;
    }
    return true;
}

char *lower_case(const char *text)
{
    char *copy = copy_text(text);

    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return copy;
}

static void index_by_name(json_t *index, const json_t *objects)
{
    for (size_t i = 0; i < json_array_size(objects); i++) {
        json_t *object = json_array_get(objects, i);
        const char *event = text_of_key(object, "EventName");
        AUTO_FREE char *name = lower_case(*event ? event : text_of_key(object, "MetricName"));
        if (!json_object_get(object, STANDARD_KEY))
            json_object_set(index, name, object);
    }
}

/* The standard events, by name: the architecture's, and any that were copied in beside the CPU's.
 */
static json_t *read_standard(const json_t *objects, const char *folder, struct error *error)
{
    json_auto_t *standard = json_array();
    AUTO_VECTOR char_vector above = {0};

    text_append(&above, folder);
    for (int depth = 0; depth < ARCHITECTURE_DEPTH && !json_array_size(standard); depth++) {
        text_append(&above, "/..");
        AUTO_FREE char *mark = format_text("%s/" ARCHITECTURE_MARK, above.items);
        if (access(mark, F_OK) == 0 && !append_folder(standard, above.items, error))
            return NULL;
    }
    json_t *index = json_object();
    index_by_name(index, objects);
    index_by_name(index, standard);
    return index;
}

static bool complete_from_standard(json_t *objects, const char *folder, struct error *error)
{
    json_auto_t *standard = NULL;

    for (size_t i = 0; i < json_array_size(objects); i++) {
        json_t *object = json_array_get(objects, i);
        AUTO_FREE char *name = lower_case(text_of_key(object, STANDARD_KEY));
        if (!*name)
            continue;
        if (!standard)
            standard = read_standard(objects, folder, error);
        if (!standard)
            return false;
        if (!json_object_get(standard, name))
            return fail(error,
                        "%s is a standard event or metric that no file defines; keep %s within "
                        "perf's folder for its architecture, which has " ARCHITECTURE_MARK,
                        text_of_key(object, STANDARD_KEY), folder);
        json_object_update_missing(object, json_object_get(standard, name));
    }
    return true;
}

json_t *read_event_file(const char *path, struct error *error)
{
    json_auto_t *objects = json_array();
    struct stat status;
    bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_FREE char *folder = is_folder ? copy_text(path) : folder_of(path);

    if (!(is_folder ? append_folder : append_file)(objects, path, error) ||
        !complete_from_standard(objects, folder, error))
        return NULL;
    return json_incref(objects);
}
