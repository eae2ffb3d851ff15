/* The file that `sonde merge` and sonde-merge-mpi write. Its samples go out as they come, so memory
 * follows the merged tree. It may replace an earlier merge, which may be among its inputs too, but
 * never a recording. */
#pragma once

#include "formats/reading.h"
#include "profile/writer.h"
#include "session/destination.h"
#include "symbols/locate.h"

struct merge_request {
    const char *output;
    text_vector paths;
    struct search search;
    struct file_list list; /* filled in by merge_request_list */
};

/* Lists the files, in an order that does not depend on that of the paths. */
bool merge_request_list(struct merge_request *request, struct error *error);
void merge_request_deinit(struct merge_request *request);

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

/* Does all of that in one process. */
bool merge_files(struct merge_request *request, struct error *error);
