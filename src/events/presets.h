/* PAPI's presets for caches, TLBs and memory instructions. The kernel's generic events for these
 * count different things on different CPUs, so each preset is an event of the CPU's maker, or
 * nothing. */
#pragma once

#include "events/listing.h"

#define PRESET_FAMILY "papi"

enum cpu_maker {
    MAKER_UNKNOWN,
    MAKER_INTEL,
    MAKER_AMD,
    MAKER_ARM,
};

/* What the presets' meanings depend on. */
struct cpu_traits {
    enum cpu_maker maker;
    long cache_levels;
};

struct cpu_traits own_cpu_traits(void);

struct preset {
    const char *name;
    const char *description;
    const char *events[MAKER_ARM]; /* for each known maker; NULL if no one event counts it */
    const char *nearest;           /* a generic event to suggest instead */
    long cache_level;              /* if it is not zero, the last level must be this */
};

const struct preset *preset_named(const char *name);
/* NULL if the CPU has none. */
const char *preset_event(const struct preset *preset, struct cpu_traits cpu);
void presets_each(const struct event_visitor *visitor);
