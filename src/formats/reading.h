/* Files and folders read as one profile. What is amiss with them is said on stderr. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "profile/profile.h"

struct listed_file {
    char *path;
    bool is_optional; /* one bad file in a folder does not cost the user the others */
};

typedef VECTOR(struct listed_file) file_list;

/* Of the ranks in a folder, only the newest job's are listed. */
bool list_files(file_list *files, const char *const *paths, size_t count, struct error *error);
void file_list_deinit(file_list *files);

/* Told after each file is added. It may write the samples out and empty them. */
struct reading_watcher {
    bool (*take)(void *context, size_t files_done, struct error *error);
    void *context;
};

/* Decodes on every core, and adds to a newly initialized profile in order. `watcher` may be NULL.
 */
bool read_files(struct profile *whole, const struct listed_file *files, size_t count,
                const char *sysroot, const struct reading_watcher *watcher, struct error *error);

/* Fails if nothing could be read, and names the ranks that a job lacks. */
bool check_whole(const struct profile *profile, struct error *error);

/* The name of the newest profile in this folder, or NULL. The caller frees it. */
char *newest_profile(struct error *error);
