#include "session/record.h"

#include "base/console.h"
#include "session/rank_file.h"
#include "session/recording.h"

int record_once(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error)
{
    CLEANUP(recording_deinit)
    struct recording recording = {.request = request, .supervisor = supervisor};

    return recording_run(&recording, path, error);
}

int record_rank(struct recording_request *request, struct supervisor *supervisor, const char *path,
                struct error *error)
{
    CLEANUP(rank_file_deinit) struct rank_file file = {0};

    if (!rank_file_init(&file, &request->job, path, request->workload.command[0], error))
        return EXIT_OWN_FAILURE;
    request->is_quiet |= request->job.rank != 0; /* rank 0 speaks for the job */
    int failure = record_once(request, supervisor, file.path, error);
    if (file.earlier_folder && !request->is_quiet)
        say("the earlier job is kept in %s", file.earlier_folder);
    if (file.was_crowded_out && !request->is_quiet)
        say("something else is using the name of rank 0 in %s", path);
    if (!failure && !request->is_quiet)
        say("each rank saves its profile in %s. Next: sonde report --view ranks %s", file.folder,
            file.folder);
    return failure;
}
