#include "session/record.h"

#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "session/recording.h"

#include <unistd.h>

#define RANK_PATH "%s/rank-%u.sonde"

int record_once(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error)
{
    CLEANUP(recording_deinit)
    struct recording recording = {.request = request, .supervisor = supervisor};

    return recording_run(&recording, path, error);
}

/* A batch script may run a program twice under one job's name, and the first profile must stay. */
static char *unused_job_folder(const struct job_place *job, const char *program)
{
    AUTO_FREE char *name = safe_file_name(base_name(program));
    AUTO_FREE char *stem =
        *job->name ? format_text("%s-%s", name, job->name) : format_text("%s-%d", name, getppid());

    for (unsigned number = 1;; number++) {
        char *folder =
            number > 1 ? format_text("%s-%u.sonde", stem, number) : format_text("%s.sonde", stem);
        AUTO_FREE char *path = format_text(RANK_PATH, folder, job->rank);
        if (access(path, F_OK) != 0)
            return folder;
        free(folder);
    }
}

int record_rank(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error)
{
    AUTO_FREE char *folder =
        path ? copy_text(path) : unused_job_folder(&request->job, request->workload.command[0]);
    AUTO_FREE char *rank_path = format_text(RANK_PATH, folder, request->job.rank);

    if (!make_folders(folder, 0777, error))
        return EXIT_OWN_FAILURE;
    request->is_quiet |= request->job.rank != 0; /* rank 0 speaks for the job */
    int failure = record_once(request, supervisor, rank_path, error);
    if (!failure && !request->is_quiet)
        say("each rank saves its profile in %s. Next: sonde report --view ranks %s", folder,
            folder);
    return failure;
}
