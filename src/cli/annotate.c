#include "report/annotate.h"
#include "base/text.h"
#include "cli/input_options.h"

enum {
    OPTION_ASM = 0x100,
    OPTION_ALL
};

struct annotate_options {
    struct input_options input;
    struct annotate_request annotate;
};

static const struct argp_option options[] = {
    {"asm", OPTION_ASM, NULL, 0, "Show the instructions too, with their loops and jump targets", 0},
    {"all", OPTION_ALL, NULL, 0, "Show every line and instruction, not just those near some cost",
     0},
    {.name = "symbol", .key = 's', .arg = "FUNCTION", .flags = OPTION_HIDDEN}, /* as in perf */
    {0},
};

static bool is_profile_name(const char *word)
{
    return ends_with(word, ".sonde") || (ends_with(word, "/") && !strstr(word, "operator"));
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct annotate_options *chosen = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &chosen->input;
    else if (key == OPTION_ASM)
        chosen->annotate.with_assembly = true;
    else if (key == OPTION_ALL)
        chosen->annotate.shows_all = true;
    else if (key == 's' ||
             (key == ARGP_KEY_ARG && !chosen->annotate.name && !is_profile_name(text)))
        chosen->annotate.name = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FUNCTION] [FILE]",
    .doc = "Shows a function's source with the cost of each line and its callees. Without "
           "FUNCTION, shows the costliest outside the standard library. Code with no "
           "source is shown as instructions.\v"
           "Examples:\n"
           "  sonde annotate solve\n"
           "  sonde annotate --asm solve first.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

int command_annotate(int count, char **arguments)
{
    struct annotate_options chosen = {.input.needs_only_stacks = true};
    CLEANUP(input_deinit) struct input input;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    chosen.input.leads_with_bytes = true;
    bool is_done = input_open(&input, &chosen.input, &error) &&
                   print_annotation(&input, &chosen.input, &chosen.annotate, &error);
    input_options_deinit(&chosen.input);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}
