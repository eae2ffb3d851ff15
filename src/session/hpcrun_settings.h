/* The HPCRUN_ variables, which drive a library that is preloaded by hand. They are those of
 * HPCToolkit's hpcrun-flat, and Sonde's launcher of that name sets them from its options. */
#pragma once

#include "base/error.h"
#include "events/event.h"
#include "formats/hpcrun_flat.h"

#define EVENTS_VARIABLE "HPCRUN_EVENT_LIST"
#define RECURSIVE_VARIABLE "HPCRUN_RECURSIVE"
#define THREAD_VARIABLE "HPCRUN_THREAD"
#define OUTPUT_VARIABLE "HPCRUN_OUTPUT_PATH"
#define FLAG_VARIABLE "HPCRUN_EVENT_FLAG"
#define DEBUG_VARIABLE "HPCRUN_DEBUG"

#define FLAT_LIBRARY_NAME "libhpcrun-flat.so"
#define MOST_DEBUG 4

struct hpcrun_settings {
    event_list events; /* empty if none were named */
    bool follows_children;
    struct flat_options flat;
    const char *folder;
    int debug;
};

/* An error names the variable. Deinitialize `events` even then. */
bool read_hpcrun_settings(struct hpcrun_settings *settings, struct error *error);
