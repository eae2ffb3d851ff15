#include "cli/input_options.h"
#include "session/viewing.h"

enum {
    OPTION_DIFF = 0x100,
    OPTION_NO_SOURCE,
    OPTION_NO_OPEN,
    OPTION_BY,
    OPTION_ARGUMENTS,
};

static const struct argp_option options[] = {
    {"output", 'o', "PAGE", 0, "Write here, not as FILE.sonde.html", 0},
    {"diff", OPTION_DIFF, NULL, 0, "Compare two profiles: BEFORE and AFTER", 0},
    {"by", OPTION_BY, "TASK", 0,
     "Give the timeline a track for each thread, process, command or rank; or show each io-file as "
     "a frame",
     0},
    {"no-source", OPTION_NO_SOURCE, NULL, 0, "Leave source and instructions out of the page", 0},
    {"arguments", OPTION_ARGUMENTS, NULL, 0, "Keep command-line arguments, which may be private",
     0},
    {"no-open", OPTION_NO_OPEN, NULL, 0, "Do not start a browser", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct view_request *view = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &view->share.input;
        break;
    case 'o':
        view->share.output = text;
        break;
    case OPTION_DIFF:
        view->is_diff = true;
        break;
    case OPTION_BY:
        view->share.tasks = parse_kept_apart(state, text, &view->share.input.filter);
        break;
    case OPTION_NO_SOURCE:
        view->with_code = false;
        break;
    case OPTION_NO_OPEN:
        view->opens_page = false;
        break;
    case OPTION_ARGUMENTS:
        view->share.with_arguments = true;
        break;
    case ARGP_KEY_END:
        if (view->is_diff && view->share.input.paths.count != 2)
            usage_error(state, "--diff takes two profiles or folders: BEFORE and AFTER");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FILE...]\n--diff BEFORE AFTER",
    .doc = "Writes one HTML page that needs no server or network, and opens it if there is a "
           "desktop.\v"
           "Examples:\n"
           "  sonde view\n"
           "  sonde view --loops -o page.html first.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

int command_view(int count, char **arguments)
{
    struct view_request view = {
        .share.input.leads_with_bytes = true, .with_code = true, .opens_page = true};
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &view);
    bool is_done = write_view(&view, &error);
    input_options_deinit(&view.share.input);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}
