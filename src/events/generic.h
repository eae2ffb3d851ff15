/* The names that mean the same on every machine: Sonde's clocks, perf's software, hardware and
 * cache events, and PAPI's presets. They need no file to be read. */
#pragma once

#include "events/listing.h"

bool generic_resolve(const char *name, struct event *event);

/* Lists one family (clock, software, hardware, cache or papi), or all for NULL. False if there is
 * no such family. */
bool generic_list(const char *family, const struct event_visitor *visitor);
