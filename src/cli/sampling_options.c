#include "cli/sampling_options.h"

#include "cli/perf_habits.h"
#include "cli/workload_options.h"

#define RATE_BESIDE_HEAP_HZ 199

enum {
    OPTION_WALL = 0x3000,
    OPTION_ENGINE,
};

static const struct argp_option options[] = {
    {"frequency", 'F', "HZ", 0, "Samples a second; 997 by default, or 199 with --memory", 0},
    {"wall", OPTION_WALL, NULL, 0, "Measure waiting time as well as CPU time", 0},
    {"engine", OPTION_ENGINE, "ENGINE", 0, "auto (the default), perf, preload or hybrid", 0},
    {0},
};

/* Where the heap is what was asked for, time gives up most of its share of the slowdown. */
static uint64_t default_rate_hz(const struct recording_request *request)
{
    bool is_for_heap = request->recorder.with_memory && !request->recorder.with_wall_time &&
                       request->workload.events.count == 1;

    return is_for_heap ? RATE_BESIDE_HEAP_HZ : DEFAULT_RATE;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    static uint64_t rate_hz;
    struct recording_request *request = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->workload;
        break;
    case 'F':
        rate_hz = parse_whole_number(state, "-F", text, 1, MAX_RATE);
        break;
    case OPTION_WALL:
        request->recorder.with_wall_time = true;
        break;
    case OPTION_ENGINE:
        request->engine = parse_choice(state, "--engine", text,
                                       (const char *[]){"auto", "perf", "preload", "hybrid", NULL});
        break;
    case ARGP_KEY_SUCCESS:
        event_list_take_wrapped(&request->workload.events, &request->recorder.with_memory,
                                &request->recorder.with_io);
        event_list_prepare_sampling(&request->workload.events,
                                    rate_hz ? rate_hz : default_rate_hz(request),
                                    &request->recorder.with_wall_time);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp sampling_parser = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{.argp = &workload_parser},
                                            {.argp = &perf_sampling_habits},
                                            {0}},
};
