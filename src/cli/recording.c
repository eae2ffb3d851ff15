#include "cli/recording.h"

#include "base/clock.h"
#include "channel/channel.h"
#include "cli/engine_choice.h"
#include "report/summary.h"
#include "session/destination.h"
#include "session/session.h"

#include <sys/stat.h>

struct recording {
    struct record_options *options;
    struct supervisor *supervisor;
    struct destination destination;
    struct engine *engine;
    struct session *session;
    char *description;
};

static void recording_deinit(struct recording *recording)
{
    session_destroy(recording->session);
    engine_destroy(recording->engine);
    destination_deinit(&recording->destination);
    free(recording->description);
}

static bool open_destination(struct recording *recording, struct error *error)
{
    const struct record_options *chosen = recording->options;
    AUTO_FREE char *first_word =
        format_text("%.*s", (int)strcspn(recording->description, " "), recording->description);
    bool is_command = chosen->sampling.measure.target.kind == TARGET_COMMAND;

    if (chosen->path)
        return destination_init(&recording->destination, chosen->path, REPLACES_PROFILES, error);
    return destination_init_dated(&recording->destination, NULL,
                                  is_command ? chosen->sampling.measure.command[0] : first_word,
                                  error);
}

/* Everything that can fail before the command starts. */
static bool prepare(struct recording *recording, struct error *error)
{
    struct record_options *chosen = recording->options;
    struct measure_options *measure = &chosen->sampling.measure;
    bool is_command = measure->target.kind == TARGET_COMMAND;

    recording->description = describe_target(measure, chosen->sampling.recorder.with_arguments);
    if (!open_destination(recording, error) || !fork_command(measure, recording->supervisor, error))
        return false;
    recording->engine = choose_engine(&chosen->sampling, error);
    if (!recording->engine)
        return false;

    chosen->sampling.recorder.descriptor = recording->destination.descriptor;
    recording->session = session_create(
        &(struct session_options){recording->engine, &measure->events, chosen->sampling.recorder,
                                  is_command ? recording->description : NULL});
    struct recorder *recorder = session_recorder(recording->session);
    struct profile *profile = recorder_profile(recorder);
    profile->runs.items[0].command = profile_string(profile, recording->description);
    if (chosen->sampling.is_rank) {
        profile->runs.items[0].flags |= RUN_HAS_RANK;
        profile->runs.items[0].rank = chosen->job.rank;
        profile->runs.items[0].rank_count = chosen->job.rank_count;
        profile->runs.items[0].job = profile_string(profile, chosen->job.name);
    }
    return recorder_flush(recorder, error) ||
           fail(error, "cannot write %s: %s", recording->destination.path, error->message);
}

static int release_command(struct recording *recording, struct error *error)
{
    const struct record_options *chosen = recording->options;
    AUTO_VECTOR text_vector settings = {0};

    vector_append(&settings, recording->engine->settings.items, recording->engine->settings.count);
    vector_push(&settings, chosen->sampling.recorder.starts_paused ? SAMPLING_VARIABLE "=0"
                                                                   : SAMPLING_VARIABLE "=1");
    return supervisor_release(recording->supervisor, chosen->sampling.measure.command, &settings,
                              error);
}

static void record_to_end(struct recording *recording)
{
    const struct measure_options *measure = &recording->options->sampling.measure;
    struct supervisor *supervisor = recording->supervisor;
    uint64_t deadline = measure->duration ? now() + measure->duration : UINT64_MAX;
    CLEANUP(process_watch_deinit) struct process_watch attached;

    process_watch_init(&attached, &measure->target);
    session_watch(recording->session, supervisor->signals);
    session_watch(recording->session, attached.descriptor);
    while (session_run(recording->session, deadline) >= 0 &&
           !measuring_has_ended(measure, supervisor, &attached))
        continue;
}

static void summarize(struct recording *recording)
{
    struct recorder *recorder = session_recorder(recording->session);
    struct profile *profile = recorder_profile(recorder);
    struct task_counts counts = recorder_restore_sums(recorder);
    struct census census = take_census(profile);
    struct stat status = {0};

    census.processes = counts.processes;
    census.threads = counts.threads;
    profile_scale_multiplexed(profile);
    fstat(recording->destination.descriptor, &status);
    print_summary(stderr, profile, &census, recording->options->sampling.recorder.with_names,
                  recording->destination.is_in_place ? NULL : recording->destination.path,
                  (uint64_t)status.st_size);
}

static bool finish(struct recording *recording, const struct rusage *usage_before,
                   struct error *error)
{
    const struct target *target = &recording->options->sampling.measure.target;
    const struct supervisor *supervisor = recording->supervisor;
    struct run *run = recorder_profile(session_recorder(recording->session))->runs.items;
    struct rusage usage = children_usage(usage_before);
    bool is_whole_tree =
        target->kind == TARGET_COMMAND && !target->without_children && !target->cpus_were_chosen;

    if (target->kind == TARGET_COMMAND && supervisor->child_has_ended) {
        run->wait_status = (uint32_t)supervisor->wait_status;
        run->flags |= RUN_HAS_STATUS;
    }
    if (!session_finish(recording->session, is_whole_tree ? &usage : NULL, supervisor->signals,
                        error))
        return fail(error, "cannot write %s: %s; it holds what was recorded until then",
                    recording->destination.path, error->message);
    if (session_waits_were_denied(recording->session))
        say("some threads' waits could not be read, and are under [unsampled]; `sonde doctor` says "
            "why");
    if (!recording->options->sampling.is_quiet && !recording->options->runs &&
        !recording->options->sampling.is_rank)
        summarize(recording);
    return true;
}

int record_once(struct record_options *chosen, struct supervisor *supervisor, struct error *error)
{
    CLEANUP(recording_deinit) struct recording recording = {chosen, supervisor, .session = NULL};
    struct rusage usage_before = children_usage(NULL);
    struct error not_kept;

    if (!prepare(&recording, error))
        return EXIT_OWN_FAILURE;
    int failure = chosen->sampling.measure.command ? release_command(&recording, error) : 0;
    if (failure)
        return failure;
    if (!chosen->runs)
        supervisor_leave_pipes();
    bool is_kept = destination_keep(&recording.destination, &not_kept);
    if (!chosen->sampling.measure.command && !chosen->sampling.measure.duration &&
        !chosen->sampling.is_quiet)
        say("recording %s; press Ctrl-C to stop", recording.description);
    record_to_end(&recording);
    if (!finish(&recording, &usage_before, error))
        return EXIT_OWN_FAILURE;
    *error = not_kept;
    return is_kept ? 0 : EXIT_OWN_FAILURE;
}
