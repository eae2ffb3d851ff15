#include "session/record.h"

#include "cli/sampling_options.h"

enum {
    OPTION_PAUSED = 0x100,
    OPTION_NO_SYMBOLS,
    OPTION_NO_ARGUMENTS,
    OPTION_SYSROOT,
    OPTION_REPEAT,
    OPTION_MEMORY,
    OPTION_IO,
};

struct record_options {
    struct recording_request request;
    const char *path;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Save here, not as COMMAND-DATE-TIME.sonde; replaces only another profile", 0},
    {"io", OPTION_IO, NULL, 0, "Also measure bytes read and written, by stack and by file", 0},
    {"memory", OPTION_MEMORY, NULL, 0,
     "Measure the heap too: who allocates, what the peak holds and what is never freed", 0},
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

static void place_in_job(const struct argp_state *state, struct recording_request *request)
{
    struct job_place job = find_job_place();

    if (request->series_length && !request->workload.command)
        usage_error(state, "--repeat needs a command");
    if (request->series_length && job.rank_count > 1)
        usage_error(state, "--repeat does not go with a parallel job");
    if (request->workload.command && !request->series_length)
        request->job = job;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct record_options *record = state->input;
    struct recording_request *request = &record->request;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = request;
        break;
    case 'o':
        record->path = text;
        break;
    case OPTION_IO:
        request->recorder.with_io = true;
        break;
    case OPTION_MEMORY:
        request->recorder.with_memory = true;
        break;
    case OPTION_PAUSED:
        request->recorder.starts_paused = true;
        break;
    case OPTION_NO_SYMBOLS:
        request->recorder.with_names = false;
        break;
    case OPTION_NO_ARGUMENTS:
        request->recorder.with_arguments = false;
        break;
    case OPTION_SYSROOT:
        request->recorder.sysroot = text;
        break;
    case OPTION_REPEAT:
        request->series_length = parse_whole_number(state, "--repeat", text, 1, LONGEST_SERIES);
        break;
    case ARGP_KEY_SUCCESS:
        place_in_job(state, request);
        break;
    case 'q':
        request->is_quiet = true;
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

int command_record(int count, char **arguments)
{
    struct record_options chosen = {
        .request.recorder = {.with_names = true, .with_arguments = true}};
    struct recording_request *request = &chosen.request;
    struct supervisor supervisor;
    struct error error;
    int failure;

    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    supervisor_init(&supervisor, &request->workload, SUPERVISE_PLAINLY);
    if (request->series_length)
        failure = record_series(request, &supervisor, chosen.path, &error);
    else if (request->job.is_rank)
        failure = record_rank(request, &supervisor, chosen.path, &error);
    else
        failure = record_once(request, &supervisor, chosen.path, &error);
    if (failure)
        say("%s", error.message);
    supervisor_deinit(&supervisor);
    workload_deinit(&request->workload);
    return failure ? failure : end_like_command(supervisor.wait_status);
}
