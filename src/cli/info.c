#include "report/info.h"
#include "cli/input_options.h"

enum {
    OPTION_JSON = 0x100
};

struct info_options {
    struct input_options input;
    bool as_json;
};

static const struct argp_option options[] = {{"json", OPTION_JSON, NULL, 0, "Write JSON", 0}, {0}};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct info_options *info = state->input;

    (void)text;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &info->input;
    else if (key == OPTION_JSON)
        info->as_json = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FILE]",
    .doc = "Says what was recorded, where, and how far to trust it.\v"
           "Examples:\n"
           "  sonde info\n"
           "  sonde info --json first.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

int command_info(int count, char **arguments)
{
    struct info_options chosen = {0};
    CLEANUP(input_deinit) struct input input;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    bool is_open = input_open(&input, &chosen.input, &error);
    input_options_deinit(&chosen.input);
    if (!is_open)
        return report_failure(&error);
    (chosen.as_json ? print_info_json : print_info_text)(&input);
    return EXIT_SUCCESS;
}
