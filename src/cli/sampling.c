#include "cli/sampling.h"

enum {
    OPTION_WALL = 0x3000,
    OPTION_ENGINE,
};

static const struct argp_option options[] = {
    {"frequency", 'F', "HZ", 0, "Samples a second; 997 by default", 0},
    {"wall", OPTION_WALL, NULL, 0, "Measure waiting time as well as CPU time", 0},
    {"engine", OPTION_ENGINE, "ENGINE", 0, "auto (the default), perf or preload", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct sampling_options *sampling = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &sampling->measure;
        sampling->rate = DEFAULT_RATE;
        break;
    case 'F':
        sampling->rate = parse_whole_number(state, "-F", text, 1, MAX_RATE);
        break;
    case OPTION_WALL:
        sampling->recorder.with_wall_time = true;
        break;
    case OPTION_ENGINE:
        sampling->engine = parse_choice(state, "--engine", text,
                                        (const char *[]){"auto", "perf", "preload", NULL});
        break;
    case ARGP_KEY_SUCCESS:
        event_list_prepare_sampling(&sampling->measure.events, sampling->rate,
                                    &sampling->recorder.with_wall_time);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp sampling_parser = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{.argp = &measure_parser}, {0}},
};
