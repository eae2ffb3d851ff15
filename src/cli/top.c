#include "base/clock.h"
#include "cli/engine_choice.h"
#include "profile/sums.h"
#include "report/top_screen.h"
#include "session/session.h"

#include <sys/param.h>
#include <unistd.h>

#define SHORTEST_INTERVAL (50 * MILLISECOND)
/* A change of size makes no descriptor readable. */
#define RESIZE_CHECK_INTERVAL (250 * MILLISECOND)

enum {
    OPTION_CUMULATIVE = 0x100
};

struct top {
    struct sampling_options sampling;
    uint64_t interval;
    struct top_screen screen;

    struct supervisor supervisor;
    struct engine *engine;
    struct session *session;
    struct sample_sums total;
    struct sample_sums latest;
    struct sample_sums coming; /* while the screen is paused */
    uint64_t start;
    uint64_t latest_start;
    uint64_t latest_end;
};

static const struct argp_option options[] = {
    {"interval", 'I', "SECONDS", 0, "Between updates; 1 by default", 0},
    {"cumulative", OPTION_CUMULATIVE, NULL, 0,
     "Start with the running total, not the latest interval", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct top *top = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &top->sampling;
        break;
    case 'I':
        top->interval = MAX(parse_duration(state, "--interval", text), SHORTEST_INTERVAL);
        break;
    case OPTION_CUMULATIVE:
        top->screen.is_cumulative = true;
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

static void draw_profile(struct profile *profile, void *context)
{
    struct top *top = context;
    uint64_t since = top->screen.is_cumulative ? top->start : top->latest_start;

    top_screen_draw(&top->screen, profile, (top->latest_end - since) / MICROSECOND);
}

static void draw(struct top *top)
{
    recorder_read_sums(session_recorder(top->session),
                       top->screen.is_cumulative ? &top->total : &top->latest, draw_profile, top);
}

static void end_interval(struct top *top)
{
    recorder_take_interval(session_recorder(top->session), &top->coming);
    if (top->screen.is_paused)
        return;
    sample_sums_merge(&top->total, &top->coming);
    sample_sums_deinit(&top->latest);
    top->latest = top->coming;
    top->coming = (struct sample_sums){0};
    top->latest_start = top->latest_end;
    top->latest_end = now();
}

static void watch(struct top *top)
{
    size_t metric_count = recorder_profile(session_recorder(top->session))->metrics.count;
    uint64_t deadline =
        top->sampling.measure.duration ? top->start + top->sampling.measure.duration : UINT64_MAX;
    uint64_t next_update = top->start + MIN(top->interval, RESIZE_CHECK_INTERVAL);
    CLEANUP(process_watch_deinit) struct process_watch attached;

    process_watch_init(&attached, &top->sampling.measure.target);
    session_watch(top->session, top->supervisor.signals);
    session_watch(top->session, attached.descriptor);
    session_watch(top->session, STDIN_FILENO);
    for (bool has_changed = true; !top->screen.should_quit && !top->supervisor.was_interrupted &&
                                  now() < deadline && isatty(STDIN_FILENO);) {
        if (has_changed)
            draw(top);
        session_run(top->session, MIN(MIN(next_update, deadline), now() + RESIZE_CHECK_INTERVAL));
        has_changed = top_screen_take_keys(&top->screen, metric_count);
        if (measuring_has_ended(&top->sampling.measure, &top->supervisor, &attached) &&
            !top->screen.has_ended) {
            session_run(top->session, now() + SHORTEST_INTERVAL);
            top->screen.has_ended = top->screen.is_cumulative = has_changed = true;
            top->screen.is_paused = false;
            end_interval(top);
            next_update = UINT64_MAX;
        } else if (now() >= next_update) {
            end_interval(top);
            has_changed |= !top->screen.is_paused;
            next_update = now() + top->interval;
        }
    }
}

/* Gives zero, or the exit status of a failure. */
static int run(struct top *top, struct error *error)
{
    struct measure_options *measure = &top->sampling.measure;

    top->supervisor.withholds_terminal = true;
    if (!fork_command(measure, &top->supervisor, error))
        return EXIT_FAILURE;
    top->engine = choose_engine(&top->sampling, error);
    if (!top->engine || !top_screen_open(&top->screen, error))
        return EXIT_FAILURE;
    top->session = session_create(
        &(struct session_options){top->engine, &measure->events, top->sampling.recorder, NULL});
    top->start = top->latest_start = top->latest_end = now();
    int failure = measure->command ? supervisor_release(&top->supervisor, measure->command,
                                                        &top->engine->settings, error)
                                   : 0;
    if (failure)
        return failure;
    watch(top);
    if (measure->command && !top->supervisor.child_has_ended)
        kill(top->supervisor.child, SIGTERM);
    return 0;
}

int command_top(int count, char **arguments)
{
    struct top top = {.interval = SECOND,
                      .sampling.recorder = {.descriptor = -1, .with_names = true}};
    struct error error;

    argp_parse(&parser, count, arguments, ARGP_IN_ORDER, NULL, &top);
    AUTO_FREE char *subject = describe_target(&top.sampling.measure, true);
    top.screen.subject = subject;
    supervisor_init(&top.supervisor);
    int failure = run(&top, &error);
    top_screen_close(&top.screen);
    if (failure)
        say("%s", error.message);
    session_destroy(top.session);
    engine_destroy(top.engine);
    supervisor_deinit(&top.supervisor);
    sample_sums_deinit(&top.total);
    sample_sums_deinit(&top.latest);
    sample_sums_deinit(&top.coming);
    measure_options_deinit(&top.sampling.measure);
    return failure;
}
