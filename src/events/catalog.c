#include "events/catalog.h"

#include "events/generic.h"

bool catalog_resolve(struct catalog *catalog, const char *name, struct event *event,
                     struct error *error)
{
    (void)catalog;
    return generic_resolve(name, event) || fail(error, "there is no event named '%s'", name);
}
