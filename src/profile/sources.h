/* Fingerprints of the source files that a profile's lines are in, so that costs are never shown
 * against other text. */
#pragma once

#include "profile/profile.h"

#include <sys/stat.h>

/* Adds a fingerprint for each source file that is here and is no newer than the binary that was
 * built from it. */
void profile_fingerprint_sources(struct profile *profile, const uid_t *module_owners);
/* Adds one for a file that is known to be the right one, such as a copy that came with a profile.
 */
void profile_trust_source(struct profile *profile, uint32_t path);

/* Reads a regular file of a size that source may have. */
bool read_source_file(const char *path, char_vector *text, struct stat *status);
bool source_matches(const struct source_file *source, const char_vector *text);
/* Whether a file may be the one that a module was built from, going by their times. */
bool source_predates(const struct stat *status, const struct module *module);
