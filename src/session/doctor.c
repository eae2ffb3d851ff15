#include "session/doctor.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/file.h"
#include "base/json.h"
#include "session/preloadable.h"
#include "sources/perf/engine.h"
#include "symbols/kernel.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define YAMA_SETTING "/proc/sys/kernel/yama/ptrace_scope"

struct finding {
    bool works;
    struct error detail;
    struct error remedy;
};

struct machine {
    enum perf_access access;
    struct error cause;
    struct error remedy;
};

static bool can_open(const struct machine *machine, uint32_t type, uint64_t config, pid_t pid,
                     int cpu)
{
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = type,
                                        .config = config,
                                        .disabled = true,
                                        .exclude_kernel = true,
                                        .exclude_hv = true};
    AUTO_CLOSE int event =
        machine->access == PERF_DENIED ? -1 : perf_open(&attribute, pid, cpu, -1, 0);

    return event >= 0;
}

static void check_perf(const struct machine *machine, struct finding *finding)
{
    struct target target = {.kind = TARGET_COMMAND};
    CLEANUP(event_list_deinit) event_list events = {0};
    bool is_cramped = false;

    if (machine->access == PERF_DENIED) {
        *finding = (struct finding){.detail = machine->cause, .remedy = machine->remedy};
        return;
    }
    vector_push(&target.pids, getpid());
    usable_cpus(&target.cpus);
    event_list_prepare_sampling(&events, DEFAULT_RATE, &(bool){false});
    struct engine *engine = perf_engine_create(&target, &events, &is_cramped, &finding->detail);
    finding->works = engine != NULL;
    if (engine) {
        error_set(&finding->detail, "%u KiB rings, %u bytes of each stack",
                  engine->ring_size / 1024, engine->stack_copy_size);
        is_cramped = engine->stack_copy_size < FULL_STACK_COPY;
        engine_destroy(engine);
    }
    if (is_cramped)
        error_set(&finding->remedy,
                  "sudo sysctl kernel.perf_event_mlock_kb=4608, or raise ulimit -l");
    target_deinit(&target);
}

static void check_preload(const struct machine *machine, struct finding *finding)
{
    AUTO_FREE char *library = find_library("libsonde.so", &finding->detail);

    (void)machine;
    finding->works = library != NULL;
    if (library)
        error_set(&finding->detail, "dynamically linked programs, at up to %.0f samples a second",
                  (double)SECOND / (double)kernel_tick());
}

static void check_waits(const struct machine *machine, struct finding *finding)
{
    AUTO_VECTOR char_vector text = {0};
    pid_t child = fork();

    (void)machine;
    if (child == 0) {
        pause();
        _exit(0);
    }
    finding->works =
        child > 0 && procfs_read(child, "schedstat", &text) &&
        procfs_read(child, "syscall", &text) &&
        process_read(child, (uintptr_t)&child, &(pid_t){0}, sizeof child) == sizeof child;
    error_set(&finding->detail,
              finding->works ? "sleeping threads can be read"
                             : "a sleeping thread cannot be read: %s",
              strerror(errno));
    if (!finding->works && read_number(YAMA_SETTING, 0) > 1)
        error_set(&finding->remedy, "sudo sysctl kernel.yama.ptrace_scope=1");
    else if (!finding->works)
        error_set(&finding->remedy,
                  "for Docker or Podman, start the container with --cap-add SYS_PTRACE");
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

static void check_kernel(const struct machine *machine, struct finding *finding)
{
    finding->works = machine->access == PERF_WITH_KERNEL && kernel_base();
    error_set(&finding->detail,
              finding->works ? "named from /proc/kallsyms" : "system time shows as [kernel]");
    if (!finding->works)
        error_set(&finding->remedy,
                  "sudo sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0");
    if (machine->access == PERF_DENIED)
        finding->remedy = (struct error){.message = "permit the perf engine first"};
}

static void check_counters(const struct machine *machine, struct finding *finding)
{
    finding->works = can_open(machine, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 0, -1);
    if (machine->access == PERF_DENIED)
        error_set(&finding->detail, "they need the perf engine's permission");
    else
        error_set(&finding->detail,
                  finding->works
                      ? "cycles can be counted"
                      : "the CPU or hypervisor offers none; clocks and software events work");
}

static void check_machine_wide(const struct machine *machine, struct finding *finding)
{
    AUTO_VECTOR id_vector cpus = {0};

    online_cpus(&cpus);
    finding->works =
        can_open(machine, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, -1, (int)cpus.items[0]);
    error_set(&finding->detail, "-a, --cpu and --cgroup");
    if (!finding->works)
        error_set(&finding->remedy,
                  machine->access == PERF_DENIED
                      ? "permit the perf engine first"
                      : "run as root, or: sudo sysctl kernel.perf_event_paranoid=0");
}

static const struct check {
    const char *key;
    const char *title;
    void (*run)(const struct machine *machine, struct finding *finding);
} checks[] = {
    {.key = "perf", .title = "perf engine", .run = check_perf},
    {.key = "preload", .title = "preload engine", .run = check_preload},
    {.key = "wall", .title = "waiting time", .run = check_waits},
    {.key = "kernel", .title = "kernel frames", .run = check_kernel},
    {.key = "counters", .title = "hardware counters", .run = check_counters},
    {.key = "machine", .title = "whole machine", .run = check_machine_wide},
};

bool examine_machine(bool as_json)
{
    struct machine machine;
    json_t *list = json_array();
    const char *engine = NULL;

    machine.access = probe_perf(&machine.cause, &machine.remedy);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct finding finding = {0};
        checks[i].run(&machine, &finding);
        if (finding.works && !engine &&
            (checks[i].run == check_perf || checks[i].run == check_preload))
            engine = checks[i].key;
        json_array_append_new(
            list, json_pack("{s:s, s:b, s:o, s:s?}", "name", checks[i].key, "ok", finding.works,
                            "detail", json_text(finding.detail.message), "remedy",
                            *finding.remedy.message ? finding.remedy.message : NULL));
        if (!as_json)
            print_line(stdout, "%-18s %-4s %s", checks[i].title, finding.works ? "yes" : "no",
                       finding.detail.message);
        if (!as_json && *finding.remedy.message)
            print_line(stdout, "%-23s for more: %s", "", finding.remedy.message);
    }
    json_t *result = json_pack("{s:s?, s:i, s:o}", "engine", engine, "perf_event_paranoid",
                               (int)read_number(PARANOID_SETTING, -2), "checks", list);
    if (as_json) {
        print_json(stdout, result);
    } else {
        json_decref(result);
        printf(engine ? "\n`sonde record` will use the %s engine.\n"
                      : "\nNeither engine works here.\n",
               engine);
    }
    return engine != NULL;
}
