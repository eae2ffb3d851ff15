/* Reads a .sonde file, which may come from a stranger. Every count and index is checked here, so
 * the rest of Sonde follows a profile's references without checking. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "profile/profile.h"

bool is_sonde_file(struct bytes start);

/* Fills a newly initialized profile. A file that merely stops early is read as far as it goes, and
 * its runs are not RUN_FINISHED. An error's text is a predicate that follows the file's name. */
bool profile_read(struct profile *profile, struct bytes file, struct error *error);

/* Reads only the runs, and the strings that they need. Of a recording it reads only the start, so
 * its run is as it was when it began. */
bool profile_read_runs(struct profile *profile, struct bytes file);
