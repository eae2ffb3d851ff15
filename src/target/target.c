#include "target/target.h"

#include "base/file.h"
#include "base/number_list.h"
#include "base/old_systems.h"
#include "target/attach.h"
#include "target/machine.h"
#include "target/procfs.h"
#include "target/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

void target_deinit(struct target *target)
{
    vector_deinit(&target->pids);
    vector_deinit(&target->cpus);
}

static bool open_cgroup(const char *path, subject_opener *open_subject, void *context,
                        struct error *error)
{
    AUTO_FREE char *under_root = format_text(CGROUP_ROOT "/%s", path);
    AUTO_CLOSE int folder = open(under_root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail(error, "cannot open the cgroup %s: %s", path, strerror(errno));
    return open_subject(context, (struct subject){.handle = folder}, error);
}

bool target_each_subject(const struct target *target, subject_opener *open_subject, void *context,
                         struct error *error)
{
    if (target->kind == TARGET_MACHINE)
        return open_subject(context, (struct subject){.handle = -1}, error);
    if (target->kind == TARGET_CGROUP)
        return open_cgroup(target->cgroup_path, open_subject, context, error);
    if (target->kind == TARGET_PROCESSES)
        return attach_to_processes(target, open_subject, context, error);
    pid_t child = (pid_t)target->pids.items[0];
    return open_subject(context, (struct subject){.pid = child, .handle = child}, error);
}

bool target_reaches_unwanted_children(const struct target *target)
{
    return target->without_children && target_follows_tasks(target) &&
           !perf_can_inherit_only_threads();
}

/* Gives up one feature, the newest first. */
static bool ask_for_less(struct perf_event_attr *attribute, int cause)
{
    if (cause == EINVAL && (attribute->read_format & PERF_FORMAT_LOST)) {
        attribute->read_format &= ~(uint64_t)PERF_FORMAT_LOST; /* Linux 6.0 */
        return true;
    }
    if (cause == EINVAL && has_perf_flag(attribute, PERF_BUILD_ID_FLAG)) {
        set_perf_flag(attribute, PERF_BUILD_ID_FLAG, false);
        return true;
    }
    return false;
}

int target_open_event(const struct target *target, struct subject subject, int cpu, int group,
                      struct perf_event_attr *attribute, bool wants_best_precision)
{
    unsigned long flags = target->kind == TARGET_CGROUP ? PERF_FLAG_PID_CGROUP : 0;

    attribute->inherit = target_follows_tasks(target);
    set_perf_flag(attribute, PERF_INHERIT_THREAD_FLAG,
                  attribute->inherit && target->without_children &&
                      perf_can_inherit_only_threads());
    attribute->enable_on_exec = target->kind == TARGET_COMMAND && group < 0;
    /* Enabling misses a thread that is being born, whose parent may then trade events with it and
     * stay off, with all its later threads. So a running process's events are on from the start. */
    attribute->disabled = group < 0 && target->kind != TARGET_PROCESSES;
    /* EINVAL may mean the precision or an old kernel, so each precision is tried every way. */
    for (struct perf_event_attr wanted = *attribute;; wanted.precise_ip--) {
        int descriptor;
        *attribute = wanted;
        do
            descriptor = perf_open(attribute, subject.handle, cpu, group, flags);
        while (descriptor < 0 && ask_for_less(attribute, errno));
        if (descriptor >= 0 || !wants_best_precision || !wanted.precise_ip || errno == ESRCH)
            return descriptor;
    }
}

struct group_leader *leader_for(group_leaders *leaders, const struct event_code *code, int cpu)
{
    vector_each (leader, leaders) {
        const struct event_code *other = &leader->code;
        if (code->is_per_package || other->is_per_package
                ? code->type == other->type
                : cpu != ANY_CPU || strcmp(code->cpus, other->cpus) == 0)
            return leader;
    }
    vector_push(leaders, {.code = *code});
    return vector_last(leaders);
}

int target_open_member(const struct target *target, struct subject subject, int cpu,
                       const struct event *event, struct perf_event_attr *attribute,
                       struct group_leader *leader)
{
    bool follows = event->group && event->group == leader->group;
    int descriptor = target_open_event(target, subject, cpu, follows ? leader->descriptor : -1,
                                       attribute, event->precision == BEST_PRECISION);

