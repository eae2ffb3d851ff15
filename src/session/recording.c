#include "session/recording.h"

#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "channel/channel.h"
#include "formats/input.h"
#include "formats/profile_file.h"
#include "profile/figures.h"
#include "report/summary.h"
#include "runtimes/python_process.h"
#include "sources/perf/ring_plan.h"

#include <sys/param.h>
#include <unistd.h>

/* A profile with fewer samples than this is as good as empty. */
#define FEWEST_USEFUL_SAMPLES 10

static bool has_file(const struct recording *recording)
{
    return recording->file.copy.path != NULL;
}

static struct profile *profile_of(const struct recording *recording)
{
    return recorder_profile(session_recorder(recording->session));
}

void recording_deinit(struct recording *recording)
{
    session_destroy(recording->session);
    engine_destroy(recording->engine);
    live_file_deinit(&recording->file);
    free(recording->description);
    supervisor_end_run(recording->supervisor);
}

static void describe_run(struct recording *recording)
{
    const struct recording_request *request = recording->request;
    struct profile *profile = profile_of(recording);
    struct run *run = profile_edit_run(profile, 0);

    run->command = profile_string(profile, recording->description);
    run->series_length = request->series_length;
    if (request->job.is_rank) {
        run->flags |= RUN_HAS_RANK;
        run->rank = request->job.rank;
        run->rank_count = request->job.rank_count;
        run->job = profile_string(profile, request->job.name);
    }
}

bool recording_prepare(struct recording *recording, struct error *error)
{
    struct recording_request *request = recording->request;
    struct workload *workload = &request->workload;
    bool is_launched = workload->command && workload->target.kind == TARGET_COMMAND;

    if (!recording->description)
        recording->description = describe_workload(workload, request->recorder.with_arguments);
    if (!supervisor_prepare_run(recording->supervisor, error))
        return false;
    if (!recording->engine) {
        workload->target.wants_switches =
            request->recorder.with_wall_time || request->recorder.starts_paused;
        fit_target_to_rank(&workload->target, request->job.ranks_on_node);
        workload->target.is_read_at_samples =
            workload->target.kind == TARGET_PROCESSES && any_may_be_python(&workload->target.pids);
        recording->engine = choose_engine(request, error);
    }
    if (!recording->engine)
        return false;

    request->recorder.descriptor = has_file(recording) ? recording->file.master : -1;
    recording->session = session_create(&(struct session_options){
        .engine = recording->engine,
        .events = &workload->events,
        .recorder = request->recorder,
        .is_attached = workload->target.kind == TARGET_PROCESSES,
        .usage = {.is_from_start = workload->target.kind == TARGET_COMMAND,
                  .command = is_launched ? &recording->supervisor->command_usage : NULL},
        .command_line = is_launched ? recording->description : NULL,
    });
    session_watch(recording->session, recording->supervisor->descriptor);
    describe_run(recording);
    if (has_file(recording) && (!recorder_flush(session_recorder(recording->session), error) ||
                                !live_file_take_header(&recording->file, error)))
        return fail(error, "cannot write %s: %s", recording->file.copy.path, error->message);
    return true;
}

int recording_start(struct recording *recording, struct error *error)
{
    const text_vector *engines_variables = &recording->engine->settings;
    AUTO_VECTOR text_vector variables = {0};

    vector_append(&variables, engines_variables->items, engines_variables->count);
    vector_push(&variables, recording->request->recorder.starts_paused ? SAMPLING_VARIABLE "=0"
                                                                       : SAMPLING_VARIABLE "=1");
    int failure = supervisor_release(recording->supervisor, &variables, error);
    if (!failure && has_file(recording))
        live_file_begin(&recording->file);
    return failure;
}

bool recording_continue(struct recording *recording, uint64_t until_ns)
{
    session_run(recording->session, MIN(until_ns, recording->supervisor->deadline_ns));
    if (has_file(recording))
        live_file_update(&recording->file);
    return !supervisor_poll(recording->supervisor) && !recording->engine->target_has_ended;
}

bool recording_finish(struct recording *recording, const struct outcome *outcome,
                      struct error *error)
{
    struct live_file *file = &recording->file;

    if (outcome->has_status) {
        struct run *run = profile_edit_run(profile_of(recording), 0);
        run->wait_status = (uint32_t)outcome->wait_status;
        run->flags |= RUN_HAS_STATUS;
    }
    if (!session_finish(recording->session, outcome->has_usage ? &outcome->usage : NULL,
                        recording->supervisor->interruptions, error)) {
        live_file_update(file);
        return fail(error, "cannot write %s: %s; it holds what was recorded until then",
                    file->copy.path, error->message);
    }
    if (!live_file_finish(file, error))
        return false;
    if (session_waits_were_denied(recording->session))
        say("some threads' waits could not be read, and are under [unsampled]; `sonde doctor` says "
            "why");
    return true;
}

static bool is_commands_output(int descriptor)
{
    struct stat file;

    return fstat(descriptor, &file) == 0 && !S_ISCHR(file.st_mode) &&
           (descriptor_is_file(STDOUT_FILENO, &file) || descriptor_is_file(STDERR_FILENO, &file));
}

