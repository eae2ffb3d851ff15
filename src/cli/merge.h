/* The command line that `sonde merge` and sonde-merge-mpi share. */
#pragma once

#include "cli/cli.h"
#include "session/merging.h"

/* `help` is the command's own description. */
struct merge_request parse_merge_options(int count, char **arguments, const char *help);
