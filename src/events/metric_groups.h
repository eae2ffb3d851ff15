/* Packs the events that metrics need into groups that fit the counters. The events of a group are
 * counted at the same times, so their ratios hold even when groups must take turns. */
#pragma once

#include "events/event.h"
#include "events/metrics.h"

#define NO_EVENT UINT32_MAX

struct event_packing {
    const event_list *events; /* each different event once */
    uint32_t slots;           /* SLOTS_EVENT among those, or NO_EVENT */
    /* Whether events can be counted together, with the first as their leader. */
    bool (*fits)(void *context, const struct event *const *events, size_t count);
    void *context;
};

/* The metrics' inputs number `packing->events`, or are NO_EVENT. Appends the events to be opened to
 * `opened`, and has the inputs number that list instead. */
bool pack_metric_events(const struct event_packing *packing, metric_list *metrics,
                        event_list *opened, struct error *error);