    if (!follows) {
        leader->group = event->group;
        leader->descriptor = descriptor;
    }
    return descriptor;
}

bool code_serves_cpu(const struct event_code *code, uint32_t cpu)
{
    AUTO_VECTOR number_list cpus = {0};

    return !number_list_parse(code->cpus, &cpus) || number_list_contains(&cpus, cpu);
}

const struct event_code *code_for_cpu(const struct event *event, uint32_t cpu)
{
    for (size_t i = 0; i < event->code_count; i++) {
        if (code_serves_cpu(&event->codes[i], cpu))
            return &event->codes[i];
    }
    return NULL;
}

bool is_counted_wherever_run(const struct target *target, const struct event *event)
{
    for (size_t i = 0; *event->codes[0].cpus && i < target->cpus.count; i++) {
        if (!code_for_cpu(event, target->cpus.items[i]))
            return false;
    }
    return !target->cpus_were_chosen;
}

bool target_attribute(const struct target *target, const struct event *event,
                      const struct event_code *code, struct perf_event_attr *attribute,
                      struct error *error)
{
    *attribute = event_attribute(event, code);
    if (code->is_per_package && target->kind != TARGET_MACHINE)
        return fail(error, "%s counts for a whole CPU package and cannot follow a process; use -a",
                    event->name);
    if (target->may_see_kernel)
        return true;
    attribute->exclude_kernel = true;
    attribute->exclude_hv = true;
    if (event->kernel_only || (event->needs_kernel && !event->user_only))
        return fail(error,
                    "%s happens in the kernel, which this user may not measure; run as root, or: "
                    "sudo sysctl kernel.perf_event_paranoid=1",
                    event->name);
    return true;
}

static bool explain_denial(const struct target *target, const char *name, struct error *error)
{
    if (target->kind == TARGET_PROCESSES)
        return fail(error, "not permitted to measure that process; it must be your own and not "
                           "setuid, or you must be root");
    if (target->kind != TARGET_COMMAND)
        return fail(error, "measuring whole CPUs or a cgroup needs root or CAP_PERFMON, or: sudo "
                           "sysctl kernel.perf_event_paranoid=0");
    return fail(error, "not permitted to measure %s; `sonde doctor` says what would permit it",
                name);
}

bool explain_open_failure(const struct target *target, const struct event *event, int cause,
                          struct error *error)
{
    const char *name = event ? event->name : "the program";
    struct rlimit files = {0};

    if (target->kind == TARGET_CGROUP && (cause == EBADF || cause == ENOENT) &&
        (!event || event->codes[0].type == PERF_TYPE_SOFTWARE))
        return fail(error,
                    "%s is not a cgroup with the perf_event controller; under cgroup v1, give its "
                    "path in " CGROUP_ROOT "/perf_event",
                    target->cgroup_path);
    switch (cause) {
    case EMFILE:
        getrlimit(RLIMIT_NOFILE, &files);
        return fail(error,
                    "the limit of %lu open files is too low for an event on each thread and CPU; "
                    "raise it with ulimit -n",
                    (unsigned long)files.rlim_cur);
    case EACCES:
    case EPERM:
        return explain_denial(target, name, error);
    case ENOENT:
    case ENODEV:
        return fail(error,
                    "this machine cannot count %s: its CPU or hypervisor offers no such counter; "
                    "`sonde events` lists what works here",
                    name);
    case EOPNOTSUPP:
        return fail(error, "this machine cannot %s %s",
                    event && event->precision ? "give the precision asked for (try :P) on"
                                              : "sample",
                    name);
    case ENOSPC:
        return fail(error, "no counter or debug register is free for %s", name);
    default:
        if (cause == EINVAL && event)
            return explain_invalid_event(target, event, error);
        return fail(error, "the kernel refused to measure %s: %s", name, strerror(cause));
    }
}
