/* The hpcrun-flat launcher: turns options into HPCRUN_ variables and becomes the command. */
#include "base/text.h"
#include "cli/cli.h"
#include "session/detached.h"
#include "session/hpcrun_settings.h"
#include "target/launch.h"

#include <errno.h>
#include <unistd.h>

enum {
    OPTION_DEBUG = 0x100
};

struct launcher_options {
    char_vector events;
    char **command;
    int listing;
};

static const struct argp_option options[] = {
    {"event", 'e', "EVENT[:PERIOD]", 0,
     "What to sample; repeatable. PAPI_TOT_CYC:999999 by default, or CPUTIME without counters", 0},
    {"recursive", 'r', "yes|no", 0, "Profile the programs that it starts too; yes by default", 0},
    {"threads", 't', "each|all", 0, "A flat file for each thread (the default), or one for all", 0},
    {"output", 'o', "FOLDER", 0, "Where the files go; it is created", 0},
    {"papi-flag", 'f', "FLAGS", 0, "Histogram flags, such as PAPI_PROFIL_WEIGHTED", 0},
    {"debug", OPTION_DEBUG, "LEVEL", OPTION_ARG_OPTIONAL, "How much to say on stderr, from 1 to 4",
     0},
    {"events-short", 'l', NULL, 0, "List the events", 0},
    {"events-long", 'L', NULL, 0, "List the events in full", 0},
    {0},
};

/* The level may be joined to the option or follow it. */
static const char *debug_level(const char *joined, struct argp_state *state)
{
    const char *next = state->next < state->argc ? state->argv[state->next] : "";

    if (joined || !*next || next[strspn(next, "0123456789")])
        return joined ? joined : "1";
    state->next++;
    return next;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    static const char *const digits[] = {"0", "1"};
    struct launcher_options *launcher = state->input;

    switch (key) {
    case 'e':
        text_format(&launcher->events, "%s%s", launcher->events.count ? ";" : "", text);
        return setenv(EVENTS_VARIABLE, launcher->events.items, true);
    case 'r':
        return setenv(RECURSIVE_VARIABLE,
                      digits[parse_choice(state, "-r", text, (const char *[]){"no", "yes", NULL})],
                      true);
    case 't':
        return setenv(
            THREAD_VARIABLE,
            digits[parse_choice(state, "-t", text, (const char *[]){"each", "all", NULL})], true);
    case 'o':
        return setenv(OUTPUT_VARIABLE, text, true);
    case 'f':
        return setenv(FLAG_VARIABLE, text, true);
    case OPTION_DEBUG:
        return setenv(DEBUG_VARIABLE, debug_level(text, state), true);
    case 'l':
    case 'L':
        launcher->listing = key;
        return 0;
    case ARGP_KEY_ARG:
        launcher->command = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_END:
        if (!launcher->command && !launcher->listing)
            usage_error(state, "name a command to run, as in: hpcrun-flat -- ./app");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[--] COMMAND [ARGUMENT...]",
    .doc = "Profiles a command into HPCToolkit's flat files, with a Sonde profile beside them.\v"
           "Examples:\n  hpcrun-flat -e WALLCLOCK -o results -- ./app",
};

int command_hpcrun_flat(int count, char **arguments)
{
    struct launcher_options chosen = {0};
    struct error error;

    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    vector_deinit(&chosen.events);
    if (chosen.listing)
        return command_events(chosen.listing == 'L' ? 2 : 1,
                              (char *[]){arguments[0], "--long", NULL});
    if (!prepare_flat_recording(chosen.command, &error)) {
        say("%s", error.message);
        return EXIT_OWN_FAILURE;
    }
    execvp(chosen.command[0], chosen.command);
    int status = explain_exec_failure(chosen.command[0], errno, &error);
    say("%s", error.message);
    return status;
}
