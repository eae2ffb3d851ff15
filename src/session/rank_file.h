/* Where a rank's profile goes. The ranks of a job never speak to each other, and other jobs may use
 * the same folder before or beside them, so each takes its name by making an empty file that must
 * not exist yet. No profile is ever replaced. */
#pragma once

#include "base/error.h"
#include "target/job.h"

struct rank_file {
    char *folder;
    char *path;
    char *earlier_folder; /* where the profile that had the name has gone, or NULL */
    bool was_crowded_out; /* the name is in use, so `folder` is one inside that which was chosen */
};

/* `chosen_folder` may be NULL, for a name made of the program's and the job's. Deinitialize the
 * file even if this fails. */
bool rank_file_init(struct rank_file *file, const struct job_place *job, const char *chosen_folder,
                    const char *program, struct error *error);
/* Gives the name up again if no profile has come. */
void rank_file_deinit(struct rank_file *file);
