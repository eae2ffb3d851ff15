/* The recorder that a library preloaded by hand, or by `hpcrun-flat`, starts for its own process.
 * The HPCRUN_ variables are its options. Its stdout is a pipe on which the library waits for the
 * channel's path; closing it with no path leaves the program unprofiled. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* `library` is the path by which the process loaded it. */
bool record_detached(pid_t pid, const char *library, struct error *error);

/* Checks the variables and the program, and sets LD_PRELOAD so that an exec of the program will be
 * recorded into flat files. */
bool prepare_flat_recording(char *const *command, struct error *error);
