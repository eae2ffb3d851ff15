/* The command line and the output that `sonde merge` and sonde-merge-mpi share. */
#pragma once

#include "cli/input_options.h"
#include "formats/reading.h"
#include "profile/writer.h"
#include "session/destination.h"

struct merge_options {
    struct input_options input;
    const char *path;
    file_list files; /* in an order that does not depend on the arguments' */
};

/* Deinitialize the options even if this fails. */
bool merge_options_init(struct merge_options *chosen, int count, char **arguments, const char *help,
                        struct error *error);
void merge_options_deinit(struct merge_options *chosen);

/* Its samples go out as they come, so memory follows the merged tree. */
struct merged_file {
    struct profile profile;
    struct destination destination;
    struct profile_writer *writer;
};

/* Deinitialize the file even if this fails. It must not be moved. */
bool merged_file_init(struct merged_file *file, const char *path, struct error *error);
void merged_file_deinit(struct merged_file *file);
/* Writes what has been added to the profile, and empties its samples. */
bool merged_file_flush(struct merged_file *file, struct error *error);
/* Names what has no names yet, and gives the file its own. */
bool merged_file_finish(struct merged_file *file, struct search *search, struct error *error);
