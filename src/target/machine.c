#include "target/machine.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/number_list.h"
#include "base/old_systems.h"
#include "base/text.h"
#include "target/procfs.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MOST_CPUS 8192
#define DEFAULT_PARANOID 2
#define SHORTEST_TURN (100 * MICROSECOND)

int perf_open(struct perf_event_attr *attribute, pid_t pid, int cpu, int group, unsigned long flags)
{
    return (int)syscall(SYS_perf_event_open, attribute, pid, cpu, group,
                        flags | PERF_FLAG_FD_CLOEXEC);
}

/* A filter answers before the kernel can notice that the call makes no sense. */
static bool is_filtered(void)
{
    return procfs_status_number(getpid(), "Seccomp") == SECCOMP_MODE_FILTER &&
           perf_open(NULL, 0, -1, -1, 1UL << 30) < 0 && errno != EINVAL;
}

static const char *name_of_refusal(int refusal)
{
    switch (refusal) {
    case EPERM:
        return "EPERM";
    case EACCES:
        return "EACCES";
    case ENOSYS:
        return "ENOSYS";
    default:
        return strerror(refusal);
    }
}

static void explain_denial(int refusal, struct error *cause, struct error *remedy)
{
    long paranoid = read_number(PARANOID_SETTING, -2);

    if (is_filtered()) {
        error_set(cause, "a seccomp filter blocks perf_event_open (%s)", name_of_refusal(refusal));
        error_set(remedy, "for Docker or Podman, start the container with --cap-add PERFMON");
    } else if (refusal == ENOSYS || paranoid == -2) {
        error_set(cause, "this kernel has no perf events");
        error_set(remedy, "boot a kernel built with CONFIG_PERF_EVENTS");
    } else if (paranoid > DEFAULT_PARANOID && (refusal == EACCES || refusal == EPERM)) {
        error_set(cause, "kernel.perf_event_paranoid is %ld", paranoid);
        error_set(remedy, "sudo sysctl kernel.perf_event_paranoid=%d", DEFAULT_PARANOID);
    } else {
        error_set(cause, "perf_event_open failed (%s)", strerror(refusal));
        error_set(remedy, "look in the audit log for a security module that denies perf_event");
    }
}

enum perf_access probe_perf(struct error *cause, struct error *remedy)
{
    /* An event for a CPU that cannot exist is refused with EINVAL only once it is found to be
     * permitted. That is far quicker than making one. */
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_DUMMY,
                                        .disabled = true};
    struct error unused;

    if (perf_open(&attribute, 0, INT32_MAX, -1, 0) < 0 && errno == EINVAL)
        return PERF_WITH_KERNEL;
    attribute.exclude_kernel = true;
    if (perf_open(&attribute, 0, INT32_MAX, -1, 0) < 0 && errno == EINVAL)
        return PERF_USER_ONLY;
    explain_denial(errno, cause, remedy ? remedy : &unused);
    return PERF_DENIED;
}

bool perf_can_inherit_only_threads(void)
{
    static enum {
        UNKNOWN,
        CAN,
        CANNOT
    } answer;
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_DUMMY,
                                        .disabled = true,
                                        .inherit = true,
                                        .exclude_kernel = true};

    if (answer == UNKNOWN) {
        set_perf_flag(&attribute, PERF_INHERIT_THREAD_FLAG, true);
        AUTO_CLOSE int event = perf_open(&attribute, 0, -1, -1, 0);
        answer = event < 0 && errno == EINVAL ? CANNOT : CAN;
    }
    return answer == CAN;
}

struct cpu_mask {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
};

void bound_cpus(id_vector *cpus)
{
    struct cpu_mask mask = {0};

    sched_getaffinity(0, sizeof mask, mask.sets);
    for (uint32_t cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.sets))
            vector_push(cpus, cpu);
    }
}

/* Asking for every CPU yields those of the cpuset, which no child can leave by itself. */
void usable_cpus(id_vector *cpus)
{
    struct cpu_mask original;
    struct cpu_mask every;

    memset(&every, 0xff, sizeof every);
    bool was_widened = sched_getaffinity(0, sizeof original, original.sets) == 0 &&
                       sched_setaffinity(0, sizeof every, every.sets) == 0;
    bound_cpus(cpus);
    if (was_widened)
        sched_setaffinity(0, sizeof original, original.sets);
}

void online_cpus(id_vector *cpus)
{
    AUTO_VECTOR char_vector text = {0};
    AUTO_VECTOR number_list online = {0};

    if (!read_file("/sys/devices/system/cpu/online", &text) ||
        !number_list_parse(text.items, &online))
        usable_cpus(cpus);
    vector_each (range, &online) {
        for (uint32_t cpu = range->first; cpu <= range->last; cpu++)
            vector_push(cpus, cpu);
    }
}

char *processor_name(void)
{
    AUTO_FCLOSE FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];

    while (file && fgets(line, sizeof line, file) && *line != '\n') {
        const char *value = strstr(line, ": ");
        if (value && starts_with(line, "model name"))
            return format_text("%.*s", (int)strcspn(value + 2, "\n"), value + 2);
    }
    return copy_text("");
}

bool cpu_timers_interrupt_calls(void)
{
    struct utsname system = {0};
    AUTO_VECTOR char_vector settings = {0};

    uname(&system);
    if (strverscmp(system.release, strcmp(system.machine, "x86_64") ? "5.16" : "5.10") >= 0)
        return false;
    /* A vendor may have backported the change. */
    AUTO_FREE char *path = format_text("/boot/config-%s", system.release);
    return !read_file(path, &settings) ||
           !strstr(settings.items, "CONFIG_POSIX_CPU_TIMERS_TASK_WORK=y");
}

int64_t monotonic_clock_offset(void)
{
    AUTO_VECTOR char_vector offsets = {0};
    char *rest;

    if (!read_file("/proc/self/timens_offsets", &offsets) ||
        !(rest = strstr(offsets.items, "monotonic")))
        return 0;
    int64_t seconds = strtoll(rest + strlen("monotonic"), &rest, 10);
    return seconds * (int64_t)SECOND + strtoll(rest, NULL, 10);
}

uint64_t kernel_tick(void)
{
    struct timespec resolution = {0};

    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return nanoseconds_of(resolution);
}

/* The first version of the kernel's struct sched_attr, which glibc 2.36 does not declare. */
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime;
    uint64_t deadline;
    uint64_t period;
};

void prefer_low_latency(void)
{
    struct scheduling scheduling = {0};

    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) == 0 &&
        scheduling.policy == SCHED_OTHER) {
        scheduling.runtime = SHORTEST_TURN;
        syscall(SYS_sched_setattr, 0, &scheduling, 0);
    }
}
