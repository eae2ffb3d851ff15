/* Metrics: named formulas over events, built in or from event files. One name may have several
 * definitions, for different CPUs, and the first that can be computed is used. */
#pragma once

#include "events/event_file.h"
#include "events/formula.h"

#define MAX_METRICS 10000

/* Its texts belong to the catalog, or are constants. */
struct metric_definition {
    const char *name;
    const char *groups;     /* separated by semicolons */
    const char *scale_unit; /* a factor and a unit, such as "100%" */
    const char *formula;
    const char *description;
    const char *core_type; /* the PMU whose events it means, on a hybrid CPU; or "" */
    const json_t *object;  /* NULL if it is built in */
    uint32_t next;         /* the next with this name, plus one */
};

struct metric_set {
    VECTOR(struct metric_definition) definitions;
    json_t *first_by_name; /* from a name in lower case to an index plus one */
};

/* The files' metrics, and the built-in ones whose names they leave free. `objects` may be NULL.
 * Deinitialize the set even if this fails. */
bool metric_set_init(struct metric_set *set, const json_t *objects, struct error *error);
void metric_set_deinit(struct metric_set *set);
/* The first definition of a name, or NULL. */
const struct metric_definition *metric_named(const struct metric_set *set, const char *name);

static inline const struct metric_definition *
next_definition(const struct metric_set *set, const struct metric_definition *definition)
{
    return definition->next ? &set->definitions.items[definition->next - 1] : NULL;
}

struct metric_input {
    uint32_t number;
    size_t sources; /* how many PMUs add up to it; zero if that is not known, */
    double scale;   /* as is the kernel's factor for it */
};

/* Where the values come from: counters that are yet to be opened, or a profile. */
struct metric_inputs {
    /* `name` is as in an event list, or DURATION_NAME. */
    bool (*find_event)(void *context, const char *name, struct metric_input *input,
                       struct error *error);
    /* `name` is without its #. */
    bool (*find_constant)(void *context, const char *name, double *value, struct error *error);
    void *context;
    const char *lack; /* how a refusal starts, such as "this machine cannot count" */
};

#define DURATION_NAME "duration_time" /* in seconds */

struct computed_metric {
    char *name;
    char *unit;
    formula steps; /* which give the value in that unit */
};

typedef VECTOR(struct computed_metric) metric_list;

/* Appends a metric, once for each type of core that has a definition of its own; or the metrics of
 * a group. A group's members that cannot be computed are named in `left_out`. */
bool metric_list_add(metric_list *list, const struct metric_set *set, const char *name,
                     const struct metric_inputs *inputs, char_vector *left_out,
                     struct error *error);
void metric_list_deinit(metric_list *list);
