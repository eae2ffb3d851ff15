/* libpfm4's tables, for this CPU and for others. The library is loaded on first use, because
 * relocating its tables would slow every start. */
#pragma once

#include "events/sysfs.h"

/* `[pmu::]EVENT[:MASK...][:modifier...]`. Unknown if libpfm is not installed. */
enum lookup libpfm_resolve(const pmu_list *pmus, const char *name, struct event *event,
                           struct error *error);

/* The events of one PMU, present or not; or, for NULL, of those present. False if there is no such
 * PMU. */
bool libpfm_each(const char *pmu, const struct event_visitor *visitor);
