#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/destination.h"
#include "cli/engine_choice.h"
#include "cli/figures.h"
#include "cli/measure.h"
#include "cli/summary.h"
#include "record/session.h"
#include "sources/channel.h"
#include "target/job.h"

#include <sys/wait.h>
#include <unistd.h>

#define MOST_RUNS 999
#define RANK_PATH "%s/rank-%u.sonde"

enum {
    OPTION_WALL = 0x100,
    OPTION_ENGINE,
    OPTION_PAUSED,
    OPTION_NO_SYMBOLS,
    OPTION_NO_ARGUMENTS,
    OPTION_SYSROOT,
    OPTION_REPEAT,
};

struct record_options {
    struct measure_options measure;
    struct recorder_options recorder;
    const char *path;
    struct job_place job;
    uint64_t rate;
    uint64_t runs; /* zero without --repeat */
    enum engine_choice engine;
    bool is_quiet;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Save here, not as COMMAND-DATE-TIME.sonde; replaces only another profile", 0},
    {"frequency", 'F', "HZ", 0, "Samples a second; 997 by default", 0},
    {"wall", OPTION_WALL, NULL, 0, "Record waiting time as well as CPU time", 0},
    {"engine", OPTION_ENGINE, "ENGINE", 0, "auto (the default), perf or preload", 0},
    {"repeat", OPTION_REPEAT, "N", 0,
     "Run the command N times for `sonde diff`; -o then names a folder", 0},
    {"paused", OPTION_PAUSED, NULL, 0,
     "Start with sampling off, until the program calls sonde_start()", 0},
    {"no-symbols", OPTION_NO_SYMBOLS, NULL, 0,
     "Leave names to be looked up when the profile is read", 0},
    {"no-arguments", OPTION_NO_ARGUMENTS, NULL, 0, "Keep command-line arguments out of the profile",
     0},
    {"sysroot", OPTION_SYSROOT, "FOLDER", 0, "Look for debug files under this folder first", 0},
    {"quiet", 'q', NULL, 0, "Print nothing but errors", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct record_options *record = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &record->measure;
        break;
    case 'o':
        record->path = text;
        break;
    case 'F':
        record->rate = parse_whole_number(state, "-F", text, 1, MAX_RATE);
        break;
    case OPTION_WALL:
        record->recorder.with_wall_time = true;
        break;
    case OPTION_ENGINE:
        record->engine = parse_choice(state, "--engine", text, engine_names);
        break;
    case OPTION_PAUSED:
        record->recorder.starts_paused = true;
        break;
    case OPTION_NO_SYMBOLS:
        record->recorder.with_names = false;
        break;
    case OPTION_NO_ARGUMENTS:
        record->recorder.with_arguments = false;
        break;
    case OPTION_SYSROOT:
        record->recorder.sysroot = text;
        break;
    case OPTION_REPEAT:
        record->runs = parse_whole_number(state, "--repeat", text, 1, MOST_RUNS);
        break;
    case ARGP_KEY_SUCCESS:
        if (record->runs && !record->measure.command)
            usage_error(state, "--repeat needs a command");
        record->job = record->measure.command ? find_job_place() : (struct job_place){0};
        if (record->runs && record->job.rank_count > 1)
            usage_error(state, "--repeat does not go with a parallel job");
        record->job.is_rank &= !record->runs;
        break;
    case 'q':
        record->is_quiet = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[--] COMMAND [ARGUMENT...]\n-p PID | --cgroup PATH | -a",
    .doc = "Profiles a command with its threads and children, saves the profile and prints the top "
           "of it. "
           "Exits as the command did.\v"
           "Examples:\n"
           "  sonde record -- ./app input.dat\n"
           "  sonde record --wall -- ./server\n"
           "  sonde record -o build.sonde -- make -j8",
    .children = (const struct argp_child[]){{.argp = &measure_parser}, {0}},
};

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
    if (recording->engine)
        recording->engine->destroy(recording->engine);
    destination_deinit(&recording->destination);
    free(recording->description);
}

static bool open_destination(struct recording *recording, struct error *error)
{
    const struct record_options *chosen = recording->options;
    AUTO_FREE char *first_word =
        format_text("%.*s", (int)strcspn(recording->description, " "), recording->description);
    bool is_command = chosen->measure.target.kind == TARGET_COMMAND;

    if (chosen->path)
        return destination_init(&recording->destination, chosen->path, REPLACES_PROFILES, error);
    return destination_init_dated(&recording->destination, NULL,
                                  is_command ? chosen->measure.command[0] : first_word, error);
}

