#include "sources/preload/search.h"

#include "base/clock.h"
#include "channel/system_call.h"
#include "target/procfs.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define SCAN_INTERVAL_NS (8 * MILLISECOND)
/* A thorough scan is also for children and execs. */
#define THOROUGH_INTERVAL_NS (100 * MILLISECOND)
/* Scanning takes at most this fraction of a CPU. */
#define DUTY_DIVISOR 200
/* Children are listed thread by thread, which is not worth it for more than this many. */
#define MOST_THREADS_WITH_CHILDREN 256
/* By then an exec that has failed has said so. */
#define EXEC_PATIENCE_NS (20 * MILLISECOND)
/* A task that the library will speak for does so before it has run or lived this long. */
#define SILENT_CPU_TIME_NS (2 * MILLISECOND)
#define SILENT_PROCESS_CPU_TIME_NS (30 * MILLISECOND)
#define SILENT_LIFE_NS (500 * MILLISECOND)
/* A thread that has run this long without sleeping is very unlikely to be starting a wait. */
#define STEADY_CPU_TIME_NS (8 * MILLISECOND)
#define NOTEWORTHY_CPU_TIME_NS (100 * MILLISECOND)

/* What one scan of one process works with. */
struct scan {
    struct task_search *search;
    struct roster_process *process;
    uint64_t time_ns;
    const struct sink *sink;
};

static uint64_t thread_cpu_time_ns(uint32_t tid)
{
    AUTO_VECTOR char_vector text = {0};

    return procfs_read((pid_t)tid, "schedstat", &text) && text.count
               ? strtoull(text.items, NULL, 10)
               : 0;
}

/* Only glibc's threads have a list of robust locks, and only they have room for the library's
 * variables. */
static bool is_libcs_thread(uint32_t tid)
{
    void *list = NULL;
    size_t size = 0;

    return syscall(SYS_get_robust_list, tid, &list, &size) == 0 && list;
}

static const char *status_field(const char_vector *status, const char *label)
{
    const char *line = status->count ? strstr(status->items, label) : NULL;

    return line ? line + strlen(label) : "";
}

/* As a thread that is only slow to start or to end is not. */
static bool is_asleep(uint32_t tid)
{
    AUTO_VECTOR char_vector status = {0};

    return procfs_read((pid_t)tid, "status", &status) &&
           *status_field(&status, "\nState:\t") == 'S';
}

/* How often a thread has slept; -1 unless it is running and would take our signal. */
static long sleeps_of_running_thread(uint32_t tid)
{
    AUTO_VECTOR char_vector status = {0};

    if (!procfs_read((pid_t)tid, "status", &status) || *status_field(&status, "\nState:\t") != 'R')
        return -1;
    uint64_t blocked = strtoull(status_field(&status, "\nSigBlk:"), NULL, 16);
    if (blocked >> (ADOPTION_SIGNAL - 1) & 1)
        return -1;
    return strtol(status_field(&status, "\nvoluntary_ctxt_switches:"), NULL, 10);
}

/* A signal from outside can cut a wait short, as a CPU timer's cannot. So it goes only to a thread
 * that has been computing steadily, straight after it was seen still to be. */
static void invite_if_steady(const struct scan *scan, struct stray_thread *stray)
{
    pid_t pid = (pid_t)scan->process->pid;
    siginfo_t info = {.si_signo = ADOPTION_SIGNAL, .si_code = SI_QUEUE};
    long sleeps = is_libcs_thread(stray->tid) ? sleeps_of_running_thread(stray->tid) : -1;

    if (sleeps < 0)
        return;
    scan->search->has_thread_to_adopt = true;
    bool is_steady = sleeps == stray->sleeps;
    if (is_steady && stray->cpu_time_ns - stray->busy_since_ns < STEADY_CPU_TIME_NS)
        return;
    info.si_value.sival_int = ADOPTION_VALUE;
    /* The process may have gone on to a program that has no library to take the signal. */
    if (is_steady && preload_senders_has_channel(scan->search->senders, pid, (pid_t)stray->tid) &&
        sleeps_of_running_thread(stray->tid) == sleeps)
        syscall(SYS_rt_tgsigqueueinfo, pid, stray->tid, ADOPTION_SIGNAL, &info);
    stray->sleeps = sleeps;
    stray->busy_since_ns = stray->cpu_time_ns;
}

