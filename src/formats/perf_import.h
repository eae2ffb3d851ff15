/* Puts a perf.data file through the same recorder as a live run. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "profile/profile.h"

/* Fills a newly initialized profile. An error is a predicate that follows the file's name. */
bool import_perf_data(struct profile *profile, struct bytes file, const char *sysroot,
                      struct error *error);
