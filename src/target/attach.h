/* Finds every thread of some running processes and of their descendants, while more are being born.
 * A task inherits the events of the one that makes it, so each is opened only if it is older than
 * its maker's events. */
#pragma once

#include "target/target.h"

/* A descendant that this user may not measure is left out, with a line that says so. */
bool attach_to_processes(const struct target *target, subject_opener *open_subject, void *context,
                         struct error *error);
