/* The kernel's tracepoints, as `system:name`. */
#pragma once

#include "events/listing.h"

#define TRACEPOINT_PMU "tracepoint"

enum lookup tracepoint_resolve(const char *name, struct event *event, struct error *error);
/* Whether tracefs is mounted and this user may read it. */
bool tracepoints_are_readable(void);
void tracepoint_each(const struct event_visitor *visitor);