static struct stray_thread scan_stray(const struct scan *scan, uint32_t tid)
{
    const struct roster_process *process = scan->process;
    const struct stray_thread *before = roster_find_stray(process, tid);
    struct stray_thread stray = {.tid = tid, .first_seen_ns = scan->time_ns, .sleeps = -1};
    uint64_t cpu_time_ns = thread_cpu_time_ns(tid);

    if (before)
        stray = *before;
    uint64_t ran_ns = saturating_sub(cpu_time_ns, stray.cpu_time_ns);
    stray.cpu_time_ns = MAX(cpu_time_ns, stray.cpu_time_ns);
    if (before && !stray.is_in_stream &&
        (ran_ns >= SILENT_CPU_TIME_NS ||
         (scan->time_ns - stray.first_seen_ns >= SILENT_LIFE_NS && is_asleep(tid)))) {
        struct record birth = {
            .kind = RECORD_BIRTH, .pid = process->pid, .tid = tid, .time_ns = scan->time_ns};
        birth.parent.pid = process->pid;
        deliver(scan->sink, &birth);
        stray.is_in_stream = true;
    }
    if (process->state != PROCESS_SAMPLED || !ran_ns)
        return stray;
    if (stray.is_in_stream || !before)
        invite_if_steady(scan, &stray);
    if (!before || !before->is_in_stream)
        return stray;
    stray.missed_ns += ran_ns;
    if (stray.missed_ns >= NOTEWORTHY_CPU_TIME_NS && before->missed_ns < NOTEWORTHY_CPU_TIME_NS) {
        AUTO_VECTOR char_vector name = {0};
        if (procfs_name((pid_t)tid, &name))
            roster_list_unsampled(scan->search->roster, process->pid, name.items,
                                  SKIP_UNSEEN_THREAD);
    }
    return stray;
}

static int compare_ids(const void *first, const void *second)
{
    return COMPARE(*(const uint32_t *)first, *(const uint32_t *)second);
}

static void scan_for_threads(const struct scan *scan)
{
    struct roster_process *process = scan->process;
    __typeof__(process->strays) strays = {0};
    AUTO_VECTOR id_vector tids = {0};

    procfs_threads((pid_t)process->pid, &tids);
    vector_sort(&tids, compare_ids);
    vector_each (tid, &tids) {
        /* A main thread that has ended stays listed. */
        if (*tid != process->pid && !map_get(&process->threads, *tid))
            vector_push(&strays, scan_stray(scan, *tid));
    }
    vector_deinit(&process->strays);
    process->strays = strays;
}

static enum skip_cause why_child_is_unsampled(const struct roster_process *parent, uint32_t pid)
{
    AUTO_FREE char *namespace_path = format_text("/proc/%u/ns/pid", pid);
    AUTO_VECTOR char_vector maps = {0};

    if (parent->state != PROCESS_SAMPLED)
        return SKIP_UNSAMPLED_PARENT;
    if (inode_of(namespace_path) != own_pid_namespace())
        return SKIP_OUT_OF_REACH;
    bool has_library =
        procfs_read((pid_t)pid, "maps", &maps) && maps.count && strstr(maps.items, "/libsonde.so");
    return has_library ? SKIP_NOT_STARTED : SKIP_UNSEEN_START;
}

static void give_up_on(const struct scan *scan, struct roster_process *process,
                       enum skip_cause cause)
{
    AUTO_VECTOR char_vector name = {0};

    if (!procfs_name((pid_t)process->pid, &name))
        return;
    process->state = PROCESS_UNSAMPLED;
    process->cause = cause;
    snprintf(process->name, sizeof process->name, "%s", name.items);
    roster_deliver_exec(process, process->name, NULL, scan->time_ns, scan->sink);
}

/* A process that runs and sends nothing may have made the system call itself. */
static void scan_for_silent_exec(const struct scan *scan)
{
    struct roster_process *process = scan->process;
    uint64_t cpu_time_ns = process->was_heard ? 0 : process_cpu_time((pid_t)process->pid);

    process->was_heard = false;
    if (!process->cpu_time_ns || !cpu_time_ns)
        process->cpu_time_ns = cpu_time_ns;
    if (saturating_sub(cpu_time_ns, process->cpu_time_ns) < SILENT_PROCESS_CPU_TIME_NS)
        return;
    process->cpu_time_ns = cpu_time_ns;
    /* A main thread that has ended shows no mappings at all. */
    AUTO_FREE char *program = format_text("/proc/%u/exe", process->pid);
    if (inode_of(program) && !preload_senders_has_channel(scan->search->senders,
                                                          (pid_t)process->pid, (pid_t)process->pid))
        give_up_on(scan, process, SKIP_UNSEEN_START);
}

