/* The files behind a command's arguments, and which of them each run is to be taken from. Folders,
 * copies and merged files may bring one run in several times, and it must count once. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vector.h"

#define RANK_FILE_PREFIX "rank-"

struct listed_file {
    char *path;
    bool is_optional;     /* one bad file in a folder does not cost the user the others */
    size_t run_count;     /* zero if that cannot be known before it is read */
    size_t repeated_runs; /* of those, how many are taken from elsewhere */
};

struct file_list {
    VECTOR(struct listed_file) files;
    struct map file_of_run; /* from a run's identity to a file's index, plus one */
};

/* Of the ranks in a folder, only the newest job's are listed. Deinitialize the list, which starts
 * as all zeroes, even if this fails. */
bool file_list_init(struct file_list *list, const char *const *paths, size_t count,
                    struct error *error);
void file_list_deinit(struct file_list *list);

/* Where a job's ranks are when their names in `folder` are another job's. The caller frees it. */
char *folder_of_job(const char *folder, const char *job);

/* The name of the newest profile in this folder, or NULL. The caller frees it. */
char *newest_profile(struct error *error);