static bool open_file(struct recording *recording, const char *path, struct error *error)
{
    const struct workload *workload = &recording->request->workload;
    AUTO_VECTOR text_vector inputs = workload_inputs(workload);
    struct output_rules rules = {
        .is_profile = true, .is_locked = recording->request->job.is_rank, .inputs = &inputs};

    if (!path && workload->target.kind == TARGET_COMMAND)
        return live_file_init_dated(&recording->file, NULL, workload->command[0], error);
    if (!path) {
        AUTO_FREE char *name = describe_workload(workload, false);
        name[strcspn(name, " ")] = '\0';
        return live_file_init_dated(&recording->file, NULL, name, error);
    }
    if (!live_file_init(&recording->file, path, &rules, error))
        return false;
    if (workload->command && is_commands_output(recording->file.copy.descriptor))
        return fail(error, "the command writes to %s too; give -o another name", path);
    return true;
}

static struct census take_own_census(struct recording *recording)
{
    struct task_counts counts = recorder_restore_sums(session_recorder(recording->session));
    struct census census = take_census(profile_of(recording));

    census.processes = counts.processes;
    census.threads = counts.threads;
    return census;
}

static uint64_t count_replaced_samples(const struct live_file *file)
{
    AUTO_FREE char *path = format_text("/proc/self/fd/%d", file->replaced);
    CLEANUP(profile_deinit) struct profile profile;

    profile_init(&profile);
    profile.may_sum = true;
    if (!read_profile(&profile, path, NULL, &(struct error){0}))
        return 0;
    struct census census = take_census(&profile);
    return census_samples(&census);
}

/* The new profile keeps the name, so that nothing takes the old one for this run's. */
static void rescue_replaced_profile(const struct recording *recording, uint64_t samples)
{
    const struct supervisor *supervisor = recording->supervisor;
    bool has_failed = supervisor->wait_status && !supervisor->interruption;

    if (recording->file.replaced < 0 || (!has_failed && samples >= FEWEST_USEFUL_SAMPLES) ||
        count_replaced_samples(&recording->file) < 2 * MAX(samples, FEWEST_USEFUL_SAMPLES))
        return;
    AUTO_FREE char *path = live_file_restore_replaced(&recording->file);
    if (path && !recording->request->is_quiet)
        say("this run %s, so the earlier profile is kept as %s",
            has_failed ? "failed early" : "has next to no samples", path);
}

/* The recorder keeps only sums, and some summaries need each sample's time and thread. */
static bool needs_reading_again(struct recording *recording)
{
    const struct recorder_options *options = &recording->request->recorder;

    return options->with_memory ||
           (options->with_names && (profile_has_inferred_metric(profile_of(recording)) ||
                                    profile_has_openmp(profile_of(recording))));
}

static void summarize(struct recording *recording, const struct census *census)
{
    const struct live_file *file = &recording->file;
    AUTO_FREE char *master = format_text("/proc/self/fd/%d", file->master);
    CLEANUP(input_options_deinit)
    struct input_options options = {.drops_idle = census->threads > 1};
    CLEANUP(input_deinit) struct input again = {0};
    struct profile *profile = profile_of(recording);

    profile_scale_multiplexed(profile);
    vector_push(&options.paths, master);
    if (needs_reading_again(recording) && input_open(&again, &options, &(struct error){0}))
        profile = &again.profile;
    print_summary(stderr, profile, census, &again.waits, recording->request->recorder.with_names,
                  file->copy.is_in_place ? NULL : file->copy.path, (uint64_t)file->copied_size);
}

static void conclude(struct recording *recording)
{
    const struct recording_request *request = recording->request;
    const struct live_file *file = &recording->file;
    bool has_summary = !request->is_quiet && !request->series_length && !request->job.is_rank;

    if (!has_summary && file->replaced < 0)
        return;
    struct census census = take_own_census(recording);
    if (has_summary)
        summarize(recording, &census);
    rescue_replaced_profile(recording, census_samples(&census));
}

int recording_run(struct recording *recording, const char *path, struct error *error)
{
    const struct recording_request *request = recording->request;
    const struct workload *workload = &request->workload;
    const struct supervisor *supervisor = recording->supervisor;

    if (!open_file(recording, path, error) || !recording_prepare(recording, error))
        return EXIT_OWN_FAILURE;
    int failure = recording_start(recording, error);
    if (failure)
        return failure;
    if (!request->series_length)
        leave_pipes();
    if (!workload->command && !workload->duration_ns && !request->is_quiet)
        say("recording %s; press Ctrl-C to stop", recording->description);
    while (recording_continue(recording, UINT64_MAX))
        continue;

    struct outcome outcome = {
        .has_status = workload->target.kind == TARGET_COMMAND && !supervisor->child_is_running,
        .wait_status = supervisor->wait_status,
        .has_usage = workload_is_whole_command(workload),
        .usage = supervisor_usage(supervisor),
    };
    if (!recording_finish(recording, &outcome, error))
        return EXIT_OWN_FAILURE;
    conclude(recording);
    return 0;
}
