/* The PMUs that the kernel describes: their types, the CPUs that they serve, the bit fields of
 * their configurations, and their own names for events. */
#pragma once

#include "events/listing.h"

struct pmu {
    char *name;
    char *folder;
    uint32_t type;
    char cpus[sizeof((struct event_code *)0)->cpus];
    bool is_core; /* of one type of core, on a machine that may have several */
};

typedef VECTOR(struct pmu) pmu_list;

void pmu_list_read(pmu_list *pmus, const char *folder);
void pmu_list_deinit(pmu_list *pmus);
const struct pmu *pmu_named(const pmu_list *pmus, const char *name, size_t length);

/* `pmu/term,term=value/`, or a PMU's own name for an event. */
enum lookup sysfs_resolve(const pmu_list *pmus, const char *name, struct event *event,
                          struct error *error);
void sysfs_each(const struct pmu *pmu, const struct event_visitor *visitor);

/* Turns a generic or raw event into one for each type of core, if there are several. */
void spread_over_core_types(const pmu_list *pmus, struct event *event);
