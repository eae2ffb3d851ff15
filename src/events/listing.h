/* What the tables of event names have in common: the generic names, event files, sysfs, libpfm and
 * tracepoints. */
#pragma once

#include "events/event.h"

enum lookup {
    LOOKUP_UNKNOWN, /* the name is not in this table; try the next */
    LOOKUP_FOUND,   /* the event has been filled in */
    LOOKUP_FAILED,  /* the name is this table's, and the error says what is wrong with it */
};

#define lookup_failure(...) (error_set(__VA_ARGS__), LOOKUP_FAILED)

struct unit_mask {
    const char *name;
    const char *description;
    uint64_t value;
    bool is_default;
};

/* It lasts for the visit. */
struct listed_event {
    const char *pmu;
    const char *name; /* as it can be typed */
    const char *description;
    const struct unit_mask *masks;
    size_t mask_count;
    bool masks_combine;
};

struct event_visitor {
    void (*visit)(void *context, const struct listed_event *event);
    void *context;
};
