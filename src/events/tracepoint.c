#include "events/tracepoint.h"

#include "base/file.h"

#include <unistd.h>

static const char *events_folder(void)
{
    static const char *const folders[] = {"/sys/kernel/tracing/events",
                                          "/sys/kernel/debug/tracing/events"};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (access(folders[i], R_OK | X_OK) == 0)
            return folders[i];
    }
    return NULL;
}

bool tracepoints_are_readable(void)
{
    return events_folder() != NULL;
}

enum lookup tracepoint_resolve(const char *name, struct event *event, struct error *error)
{
    const char *colon = strchr(name, ':');
    const char *root = colon ? events_folder() : NULL;

    if (!root)
        return LOOKUP_UNKNOWN;
    AUTO_FREE char *typed_system = format_text("%.*s", (int)(colon - name), name);
    AUTO_FREE char *system = find_name_in_folder(root, typed_system);
    AUTO_FREE char *folder = format_text("%s/%s", root, system ? system : "");
    AUTO_FREE char *point = system ? find_name_in_folder(folder, colon + 1) : NULL;
    if (!point)
        return LOOKUP_UNKNOWN;
    AUTO_FREE char *id_path = format_text("%s/%s/id", folder, point);
    long id = read_number(id_path, -1);
    if (id < 0)
        return lookup_failure(error, "cannot read %s; tracepoints need root", id_path);
    event_add_code(event,
                   (struct event_code){.type = PERF_TYPE_TRACEPOINT, .config = {(uint64_t)id}});
    event->needs_kernel = true;
    return LOOKUP_FOUND;
}

void tracepoint_each(const struct event_visitor *visitor)
{
    const char *root = events_folder();
    CLEANUP(name_list_deinit) name_list systems = root ? list_folder(root) : (name_list){0};

    vector_each (system, &systems) {
        AUTO_FREE char *folder = format_text("%s/%s", root, *system);
        CLEANUP(name_list_deinit) name_list points = list_folder(folder);
        vector_each (point, &points) {
            AUTO_FREE char *name = format_text("%s:%s", *system, *point);
            if (strcmp(*point, "enable") != 0 && strcmp(*point, "filter") != 0)
                visitor->visit(
                    visitor->context,
                    &(struct listed_event){.pmu = TRACEPOINT_PMU, .name = name, .description = ""});
        }
    }
}