/* Everything that can fail before the command starts. */
static bool prepare(struct recording *recording, struct error *error)
{
    struct record_options *chosen = recording->options;
    struct measure_options *measure = &chosen->measure;
    bool is_command = measure->target.kind == TARGET_COMMAND;

    recording->description = describe_target(measure, chosen->recorder.with_arguments);
    if (!open_destination(recording, error) || !fork_command(measure, recording->supervisor, error))
        return false;
    recording->engine =
        choose_engine(&(struct engine_request){chosen->engine, &measure->target, &measure->events,
                                               is_command ? measure->command[0] : NULL,
                                               chosen->recorder.starts_paused, chosen->is_quiet,
                                               chosen->job.is_rank},
                      error);
    if (!recording->engine)
        return false;

    chosen->recorder.descriptor = recording->destination.descriptor;
    recording->session = session_create(
        &(struct session_options){recording->engine, &measure->events, chosen->recorder,
                                  is_command ? recording->description : NULL});
    struct recorder *recorder = session_recorder(recording->session);
    struct profile *profile = recorder_profile(recorder);
    profile->runs.items[0].command = profile_string(profile, recording->description);
    if (chosen->job.is_rank) {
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
    vector_push(&settings,
                chosen->recorder.starts_paused ? SAMPLING_VARIABLE "=0" : SAMPLING_VARIABLE "=1");
    return supervisor_release(recording->supervisor, chosen->measure.command, &settings, error);
}

static void record_to_end(struct recording *recording)
{
    const struct measure_options *measure = &recording->options->measure;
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
    print_summary(stderr, profile, &census, recording->options->recorder.with_names,
                  recording->destination.is_device ? NULL : recording->destination.path,
                  (uint64_t)status.st_size);
}

static bool finish(struct recording *recording, const struct rusage *usage_before,
                   struct error *error)
{
    const struct target *target = &recording->options->measure.target;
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
    if (!recording->options->is_quiet && !recording->options->runs &&
        !recording->options->job.is_rank)
        summarize(recording);
    return true;
}

/* Gives zero, or the exit status of a failure. */
static int record_once(struct record_options *chosen, struct supervisor *supervisor,
                       struct error *error)
{
    CLEANUP(recording_deinit) struct recording recording = {chosen, supervisor, .session = NULL};
    struct rusage usage_before = children_usage(NULL);
    struct error not_kept;

    if (!prepare(&recording, error))
        return EXIT_OWN_FAILURE;
    int failure = chosen->measure.command ? release_command(&recording, error) : 0;
    if (failure)
        return failure;
    if (!chosen->runs)
        supervisor_leave_pipes();
    bool is_kept = destination_keep(&recording.destination, &not_kept);
    if (!chosen->measure.command && !chosen->measure.duration && !chosen->is_quiet)
        say("recording %s; press Ctrl-C to stop", recording.description);
    record_to_end(&recording);
    if (!finish(&recording, &usage_before, error))
        return EXIT_OWN_FAILURE;
    *error = not_kept;
    return is_kept ? 0 : EXIT_OWN_FAILURE;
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

/* Rank 0 speaks for the job. */
static int record_rank(struct record_options *chosen, struct supervisor *supervisor,
                       struct error *error)
{
    AUTO_FREE char *folder = chosen->path
                                 ? copy_text(chosen->path)
                                 : unused_job_folder(&chosen->job, chosen->measure.command[0]);
    AUTO_FREE char *path = format_text(RANK_PATH, folder, chosen->job.rank);

    if (!make_folders(folder, 0777, error))
        return EXIT_OWN_FAILURE;
    chosen->path = path;
    chosen->is_quiet |= chosen->job.rank != 0;
    int failure = record_once(chosen, supervisor, error);
    if (!failure && !chosen->is_quiet)
        say("each rank saves its profile in %s. Next: sonde report --view ranks %s", folder,
            folder);
    return failure;
}

/* An earlier series in the folder would be averaged with this one. Whatever is not a profile stays.
 */
static void remove_earlier_runs(const char *folder)
{
    struct error error;

    for (int run = 2; run <= MOST_RUNS; run++) {
        AUTO_FREE char *path = format_text("%s/run-%03d.sonde", folder, run);
        CLEANUP(destination_deinit) struct destination destination = {.descriptor = -1};
        if (access(path, F_OK) == 0 &&
            destination_init(&destination, path, REPLACES_PROFILES, &error) &&
            !destination.is_device)
            unlink(path);
    }
}

/* Stops after a run that fails, since its profile would not be comparable. */
static int record_series(struct record_options *chosen, struct supervisor *supervisor,
                         struct error *error)
{
    AUTO_FREE char *dated = dated_name(chosen->measure.command[0]);
    AUTO_FREE char *folder =
        chosen->path ? copy_text(chosen->path) : format_text("%s.sonde", dated);
    int done = 0;

    if (!make_folders(folder, 0777, error))
        return EXIT_OWN_FAILURE;
    do {
        AUTO_FREE char *path = format_text("%s/run-%03d.sonde", folder, ++done);
        chosen->path = path;
        int failure = record_once(chosen, supervisor, error);
        if (failure)
            return failure;
        if (done == 1)
            remove_earlier_runs(folder);
    } while ((uint64_t)done < chosen->runs && supervisor->child_has_ended &&
             !supervisor->wait_status && !supervisor->was_interrupted);
    if ((uint64_t)done < chosen->runs)
        say("stopped after run %d, which did not end well", done);
    if (!chosen->is_quiet)
        say("saved %s in %s. Next: sonde diff %s OTHER-FOLDER",
            counted((uint64_t)done, "run", "runs").text, folder, folder);
    return 0;
}

int command_record(int count, char **arguments)
{
    struct record_options chosen = {.rate = DEFAULT_RATE,
                                    .recorder = {.with_names = true, .with_arguments = true}};
    struct supervisor supervisor;
    struct error error;

    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    event_list_prepare_sampling(&chosen.measure.events, chosen.rate,
                                &chosen.recorder.with_wall_time);
    supervisor_init(&supervisor);
    int failure = (chosen.runs          ? record_series
                   : chosen.job.is_rank ? record_rank
                                        : record_once)(&chosen, &supervisor, &error);
    if (failure)
        say("%s", error.message);
    supervisor_deinit(&supervisor);
    measure_options_deinit(&chosen.measure);
    return failure ? failure : end_like_command(supervisor.wait_status);
}
