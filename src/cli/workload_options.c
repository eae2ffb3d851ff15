#include "cli/workload_options.h"

#include "base/number_list.h"
#include "events/installed.h"
#include "target/machine.h"
#include "target/procfs.h"

#define MOST_LISTED 65536

enum {
    OPTION_CGROUP = 0x2000,
    OPTION_DURATION,
    OPTION_NO_CHILDREN,
    OPTION_EVENT_FILE
};

/* The lists can be read only once every file of names is known. */
struct event_options {
    text_vector lists;
};

static const struct argp_option options[] = {
    {"event", 'e', "EVENTS", 0, "What to measure, such as cycles or page-faults@100; repeatable",
     0},
    {"event-file", OPTION_EVENT_FILE, "PATH", 0,
     "More events and metrics: a file or folder of Intel's perfmon or of perf; repeatable", 0},
    {"metric-file", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out its child processes", 0},
    {NULL, 0, NULL, 0, "Instead of a command:", 5},
    {"pid", 'p', "PID[,PID...]", 0, "Running processes, with their threads and descendants", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "A cgroup", 0},
    {"all", 'a', NULL, 0, "The whole machine", 0},
    {"cpu", 'C', "LIST", 0, "Only these CPUs, such as 0,4-7; alone, everything on them", 0},
    {"duration", OPTION_DURATION, "SECONDS", 0, "Stop after this long, rather than at Ctrl-C", 0},
    {0},
};

static void parse_ids(const struct argp_state *state, const char *option, const char *text,
                      id_vector *ids)
{
    number_list list = {0};
    bool is_list = number_list_parse(text, &list);

    for (size_t i = 0; is_list && i < list.count; i++) {
        for (uint32_t id = list.items[i].first; is_list && id <= list.items[i].last; id++) {
            is_list = ids->count < MOST_LISTED;
            size_t at = 0;
            while (at < ids->count && ids->items[at] != id)
                at++;
            *vector_slot(ids, at) = id;
        }
    }
    vector_deinit(&list);
    if (!is_list)
        usage_error(state, "%s takes numbers and ranges, such as 3,7-9, not '%s'", option, text);
}

static void set_kind(const struct argp_state *state, struct target *target, enum target_kind kind)
{
    if (target->kind != TARGET_COMMAND && target->kind != kind)
        usage_error(state, "give only one of -p, --cgroup and -a");
    target->kind = kind;
}

static void finish_options(const struct argp_state *state, struct workload *workload,
                           const struct event_options *events)
{
    struct target *target = &workload->target;
    struct error error;

    if (target->kind == TARGET_COMMAND && !workload->command && target->cpus_were_chosen)
        target->kind = TARGET_MACHINE;
    if (target->kind == TARGET_COMMAND && !workload->command)
        usage_error(state, "name a command to run, as in: %s -- ./app", state->name);
    vector_each (pid, &target->pids) {
        /* Users also name a process by one of its threads. */
        long leader = procfs_status_number((pid_t)*pid, "Tgid");
        *pid = leader > 0 ? (uint32_t)leader : *pid;
    }
    if (!target->cpus_were_chosen)
        (target->kind == TARGET_COMMAND ? usable_cpus : online_cpus)(&target->cpus);
    if (events->lists.count &&
        !read_event_lists(&workload->events, &events->lists, &workload->event_files, &error))
        usage_error(state, "%s", error.message);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct workload *workload = state->input;
    struct event_options *events = state->hook;
    struct target *target = &workload->target;

    switch (key) {
    case ARGP_KEY_INIT:
        state->hook = allocate(1, sizeof *events);
        break;
    case 'e':
        vector_push(&events->lists, text);
        break;
    case OPTION_EVENT_FILE:
        vector_push(&workload->event_files, text);
        break;
    case 'p':
        set_kind(state, target, TARGET_PROCESSES);
        parse_ids(state, "-p", text, &target->pids);
        break;
    case OPTION_CGROUP:
        set_kind(state, target, TARGET_CGROUP);
        target->cgroup_path = text;
        break;
    case 'a':
        set_kind(state, target, TARGET_MACHINE);
        break;
    case 'C':
        parse_ids(state, "--cpu", text, &target->cpus);
        target->cpus_were_chosen = true;
        break;
    case OPTION_DURATION:
        workload->duration_ns = parse_duration(state, "--duration", text);
        if (!workload->duration_ns)
            usage_error(state, "--duration must be more than zero");
        break;
    case OPTION_NO_CHILDREN:
        target->without_children = true;
        break;
    case ARGP_KEY_ARG:
        workload->command = state->argv + state->next - 1;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        finish_options(state, workload, events);
        break;
    case ARGP_KEY_FINI:
        vector_deinit(&events->lists);
        free(events);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp workload_parser = {.options = options, .parser = parse_option};
