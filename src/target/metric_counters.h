/* Finds the events of metrics among those that a target can count, and groups them. */
#pragma once

#include "events/catalog.h"
#include "events/metric_groups.h"
#include "target/target.h"

struct metric_counters {
    struct catalog *catalog;
    const struct target *target;
    struct metric_set set;
    event_list events;     /* each different one once */
    json_t *found_by_name; /* an index into those, or why there is none */
    uint32_t slots;
};

/* Deinitialize it even if this fails. */
bool metric_counters_init(struct metric_counters *counters, struct catalog *catalog,
                          const struct target *target, struct error *error);
void metric_counters_deinit(struct metric_counters *counters);

/* As metric_list_add. The inputs number `counters->events`; NO_EVENT is the elapsed seconds. */
bool metric_counters_add(struct metric_counters *counters, const char *name, metric_list *metrics,
                         char_vector *left_out, struct error *error);
/* As pack_metric_events, for the counters that the kernel says there are. */
bool metric_counters_pack(struct metric_counters *counters, metric_list *metrics,
                          event_list *opened, struct error *error);
