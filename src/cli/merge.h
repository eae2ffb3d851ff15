/* The command line that `sonde merge` and sonde-merge-mpi share. */
#pragma once

#include "cli/input.h"
#include "cli/reading.h"

struct merge_options {
    struct input_options input;
    const char *path;
    file_list files; /* in an order that does not depend on the arguments' */
};

/* Deinitialize the options even if this fails. */
bool merge_options_init(struct merge_options *chosen, int count, char **arguments,
                        struct error *error);
void merge_options_deinit(struct merge_options *chosen);
