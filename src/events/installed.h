/* The catalog of event names as every command makes it: from this machine's PMUs, the tables that
 * are installed with Sonde, and the user's event files. */
#pragma once

#include "events/catalog.h"

/* `pmu` may be NULL. */
struct catalog *open_catalog(const char *pmu, const text_vector *event_files, struct error *error);
void catalog_cleanup(struct catalog **catalog);

/* Appends the events of some lists, for this machine. */
bool read_event_lists(event_list *events, const text_vector *lists, const text_vector *event_files,
                      struct error *error);
bool read_event_list(event_list *events, const char *list, struct error *error);
