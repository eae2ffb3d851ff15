/* What the names in a metric's formula mean: events as perf escapes them, perfmon's aliases, other
 * metrics, #constants, and the functions that ask about the machine. */
#pragma once

#include "events/metrics.h"

/* Appends the steps of a definition, before its scale. If it fails for want of events or
 * constants, `missing` names them all and `error` has the cause of the first. */
bool compile_metric(const struct metric_set *set, const struct metric_definition *definition,
                    const struct metric_inputs *inputs, formula *steps, char_vector *missing,
                    struct error *error);
