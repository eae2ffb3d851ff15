#include "base/file.h"
#include "base/text.h"
#include "cli/recording.h"
#include "profile/figures.h"
#include "session/destination.h"

#include <unistd.h>

#define MOST_RUNS 999
#define RANK_PATH "%s/rank-%u.sonde"

enum {
    OPTION_PAUSED = 0x100,
    OPTION_NO_SYMBOLS,
    OPTION_NO_ARGUMENTS,
    OPTION_SYSROOT,
    OPTION_REPEAT,
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Save here, not as COMMAND-DATE-TIME.sonde; replaces only another profile", 0},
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
        state->child_inputs[0] = &record->sampling;
        break;
    case 'o':
        record->path = text;
        break;
    case OPTION_PAUSED:
        record->sampling.recorder.starts_paused = true;
        break;
    case OPTION_NO_SYMBOLS:
        record->sampling.recorder.with_names = false;
        break;
    case OPTION_NO_ARGUMENTS:
        record->sampling.recorder.with_arguments = false;
        break;
    case OPTION_SYSROOT:
        record->sampling.recorder.sysroot = text;
        break;
    case OPTION_REPEAT:
        record->runs = parse_whole_number(state, "--repeat", text, 1, MOST_RUNS);
        break;
    case ARGP_KEY_SUCCESS:
        if (record->runs && !record->sampling.measure.command)
            usage_error(state, "--repeat needs a command");
        record->job = record->sampling.measure.command ? find_job_place() : (struct job_place){0};
        if (record->runs && record->job.rank_count > 1)
            usage_error(state, "--repeat does not go with a parallel job");
        record->sampling.is_rank = record->job.is_rank && !record->runs;
        break;
    case 'q':
        record->sampling.is_quiet = true;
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
    .children = (const struct argp_child[]){{.argp = &sampling_parser}, {0}},
};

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
    AUTO_FREE char *folder =
        chosen->path ? copy_text(chosen->path)
                     : unused_job_folder(&chosen->job, chosen->sampling.measure.command[0]);
    AUTO_FREE char *path = format_text(RANK_PATH, folder, chosen->job.rank);

    if (!make_folders(folder, 0777, error))
        return EXIT_OWN_FAILURE;
    chosen->path = path;
    chosen->sampling.is_quiet |= chosen->job.rank != 0;
    int failure = record_once(chosen, supervisor, error);
    if (!failure && !chosen->sampling.is_quiet)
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
            !destination.is_in_place)
            unlink(path);
    }
}

/* Stops after a run that fails, since its profile would not be comparable. */
static int record_series(struct record_options *chosen, struct supervisor *supervisor,
                         struct error *error)
{
    AUTO_FREE char *dated = dated_name(chosen->sampling.measure.command[0]);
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
    if (!chosen->sampling.is_quiet)
        say("saved %s in %s. Next: sonde diff %s OTHER-FOLDER",
            counted((uint64_t)done, "run", "runs").text, folder, folder);
    return 0;
}

int command_record(int count, char **arguments)
{
    struct record_options chosen = {
        .sampling.recorder = {.with_names = true, .with_arguments = true}};
    struct supervisor supervisor;
    struct error error;

    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    supervisor_init(&supervisor);
    int failure = (chosen.runs               ? record_series
                   : chosen.sampling.is_rank ? record_rank
                                             : record_once)(&chosen, &supervisor, &error);
    if (failure)
        say("%s", error.message);
    supervisor_deinit(&supervisor);
    measure_options_deinit(&chosen.sampling.measure);
    return failure ? failure : end_like_command(supervisor.wait_status);
}
