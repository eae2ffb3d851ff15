/* Puts the kernel's records in a perf.data file in order of time, inflating those that perf has
 * compressed. */
#pragma once

#include "sources/perf/data.h"

struct raw_sink {
    void (*take)(void *context, struct bytes record);
    void *context;
};

/* Notes in `data` if the last record is cut short. */
bool perf_data_sort(struct perf_data *data, const struct raw_sink *sink, struct error *error);
