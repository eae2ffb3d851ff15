#include "cli/destination.h"
#include "cli/input.h"
#include "profile/writer.h"

struct merge_options {
    struct input_options input;
    const char *path;
};

enum {
    OPTION_SYSROOT = 0x100
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The profile to write; it replaces only another profile", 0},
    {"sysroot", OPTION_SYSROOT, "FOLDER", 0,
     "Look for binaries and debug files under this folder first", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct merge_options *merge = state->input;

    if (key == 'o')
        merge->path = text;
    else if (key == OPTION_SYSROOT)
        merge->input.search.sysroot = text;
    else if (key == ARGP_KEY_ARG)
        vector_push(&merge->input.paths, text);
    else if (key == ARGP_KEY_END && (!merge->path || !merge->input.paths.count))
        usage_error(state, "merge takes -o OUT and the profiles or folders to join");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-o OUT FILE...",
    .doc = "Joins profiles into one file, keeping their runs, processes and threads apart. Also "
           "converts perf.data, pprof, "
           "folded and flat files, with their names looked up.",
};

int command_merge(int count, char **arguments)
{
    struct merge_options chosen = {0};
    CLEANUP(destination_deinit) struct destination destination = {0};
    CLEANUP(profile_deinit) struct profile profile;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    profile_init(&profile);
    bool is_done = destination_init(&destination, chosen.path, REPLACES_PROFILES, &error) &&
                   read_profiles(&profile, chosen.input.paths.items, chosen.input.paths.count,
                                 &chosen.input.search, &error) &&
                   (profile_write(destination.descriptor, &profile, &error) ||
                    fail(&error, "cannot write %s: %s", chosen.path, error.message)) &&
                   destination_keep(&destination, &error);
    input_options_deinit(&chosen.input);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}
