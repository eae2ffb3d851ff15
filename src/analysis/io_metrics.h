/* The metrics of a profile that was recorded with --io. */
#pragma once

#include "profile/profile.h"

/* "read", "written", "received" or "sent"; NULL for any other metric. */
const char *io_metric_label(const struct profile *profile, uint32_t metric);
/* False if the profile has none of them. */
bool find_largest_io_metric(const struct profile *profile, uint32_t *metric);
