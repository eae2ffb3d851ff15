/* The PMUs that the kernel describes: their types, the CPUs that they serve, the bit fields of
 * their configurations, and their own names for events. */
#pragma once

#include "events/listing.h"

struct pmu {
    char *name;
    char *folder;
    uint32_t type;
    uint32_t number; /* its place in the list, plus one */
    char *cpus;      /* empty for all */
    bool is_core;    /* of one type of core, on a machine that may have several */
};

typedef VECTOR(struct pmu) pmu_list;

void pmu_list_read(pmu_list *pmus, const char *folder);
void pmu_list_deinit(pmu_list *pmus);
const struct pmu *pmu_named(const pmu_list *pmus, const char *name, size_t length);
/* Whether a name means this PMU. Unless one has just that name, `imc` and `uncore_imc` mean every
 * `uncore_imc_N`, and `cpu` every type of core. */
bool pmu_is_meant(const pmu_list *pmus, const struct pmu *pmu, const char *name, size_t length);
/* NULL if the kernel does not describe it. */
const struct pmu *pmu_of_code(const pmu_list *pmus, const struct event_code *code);
size_t count_core_types(const pmu_list *pmus);

/* Adds a code for the PMU, with a configuration of zero. */
struct event_code *add_pmu_code(struct event *event, const struct pmu *pmu);
/* Applies `term,term=value`, where a term is a field of the PMU or one of its events. */
bool apply_pmu_terms(const struct pmu *pmu, const char *terms, struct event *event,
                     struct event_code *code, struct error *error);
/* False if the PMU has no such field, or the value does not fit it. */
bool set_pmu_field(const struct pmu *pmu, const char *field, uint64_t value,
                   struct event_code *code);

/* `pmu/term,term=value/`, or a PMU's own name for an event. Unknown if there is no such PMU. */
enum lookup sysfs_resolve(const pmu_list *pmus, const char *name, struct event *event,
                          struct error *error);
void sysfs_each(const struct pmu *pmu, const struct event_visitor *visitor);

/* Turns a generic or raw event into one for each type of core, if there are several. */
void spread_over_core_types(const pmu_list *pmus, struct event *event);
/* Repeats an event of one uncore PMU for the others of its kind, such as each memory channel. */
void spread_over_siblings(const pmu_list *pmus, struct event *event);
