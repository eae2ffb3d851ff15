/* The recorder that a library preloaded by hand starts for its process. Its stdout is a pipe on
 * which the library waits for the channel's path; closing it with no path leaves the program
 * unprofiled. */
#include "analysis/census.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/catalog_options.h"
#include "cli/hpcrun_settings.h"
#include "cli/input_options.h"
#include "profile/figures.h"
#include "report/overview.h"
#include "report/summary.h"
#include "session/destination.h"
#include "session/session.h"
#include "sources/preload/engine.h"
#include "target/procfs.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEFAULT_FLAT_EVENT "PAPI_TOT_CYC:999999"

struct server {
    struct hpcrun_settings settings;
    bool writes_flat_files;
    struct target target;
    struct recorder_options recorder;
    char *wall_name; /* the wall clock as the user named it */
    bool names_cpu_time;
    struct destination destination;
    struct engine *engine;
    struct session *session;
};

static void server_deinit(struct server *server)
{
    session_destroy(server->session);
    destination_deinit(&server->destination);
    engine_destroy(server->engine);
    event_list_deinit(&server->settings.events);
    target_deinit(&server->target);
    free(server->wall_name);
}

static bool create_engine(struct server *server, struct error *error)
{
    event_list *events = &server->settings.events;

    server->names_cpu_time = !events->count;
    vector_each (event, events) {
        server->names_cpu_time |= event->kind == EVENT_CPU_TIME;
        if (event->kind == EVENT_WALL_TIME && !server->wall_name)
            server->wall_name = copy_text(event->name);
    }
    event_list_prepare_sampling(events, DEFAULT_RATE, &server->recorder.with_wall_time);
    server->engine = preload_engine_create(
        &(struct preload_options){.target = &server->target, .events = events}, error);
    return server->engine != NULL;
}

static bool choose_events(struct server *server, struct error *error)
{
    event_list *events = &server->settings.events;

    if (events->count)
        return create_engine(server, error) || fail(error, EVENTS_VARIABLE ": %s", error->message);
    if (server->writes_flat_files) {
        if (read_event_list(events, DEFAULT_FLAT_EVENT, error) && create_engine(server, error))
            return true;
        say("no hardware counters can be used here, so CPUTIME is sampled in place "
            "of " DEFAULT_FLAT_EVENT);
        event_list_deinit(events);
    }
    return create_engine(server, error);
}

static bool prepare(struct server *server, pid_t pid, struct error *error)
{
    AUTO_VECTOR char_vector command = {0};
    AUTO_VECTOR char_vector arguments = {0};

    if (!procfs_check(error) || !read_hpcrun_settings(&server->settings, error))
        return false;
    vector_push(&server->target.pids, pid);
    server->target.without_children = !server->settings.follows_children;
    if (!procfs_read(pid, "cmdline", &arguments) || !procfs_command_line(pid, &command))
        return fail(error, "cannot read /proc/%d: %s", pid, strerror(errno));
    if (!choose_events(server, error))
        return false;
    if (!make_folders(server->settings.folder, 0777, error))
        return fail(error, OUTPUT_VARIABLE ": %s", error->message);
    if (!destination_init_dated(&server->destination, server->settings.folder, arguments.items,
                                error))
        return fail(error, OUTPUT_VARIABLE ": cannot write in %s: %s", server->settings.folder,
                    strerror(errno));

    server->recorder.descriptor = server->destination.descriptor;
    server->session = session_create(&(struct session_options){
        server->engine, &server->settings.events, server->recorder, NULL});
    struct profile *profile = recorder_profile(session_recorder(server->session));
    profile->runs.items[0].command = profile_string(profile, command.items);
    if (!recorder_flush(session_recorder(server->session), error))
        return fail(error, "cannot write %s: %s", server->destination.path, error->message);
    return destination_keep(&server->destination, error);
}