static void scan_child(const struct scan *scan, uint32_t pid)
{
    struct roster *roster = scan->search->roster;
    struct roster_process *child = roster_find(roster, pid);

    if (!child) {
        child = roster_add(roster, pid, scan->process->pid, scan->time_ns, scan->sink);
        child->exec_time_ns = scan->time_ns;
        child->is_only_from_proc = true;
    } else if (child->state == PROCESS_GLIMPSED &&
               (process_cpu_time((pid_t)pid) >= SILENT_PROCESS_CPU_TIME_NS ||
                scan->time_ns - child->exec_time_ns >= SILENT_LIFE_NS)) {
        give_up_on(scan, child, why_child_is_unsampled(scan->process, pid));
    }
}

static void scan_for_children(const struct scan *scan)
{
    AUTO_VECTOR id_vector tids = {0};
    AUTO_VECTOR char_vector list = {0};

    procfs_threads((pid_t)scan->process->pid, &tids);
    vector_each (tid, &tids) {
        AUTO_FREE char *file = format_text("task/%u/children", *tid);
        if (!procfs_read((pid_t)scan->process->pid, file, &list) || !list.count)
            continue;
        char *rest = list.items;
        for (uint32_t pid; (pid = (uint32_t)strtoul(rest, &rest, 10));)
            scan_child(scan, pid);
    }
}

/* Zero if the process has gone. */
static size_t count_threads(uint32_t pid)
{
    const size_t links_of_empty_folder = 2;
    AUTO_FREE char *path = format_text("/proc/%u/task", pid);
    struct stat status;

    return stat(path, &status) == 0 ? saturating_sub(status.st_nlink, links_of_empty_folder) : 0;
}

static void scan_process(const struct scan *scan, bool is_thorough)
{
    struct roster_process *process = scan->process;
    pid_t pid = (pid_t)process->pid;
    size_t thread_count = count_threads(process->pid);
    bool is_there =
        thread_count && preload_senders_check(scan->search->senders, pid, pid) == SENDER_MEMBER;

    /* Its last messages may still have been on their way the first time. */
    if (!is_there && process->was_missing) {
        roster_remove(scan->search->roster, process);
        return;
    }
    process->was_missing = !is_there;
    if (is_there && process->state == PROCESS_STARTING && process->cause &&
        scan->time_ns - process->exec_time_ns >= EXEC_PATIENCE_NS) {
        process->state = PROCESS_UNSAMPLED;
        roster_deliver_exec(process, process->name, NULL, scan->time_ns, scan->sink);
    }
    if (!is_there || (process->state != PROCESS_SAMPLED && process->state != PROCESS_UNSAMPLED))
        return;
    if (thread_count != process->threads.count || process->strays.count)
        scan_for_threads(scan);
    if (is_thorough && process->state == PROCESS_SAMPLED)
        scan_for_silent_exec(scan);
    if (is_thorough && scan->search->follows_children && thread_count <= MOST_THREADS_WITH_CHILDREN)
        scan_for_children(scan);
}

void task_search_scan(struct task_search *search, uint64_t time_ns, const struct sink *sink)
{
    if (time_ns < search->next_scan_ns)
        return;
    uint64_t start_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    bool is_thorough = time_ns >= search->next_thorough_scan_ns;

    search->has_thread_to_adopt = false;
    for (size_t i = search->roster->processes.count; i-- > 0;) {
        struct scan scan = {.search = search,
                            .process = search->roster->processes.items[i],
                            .time_ns = time_ns,
                            .sink = sink};
        scan_process(&scan, is_thorough);
    }
    uint64_t rest_ns = (read_clock(CLOCK_THREAD_CPUTIME_ID) - start_ns) *
                       (search->has_thread_to_adopt ? DUTY_DIVISOR / 10 : DUTY_DIVISOR);
    search->next_scan_ns = time_ns + MAX(SCAN_INTERVAL_NS, rest_ns);
    if (is_thorough)
        search->next_thorough_scan_ns = time_ns + THOROUGH_INTERVAL_NS;
}
