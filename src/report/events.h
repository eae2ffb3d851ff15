/* What `sonde events` prints, to stdout: the events of a catalog with whether each can be counted
 * here, or the codes and counters of some that the user names. */
#pragma once

#include "events/catalog.h"

struct event_listing {
    const char *pattern; /* part of a name or a description; or NULL */
    const char *pmu;     /* to which the catalog is limited; or NULL */
    bool with_masks;
    bool as_json;
};

bool print_events(struct catalog *catalog, const struct event_listing *listing,
                  struct error *error);
bool print_event_codes(struct catalog *catalog, const text_vector *lists, bool as_json,
                       struct error *error);
bool print_metrics(struct catalog *catalog, const struct event_listing *chosen,
                   struct error *error);