/* The flat files list the events that were asked for, as they were named. */
static bool write_histograms(struct server *server, const struct selection *selection,
                             struct error *error)
{
    AUTO_VECTOR text_vector names = {0};
    AUTO_VECTOR text_vector descriptions = {0};
    const struct profile *profile = selection->profile;

    vector_resize(&names, profile->metrics.count);
    vector_resize(&descriptions, profile->metrics.count);
    if (server->wall_name) {
        names.items[0] = server->wall_name;
        descriptions.items[0] = "Time on a CPU or waiting";
    }
    vector_each (event, &server->settings.events) {
        bool is_clock = event->kind == EVENT_CPU_TIME;
        uint32_t metric;
        if ((!is_clock || server->names_cpu_time) &&
            find_metric(profile, is_clock ? CPU_TIME_METRIC : event->name, &metric, error)) {
            names.items[metric] = is_clock ? "CPUTIME" : event->name;
            descriptions.items[metric] = is_clock ? "Time on a CPU" : event->description;
        }
    }
    server->settings.flat.names = &names;
    server->settings.flat.descriptions = &descriptions;
    bool is_written =
        write_flat_files(selection, server->settings.folder, &server->settings.flat, error);
    server->settings.flat = (struct flat_options){0};
    return is_written;
}

static bool finish(struct server *server, struct error *error)
{
    struct run *run = recorder_profile(session_recorder(server->session))->runs.items;
    struct input_options options = {0};
    CLEANUP(input_deinit) struct input input = {0};
    struct rusage usage;
    int status = 0;
    bool has_exited = preload_engine_outcome(server->engine, &usage, &status);

    run->wait_status = (uint32_t)status;
    run->flags |= has_exited ? RUN_HAS_STATUS : 0;
    if (!session_finish(server->session,
                        has_exited && server->settings.follows_children ? &usage : NULL, -1, error))
        return fail(error, "cannot write %s: %s", server->destination.path, error->message);
    if (run->unsampled_programs)
        say("%s could not be sampled (" UNSAMPLED_CAUSES ")",
            counted(run->unsampled_programs, "program or thread", "programs or threads").text);
    if (!server->writes_flat_files && !server->settings.debug)
        return true;
    vector_push(&options.paths, server->destination.path);
    bool is_open = input_open(&input, &options, error);
    input_options_deinit(&options);
    if (!is_open)
        return false;
    struct census census = take_census(&input.profile);
    if (server->settings.debug)
        say("saved %s with %s", server->destination.path,
            counted(census_samples(&census), "sample", "samples").text);
    if (server->settings.debug > 1)
        print_summary(stderr, &input.profile, &census, true, NULL, 0);
    return !server->writes_flat_files || write_histograms(server, &input.selection, error);
}

int command_serve_preload(int count, char **arguments)
{
    CLEANUP(server_deinit)
    struct server server = {.recorder = {.with_names = true, .with_arguments = true}};
    pid_t pid = count == 3 ? (pid_t)strtol(arguments[1], NULL, 10) : 0;
    struct supervisor supervisor;
    struct error error;

    if (pid <= 0) {
        say("this command is for libsonde.so to run");
        return EXIT_USAGE;
    }
    supervisor_init(&supervisor);
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    server.writes_flat_files = strcmp(base_name(arguments[2]), FLAT_LIBRARY_NAME) == 0;
    if (process < 0)
        error_set(&error, "cannot watch the program: pidfd_open: %s", strerror(errno));
    if (process < 0 || !prepare(&server, pid, &error)) {
        say("%s; the program runs unprofiled", error.message);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; server.settings.debug && i < server.settings.events.count; i++)
        say("sampling %s in process %d", server.settings.events.items[i].name, pid);
    write_all(STDOUT_FILENO, preload_engine_channel(server.engine),
              strlen(preload_engine_channel(server.engine)));
    supervisor_leave_pipes();
    session_watch(server.session, process);
    session_run(server.session, UINT64_MAX);
    return finish(&server, &error) ? EXIT_SUCCESS : report_failure(&error);
}
