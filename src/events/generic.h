/* The names that mean the same on every machine: Sonde's clocks, perf's software, hardware and cache
 * events, and PAPI's presets. They need no file to be read. */
#pragma once

#include "events/event.h"

struct generic_event {
    const char *name;
    const char *aliases; /* separated by spaces */
    const char *family;
    enum event_kind kind;
    uint32_t type;
    uint64_t config;
    const char *description;
};

/* Calls `visit` for each event until it returns true, and tells whether it did. */
bool generic_each(bool (*visit)(const struct generic_event *event, void *context), void *context);

bool generic_resolve(const char *name, struct event *event);
