#include "session/live_view.h"

#include "base/clock.h"
#include "profile/sums.h"
#include "report/top_screen.h"
#include "session/recording.h"

#include <sys/param.h>
#include <unistd.h>

/* Also the time that the last samples are given to arrive. */
#define SHORTEST_INTERVAL_NS (50 * MILLISECOND)
#define FIRST_INTERVAL_NS (250 * MILLISECOND)

struct live_view {
    struct recording recording;
    struct top_screen screen;
    struct sample_sums total;
    struct sample_sums latest;
    struct sample_sums coming; /* while the screen is paused */
    uint64_t start_ns;
    uint64_t latest_start_ns;
    uint64_t latest_end_ns;
};

static void draw_profile(struct profile *profile, void *context)
{
    struct live_view *view = context;
    uint64_t since_ns = view->screen.is_cumulative ? view->start_ns : view->latest_start_ns;

    top_screen_draw(&view->screen, profile, (view->latest_end_ns - since_ns) / MICROSECOND);
}

static void draw(struct live_view *view)
{
    recorder_read_sums(session_recorder(view->recording.session),
                       view->screen.is_cumulative ? &view->total : &view->latest, draw_profile,
                       view);
}

static void end_interval(struct live_view *view)
{
    recorder_take_interval(session_recorder(view->recording.session), &view->coming);
    if (view->screen.is_paused)
        return;
    sample_sums_merge(&view->total, &view->coming);
    sample_sums_deinit(&view->latest);
    view->latest = view->coming;
    view->coming = (struct sample_sums){0};
    view->latest_start_ns = view->latest_end_ns;
    view->latest_end_ns = now();
}

/* The screen stays, with the total. */
static void show_end(struct live_view *view)
{
    session_run(view->recording.session, now() + SHORTEST_INTERVAL_NS);
    view->screen.has_ended = true;
    view->screen.is_cumulative = true;
    view->screen.is_paused = false;
    end_interval(view);
}

static bool should_go_on(const struct live_view *view)
{
    const struct supervisor *supervisor = view->recording.supervisor;

    return !view->screen.should_quit && !supervisor->interruption &&
           now() < supervisor->deadline_ns && isatty(STDIN_FILENO);
}

static void watch(struct live_view *view, uint64_t interval_ns)
{
    struct session *session = view->recording.session;
    size_t metric_count = recorder_profile(session_recorder(session))->metrics.count;

    view->start_ns = now();
    view->latest_start_ns = view->start_ns;
    view->latest_end_ns = view->start_ns;
    uint64_t next_update_ns = view->start_ns + MIN(interval_ns, FIRST_INTERVAL_NS);
    session_watch(session, STDIN_FILENO);
    for (bool has_changed = true; should_go_on(view);) {
        if (has_changed)
            draw(view);
        bool has_ended = !recording_continue(&view->recording, next_update_ns);
        has_changed = top_screen_take_keys(&view->screen, metric_count);
        if (has_ended && !view->screen.has_ended) {
            show_end(view);
            has_changed = true;
            next_update_ns = UINT64_MAX;
        } else if (now() >= next_update_ns) {
            end_interval(view);
            has_changed |= !view->screen.is_paused;
            next_update_ns = now() + interval_ns;
        }
    }
}

int run_live_view(struct recording_request *request, const struct live_view_options *options,
                  struct error *error)
{
    struct supervisor supervisor;
    struct live_view view = {.recording = {.request = request, .supervisor = &supervisor},
                             .screen.is_cumulative = options->is_cumulative};
    int failure = EXIT_FAILURE;

    supervisor_init(&supervisor, &request->workload, SUPERVISE_BEHIND_VIEW);
    view.recording.description = describe_workload(&request->workload, true);
    view.screen.subject = view.recording.description;
    if (recording_prepare(&view.recording, error) && top_screen_open(&view.screen, error))
        failure = recording_start(&view.recording, error);
    if (!failure)
        watch(&view, MAX(options->interval_ns, SHORTEST_INTERVAL_NS));
    top_screen_close(&view.screen);
    recording_deinit(&view.recording);
    supervisor_deinit(&supervisor);
    sample_sums_deinit(&view.total);
    sample_sums_deinit(&view.latest);
    sample_sums_deinit(&view.coming);
    return failure;
}
