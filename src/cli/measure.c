#include "cli/measure.h"

#include "base/file.h"
#include "base/number_list.h"
#include "base/text.h"
#include "cli/catalog_options.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_LISTED 65536

enum {
    OPTION_CGROUP = 0x2000,
    OPTION_DURATION,
    OPTION_NO_CHILDREN,
    OPTION_EVENT_FILE
};

static const struct argp_option options[] = {
    {"event", 'e', "EVENTS", 0, "What to measure, such as cycles or page-faults@100; repeatable",
     0},
    {"event-file", OPTION_EVENT_FILE, "JSON", 0,
     "More event names, in the layout of Intel's perfmon or of perf; repeatable", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the processes that it starts", 0},
    {NULL, 0, NULL, 0, "Instead of a command:", 5},
    {"pid", 'p', "PID[,PID...]", 0, "Running processes, with all their threads", 0},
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

static void finish_options(const struct argp_state *state, struct measure_options *measure)
{
    struct target *target = &measure->target;
    struct error error;

    if (target->kind == TARGET_COMMAND && !measure->command && target->cpus_were_chosen)
        target->kind = TARGET_MACHINE;
    if (target->kind == TARGET_COMMAND && !measure->command)
        usage_error(state, "name a command to run, as in: %s -- ./app", state->name);
    vector_each (pid, &target->pids) {
        /* Users also name a process by one of its threads. */
        long leader = procfs_status_number((pid_t)*pid, "Tgid");
        *pid = leader > 0 ? (uint32_t)leader : *pid;
    }
    if (!target->cpus_were_chosen)
        (target->kind == TARGET_COMMAND ? usable_cpus : online_cpus)(&target->cpus);
    if (measure->event_lists.count &&
        !read_event_lists(&measure->events, &measure->event_lists, &measure->event_files, &error))
        usage_error(state, "%s", error.message);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct measure_options *measure = state->input;
    struct target *target = &measure->target;

    switch (key) {
    case 'e':
        vector_push(&measure->event_lists, text);
        break;
    case OPTION_EVENT_FILE:
        vector_push(&measure->event_files, text);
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
        measure->duration = parse_duration(state, "--duration", text);
        if (!measure->duration)
            usage_error(state, "--duration must be more than zero");
        break;
    case OPTION_NO_CHILDREN:
        target->without_children = true;
        break;
    case ARGP_KEY_ARG:
        measure->command = state->argv + state->next - 1;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        finish_options(state, measure);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp measure_parser = {.options = options, .parser = parse_option};

void measure_options_deinit(struct measure_options *measure)
{
    target_deinit(&measure->target);
    vector_deinit(&measure->event_lists);
    vector_deinit(&measure->event_files);
    event_list_deinit(&measure->events);
}

char *describe_target(const struct measure_options *measure, bool with_arguments)
{
    const struct target *target = &measure->target;
    AUTO_VECTOR char_vector name = {0};

    if (target->kind == TARGET_COMMAND)
        return with_arguments ? quote_words(measure->command)
                              : quote_words((char *[]){measure->command[0], NULL});
    if (target->kind == TARGET_CGROUP)
        return format_text("cgroup %s", target->cgroup_path);
    if (target->kind == TARGET_MACHINE)
        return copy_text("machine");
    bool is_named = procfs_name((pid_t)target->pids.items[0], &name);
    return format_text("%s (pid %u%s)", is_named ? name.items : "process", target->pids.items[0],
                       target->pids.count > 1 ? " and others" : "");
}

void process_watch_init(struct process_watch *watch, const struct target *target)
{
    *watch = (struct process_watch){.descriptor = epoll_create1(EPOLL_CLOEXEC), .remaining = 1};
    if (target->kind != TARGET_PROCESSES)
        return;
    watch->remaining = target->pids.count;
    vector_each (pid, &target->pids) {
        int process = (int)syscall(SYS_pidfd_open, *pid, 0);
        vector_push(&watch->processes, process);
        epoll_ctl(watch->descriptor, EPOLL_CTL_ADD, process,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT});
    }
}

static bool process_watch_has_ended(struct process_watch *watch)
{
    while (epoll_wait(watch->descriptor, &(struct epoll_event){0}, 1, 0) == 1)
        watch->remaining--;
    return !watch->remaining;
}

bool fork_command(struct measure_options *measure, struct supervisor *supervisor,
                  struct error *error)
{
    if (measure->command && !supervisor_fork(supervisor, measure->command, error))
        return false;
    if (measure->target.kind == TARGET_COMMAND)
        *vector_slot(&measure->target.pids, 0) = (uint32_t)supervisor->child;
    return true;
}

bool measuring_has_ended(const struct measure_options *measure, struct supervisor *supervisor,
                         struct process_watch *attached)
{
    supervisor_poll(supervisor);
    return (measure->command ? supervisor->child_has_ended : supervisor->was_interrupted) ||
           process_watch_has_ended(attached);
}

void process_watch_deinit(struct process_watch *watch)
{
    vector_each (process, &watch->processes)
        close_descriptor(process);
    vector_deinit(&watch->processes);
    close_descriptor(&watch->descriptor);
}

struct rusage children_usage(const struct rusage *before)
{
    struct rusage usage;

    getrusage(RUSAGE_CHILDREN, &usage);
    if (before) {
        timersub(&usage.ru_utime, &before->ru_utime, &usage.ru_utime);
        timersub(&usage.ru_stime, &before->ru_stime, &usage.ru_stime);
        usage.ru_minflt -= before->ru_minflt;
        usage.ru_majflt -= before->ru_majflt;
        usage.ru_nvcsw -= before->ru_nvcsw;
        usage.ru_nivcsw -= before->ru_nivcsw;
    }
    return usage;
}

int end_like_command(int wait_status)
{
    sigset_t fatal;

    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* our core would replace the command's */
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(wait_status));
    signal(WTERMSIG(wait_status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}
