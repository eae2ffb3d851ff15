/* Every event name that this machine and its tables know. Nothing is read until a name needs it, so
 * the generic names cost no start-up time. */
#pragma once

#include "events/presets.h"
#include "events/sysfs.h"

#include <jansson.h>

#define SYSFS_PMUS "/sys/bus/event_source/devices"

struct catalog_options {
    const char *pmus_folder;   /* SYSFS_PMUS, or a made-up tree */
    const char *tables_folder; /* the tables that come with Sonde */
    const char *pmu;           /* optional: the one PMU that names belong to, present or not */
    struct cpu_traits cpu;     /* all zeroes for this machine's */
};

struct catalog *catalog_create(const struct catalog_options *options);
void catalog_destroy(struct catalog *catalog);

/* A file or folder in the JSON layout of Intel's perfmon or of perf, taken to be for this machine.
 * Its names come before all but the generic ones. */
bool catalog_add_file(struct catalog *catalog, const char *path, struct error *error);

/* An array of the objects of those files that define metrics. */
const json_t *catalog_metrics(const struct catalog *catalog);
const pmu_list *catalog_pmus(struct catalog *catalog);

/* Fills in an event's kind, description and codes from a name that has no period or modifiers. */
bool catalog_resolve(struct catalog *catalog, const char *name, struct event *event,
                     struct error *error);

/* Lists the events of the chosen PMU, or of this machine. False if there is no such PMU. */
bool catalog_each(struct catalog *catalog, const struct event_visitor *visitor,
                  struct error *error);
