/* Resolves event names. */
#pragma once

#include "events/event.h"

/* Fills in an event's kind, description and codes from a name that has no period or modifiers. */
bool catalog_resolve(struct catalog *catalog, const char *name, struct event *event,
                     struct error *error);
