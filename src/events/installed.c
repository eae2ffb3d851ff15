#include "events/installed.h"

#include "base/file.h"

struct catalog *open_catalog(const char *pmu, const text_vector *event_files, struct error *error)
{
    AUTO_FREE char *tables = path_from_program("../share/sonde/events");
    struct catalog *catalog = catalog_create(
        &(struct catalog_options){.pmus_folder = SYSFS_PMUS, .tables_folder = tables, .pmu = pmu});

    vector_each (path, event_files) {
        if (catalog && !catalog_add_file(catalog, *path, error))
            catalog_cleanup(&catalog);
    }
    return catalog;
}

void catalog_cleanup(struct catalog **catalog)
{
    catalog_destroy(*catalog);
    *catalog = NULL;
}

bool read_event_lists(event_list *events, const text_vector *lists, const text_vector *event_files,
                      struct error *error)
{
    CLEANUP(catalog_cleanup) struct catalog *catalog = open_catalog(NULL, event_files, error);

    vector_each (list, lists) {
        if (!catalog || !event_list_parse(events, catalog, *list, error))
            return false;
    }
    vector_each (event, events) {
        if (event->is_for_other_cpu)
            return fail(error,
                        "this machine cannot count %s: the event is another CPU's, and its code "
                        "would mean something else here",
                        event->name);
    }
    return catalog != NULL;
}

bool read_event_list(event_list *events, const char *list, struct error *error)
{
    return read_event_lists(events, &(text_vector){.items = &list, .count = 1}, &(text_vector){0},
                            error);
}
