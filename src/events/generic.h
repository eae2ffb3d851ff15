/* The names that mean the same on every machine: Sonde's clocks, perf's software, hardware and
 * cache events, and the simplest of PAPI's presets. They need no file to be read. */
#pragma once

#include "events/listing.h"

bool generic_resolve(const char *name, struct event *event);
/* perf's name for the kernel's type and config, or NULL. The caller frees it. */
char *generic_name(uint32_t type, uint64_t config);

/* Lists one family (clock, software, hardware, cache or papi), or all for NULL. False if there is
 * no such family. */
bool generic_list(const char *family, const struct event_visitor *visitor);
