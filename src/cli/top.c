#include "base/clock.h"
#include "cli/sampling_options.h"
#include "session/live_view.h"

enum {
    OPTION_CUMULATIVE = 0x100
};

struct top_options {
    struct recording_request request;
    struct live_view_options view;
};

static const struct argp_option options[] = {
    {"interval", 'I', "SECONDS", 0, "Between updates; 1 by default", 0},
    {"cumulative", OPTION_CUMULATIVE, NULL, 0,
     "Start with the running total, not the latest interval", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct top_options *top = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &top->request;
        break;
    case 'I':
        top->view.interval_ns = parse_duration(state, "--interval", text);
        break;
    case OPTION_CUMULATIVE:
        top->view.is_cumulative = true;
        break;
    case ARGP_KEY_SUCCESS:
        if (top->request.recorder.with_memory || top->request.recorder.with_io)
            usage_error(state, "MEMLEAK and IO need sonde record");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-p PID | --cgroup PATH | -a\n[--] COMMAND [ARGUMENT...]",
    .doc =
        "Shows the busiest functions and their callers, live. A command does not get the "
        "terminal, and ends with the view.\v"
        "Keys: e next event, v next view, c running total or latest interval, p pause, q quit.\n\n"
        "Examples:\n"
        "  sonde top -p 4242\n"
        "  sonde top --wall -- ./server",
    .children = (const struct argp_child[]){{.argp = &sampling_parser}, {0}},
};

int command_top(int count, char **arguments)
{
    struct top_options chosen = {.request.recorder.with_names = true, .view.interval_ns = SECOND};
    struct error error;

    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &chosen);
    int failure = run_live_view(&chosen.request, &chosen.view, &error);
    if (failure)
        say("%s", error.message);
    workload_deinit(&chosen.request.workload);
    return failure;
}
