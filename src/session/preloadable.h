/* What a command's executable says about how it can be profiled, before it is run. */
#pragma once

#include "base/error.h"
#include "channel/loadable.h"

/* Why the dynamic loader would not put libsonde.so into the command, or SKIP_NONE. A command that
 * cannot be found passes, since running it gives the better message. */
enum skip_cause why_not_preloaded(const char *command);
/* The same, with the reason in words. */
bool can_be_preloaded(const char *command, struct error *reason);

/* Whether the command calls hpctoolkit_sampling_start and its kin. */
bool uses_hpctoolkit_calls(const char *command);

/* Where libsonde.so, or a link to it, is installed. The caller frees the path. */
char *find_library(const char *name, struct error *error);
