#include "session/doctor.h"

#include "cli/cli.h"

enum {
    OPTION_JSON = 0x100
};

static const struct argp_option options[] = {{"json", OPTION_JSON, NULL, 0, "Write JSON", 0}, {0}};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    (void)text;
    if (key != OPTION_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .doc =
        "Tries what Sonde needs, and says what this machine permits and what would permit more.\v"
        "Examples:\n"
        "  sonde doctor\n"
        "  sonde doctor --json",
};

int command_doctor(int count, char **arguments)
{
    bool as_json = false;

    argp_parse(&parser, count, arguments, 0, NULL, &as_json);
    return examine_machine(as_json) ? EXIT_SUCCESS : EXIT_FAILURE;
}
