/* What `sonde record` saves: one profile, a folder with a series of runs for `sonde diff`, or this
 * rank's profile in its job's folder. */
#pragma once

#include "session/request.h"
#include "target/supervisor.h"

#define LONGEST_SERIES 999

/* `path` may be NULL, for a name that replaces nothing. Each gives zero, or the exit status of a
 * failure. */
int record_once(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error);
int record_rank(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error);
/* An earlier series in the folder stays until every run of the new one has ended well. */
int record_series(struct recording_request *request, struct supervisor *supervisor,
                  const char *path, struct error *error);
