#include "session/detached.h"

#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "events/installed.h"
#include "formats/input.h"
#include "profile/figures.h"
#include "report/overview.h"
#include "report/summary.h"
#include "session/hpcrun_settings.h"
#include "session/preloadable.h"
#include "session/recording.h"
#include "sources/preload/engine.h"
#include "target/procfs.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_FLAT_EVENT "PAPI_TOT_CYC:999999"

struct server {
    struct hpcrun_settings settings; /* its events move to the request */
    bool writes_flat_files;
    char *wall_name; /* the wall clock as the user named it */
    bool names_cpu_time;
    struct recording_request request;
    struct supervisor supervisor;
    struct recording recording;
};

static void server_deinit(struct server *server)
{
    recording_deinit(&server->recording);
    supervisor_deinit(&server->supervisor);
    workload_deinit(&server->request.workload);
    free(server->wall_name);
}

static bool create_engine(struct server *server, struct error *error)
{
    event_list *events = &server->request.workload.events;

    server->names_cpu_time = !events->count;
    vector_each (event, events) {
        if (event_needs_wrappers(event))
            return fail(error, "%s needs sonde record -e %s", event->name, event->name);
        server->names_cpu_time |= event->kind == EVENT_CPU_TIME;
        if (event->kind == EVENT_WALL_TIME && !server->wall_name)
            server->wall_name = copy_text(event->name);
    }
    event_list_prepare_sampling(events, DEFAULT_RATE, &server->request.recorder.with_wall_time);
    server->recording.engine = preload_engine_create(
        &(struct preload_options){
            .target = &server->request.workload.target, .events = events, .is_detached = true},
        error);
    return server->recording.engine != NULL;
}

static bool choose_events(struct server *server, struct error *error)
{
    event_list *events = &server->request.workload.events;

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
    struct workload *workload = &server->request.workload;
    AUTO_VECTOR char_vector command = {0};
    AUTO_VECTOR char_vector arguments = {0};
    bool are_valid = read_hpcrun_settings(&server->settings, error);

    workload->events = server->settings.events;
    if (!are_valid || !procfs_check(error))
        return false;
    vector_push(&workload->target.pids, pid);
    workload->target.without_children = !server->settings.follows_children;
    if (!procfs_read(pid, "cmdline", &arguments) || !procfs_command_line(pid, &command))
        return fail(error, "cannot read /proc/%d: %s", pid, strerror(errno));
    server->recording.description = copy_text(command.items);
    if (!choose_events(server, error))
        return false;
    if (!make_folders(server->settings.folder, 0777, error))
        return fail(error, OUTPUT_VARIABLE ": %s", error->message);
    if (!live_file_init_dated(&server->recording.file, server->settings.folder, arguments.items,
                              error))
        return fail(error, OUTPUT_VARIABLE ": cannot write in %s: %s", server->settings.folder,
                    strerror(errno));
    return recording_prepare(&server->recording, error) &&
           recording_start(&server->recording, error) == 0;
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
    vector_each (event, &server->request.workload.events) {
        bool is_clock = event->kind == EVENT_CPU_TIME;
        uint32_t metric;
        if ((!is_clock || server->names_cpu_time) &&
            find_metric(profile, is_clock ? CPU_TIME_METRIC : event->name, &metric, error)) {
            names.items[metric] = is_clock ? "CPUTIME" : event->name;
            descriptions.items[metric] = is_clock ? "Time on a CPU" : event->description;
        }
    }
    struct flat_options options = server->settings.flat;
    options.names = &names;
    options.descriptions = &descriptions;
    AUTO_FREE char *folder = folder_of(server->recording.file.copy.path);
    return write_flat_files(selection, folder, &options, error);
}

static bool finish(struct server *server, struct error *error)
{
    struct run *run = recorder_profile(session_recorder(server->recording.session))->runs.items;
    struct input_options options = {0};
    CLEANUP(input_deinit) struct input input = {0};
    struct outcome outcome = {0};

    outcome.has_status =
        preload_engine_outcome(server->recording.engine, &outcome.usage, &outcome.wait_status);
    outcome.has_usage = outcome.has_status && server->settings.follows_children;
    if (!recording_finish(&server->recording, &outcome, error))
        return false;
    if (run->unsampled_programs)
        say("%s could not be sampled (" UNSAMPLED_CAUSES ")",
            counted(run->unsampled_programs, "program or thread", "programs or threads").text);
    if (!server->writes_flat_files && !server->settings.debug)
        return true;
    vector_push(&options.paths, server->recording.file.copy.path);
    bool is_open = input_open(&input, &options, error);
    vector_deinit(&options.paths);
    if (!is_open)
        return false;
    struct census census = take_census(&input.profile);
    if (server->settings.debug)
        say("saved %s with %s", server->recording.file.copy.path,
            counted(census_samples(&census), "sample", "samples").text);
    /* The summary may renumber the stacks that the selection refers to. */
    bool is_written =
        !server->writes_flat_files || write_histograms(server, &input.selection, error);
    if (server->settings.debug > 1)
        print_summary(stderr, &input.profile, &census, &input.waits, true, NULL, 0);
    return is_written;
}

bool record_detached(pid_t pid, const char *library, struct error *error)
{
    CLEANUP(server_deinit)
    struct server server = {
        .writes_flat_files = strcmp(base_name(library), FLAT_LIBRARY_NAME) == 0,
        .request.recorder = {.with_names = true, .with_arguments = true},
        .recording = {.request = &server.request, .supervisor = &server.supervisor},
    };

    supervisor_init(&server.supervisor, &server.request.workload, SUPERVISE_DETACHED);
    if (!prepare(&server, pid, error))
        return fail(error, "%s; the program runs unprofiled", error->message);
    vector_each (event, &server.request.workload.events) {
        if (server.settings.debug)
            say("sampling %s in process %d", event->name, pid);
    }
    const char *channel = preload_engine_channel(server.recording.engine);
    write_all(STDOUT_FILENO, channel, strlen(channel));
    leave_pipes();
    while (recording_continue(&server.recording, UINT64_MAX))
        continue;
    return finish(&server, error);
}

bool prepare_flat_recording(char *const *command, struct error *error)
{
    struct hpcrun_settings settings;
    bool are_valid = read_hpcrun_settings(&settings, error);

    event_list_deinit(&settings.events);
    if (!are_valid)
        return false;
    if (!can_be_preloaded(command[0], error))
        return fail(error, "%s, so no library can be preloaded; use: sonde record -- COMMAND",
                    error->message);
    AUTO_FREE char *library = find_library(FLAT_LIBRARY_NAME, error);
    AUTO_FREE char *setting = library ? preload_setting(library, command) : NULL;
    return setting && setenv("LD_PRELOAD", strchr(setting, '=') + 1, true) == 0;
}
