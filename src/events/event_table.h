/* A PMU's events from a file in the JSON layout of Intel's perfmon or of perf. An entry named
 * EVENT.MASK is a unit mask of EVENT. docs/events.md lists the keys that are read. */
#pragma once

#include "base/arena.h"
#include "events/event_file.h"
#include "events/sysfs.h"

struct table_entry {
    const char *event;
    const char *mask; /* "" if it has none */
    const char *description;
    const char *unit;       /* the kernel's name for its PMU, less any number; "" for the CPU's */
    bool unit_is_core_type; /* it was told from the file's name, and holds only on a hybrid CPU */
    const char *terms; /* for an uncore PMU, whose fields only the kernel knows; otherwise NULL */
    const char *scale; /* a number and a unit, or "" */
    uint64_t code;
    uint64_t config;   /* all the rest of it */
    uint64_t extra;    /* for a second register */
    uint64_t counters; /* a bit for each that can count it, the fixed ones from FIRST_FIXED_COUNTER;
                          zero for any */
    bool mask_combines;
    bool mask_is_default;
};

struct event_table {
    char *name;
    bool is_for_this_machine;
    VECTOR(struct table_entry) entries; /* those of an event are together */
    struct arena texts;
};

/* The table takes the file's name, less its suffix. Deinitialize it even if this fails. */
bool event_table_init(struct event_table *table, const char *path, const json_t *objects,
                      struct error *error);
void event_table_deinit(struct event_table *table);

/* EVENT, then unit masks and the modifiers e, i and c=N, each after a colon or a dot.
 * Adds a code for each PMU for which the event has none yet. */
enum lookup event_table_resolve(const struct event_table *table, const pmu_list *pmus,
                                const char *name, struct event *event, struct error *error);
void event_table_each(const struct event_table *table, const struct event_visitor *visitor);
