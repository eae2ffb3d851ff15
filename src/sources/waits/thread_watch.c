#include "sources/waits/thread_watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "sources/waits/wait_kind.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define TIMES_INTERVAL (250 * MILLISECOND)
/* Without switch records, a long sleep is looked at ever less often, so it may be seen to end this
 * fraction of its length late. */
#define BACKOFF_DIVISOR 16
#define EXPECTED_DESCRIPTORS 4000
#define LARGEST_STACK (16 * MIB)
#define LARGEST_UNGUARDED_STACK (64 * KIB)
/* The looks may take this share of a CPU; with more busy threads than that allows, they thin out.
 */
#define MAX_DUTY_DIVISOR 5

struct schedule_counts {
    uint64_t cpu;
    uint64_t runnable;
    uint64_t turns;
};

struct region {
    uint64_t start;
    uint64_t end;
    bool is_guarded;
};

struct watched {
    uint32_t pid;
    uint32_t tid;
    int schedule_file;
    int system_call_file;
    struct schedule_counts counts; /* at the last look */
    bool is_asleep;                /* it was, at the last look */
    bool has_woken;                /* the stream has shown it running since */
    bool is_on_cpu;
    bool is_absent; /* says the stream, so /proc is not asked */
    bool has_gone;
    uint64_t asleep_since;
    uint64_t last_look;
    uint64_t last_seen; /* in the stream */
    uint64_t next_look;
    struct region stack;
};

struct thread_watch {
    uint64_t period;
    bool samples_waits;
    bool sees_switches;
    bool was_denied;
    uint64_t last_round;
    uint64_t next_round;
    uint64_t last_cost;
    unsigned seed;
    VECTOR(struct watched) threads;
    struct map by_tid;
    byte_vector stack;
    VECTOR(struct region) regions; /* of one process, read in this round */
    uint32_t regions_pid;
};

struct thread_watch *thread_watch_create(uint64_t wall_period, bool sees_switches)
{
    struct thread_watch *watch = allocate(1, sizeof *watch);

    watch->period = wall_period ? wall_period : TIMES_INTERVAL;
    watch->samples_waits = wall_period != 0;
    watch->sees_switches = sees_switches;
    watch->last_round = now();
    watch->next_round = watch->last_round + watch->period;
    /* Once a process has a second thread, each growth of its descriptor table stalls it for
     * milliseconds. */
    if (watch->samples_waits)
        close_descriptor(&(int){fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, EXPECTED_DESCRIPTORS)});
    return watch;
}

static void close_files(struct watched *thread)
{
    close_descriptor(&thread->schedule_file);
    close_descriptor(&thread->system_call_file);
}

void thread_watch_destroy(struct thread_watch *watch)
{
    if (!watch)
        return;
    vector_each (thread, &watch->threads)
        close_files(thread);
    vector_deinit(&watch->threads);
    vector_deinit(&watch->stack);
    vector_deinit(&watch->regions);
    map_deinit(&watch->by_tid);
    free(watch);
}

static struct watched *find(const struct thread_watch *watch, uint32_t tid)
{
    uint32_t found = map_get(&watch->by_tid, tid);

    return found ? &watch->threads.items[found - 1] : NULL;
}

static void forget(struct thread_watch *watch, struct watched *thread)
{
    close_files(thread);
    map_remove(&watch->by_tid, thread->tid);
    *thread = watch->threads.items[--watch->threads.count];
    if (thread != watch->threads.items + watch->threads.count)
        map_put(&watch->by_tid, thread->tid, (uint32_t)(thread - watch->threads.items) + 1);
}

void thread_watch_note(struct thread_watch *watch, const struct record *record)
{
    enum record_kind kind = record->kind;
    bool begins = kind == RECORD_BIRTH || kind == RECORD_PRESENCE || kind == RECORD_EXEC;
    struct watched *thread = find(watch, record->tid);

    if (thread && (begins || kind == RECORD_EXIT)) {
        forget(watch, thread);
    } else if (thread && kind == RECORD_ABSENCE) {
        thread->is_absent = true;
    } else if (thread &&
               (kind == RECORD_SAMPLE || kind == RECORD_SWITCH_IN || kind == RECORD_SWITCH_OUT)) {
        thread->last_seen = record->time;
        thread->has_woken |= record->time > thread->last_look;
        thread->is_on_cpu = watch->sees_switches && kind != RECORD_SWITCH_OUT;
    }
    if (begins) {
        size_t index = vector_push(&watch->threads, {.pid = record->pid,
                                                     .tid = record->tid,
                                                     .schedule_file = -1,
                                                     .system_call_file = -1,
                                                     .has_woken = true});
        map_put(&watch->by_tid, record->tid, index + 1);
    }
}

static bool read_task_file(const struct watched *thread, int *file, const char *name, char *text,
                           size_t size)
{
    if (*file < 0) {
        snprintf(text, size, "/proc/%u/task/%u/%s", thread->pid, thread->tid, name);
        *file = open(text, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *file < 0 ? -1 : pread(*file, text, size - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool read_counts(struct watched *thread, struct schedule_counts *counts)
{
    char text[96];
    char *rest = text;

    if (!read_task_file(thread, &thread->schedule_file, "schedstat", text, sizeof text))
        return false;
    counts->cpu = strtoull(rest, &rest, 10);
    counts->runnable = strtoull(rest, &rest, 10);
    counts->turns = strtoull(rest, &rest, 10);
    return true;
}

static bool has_run(struct schedule_counts before, struct schedule_counts after)
{
    return before.turns != after.turns || before.cpu != after.cpu;
}

static void read_regions(struct thread_watch *watch, const struct watched *thread)
{
    AUTO_VECTOR char_vector maps = {0};
    struct maps_line line;
    uint64_t guard_end = 0;

    watch->regions.count = 0;
    watch->regions_pid = thread->pid;
    if (!procfs_read((pid_t)thread->tid, "maps", &maps))
        return;
    for (char *rest = maps.items; procfs_next_mapping(&rest, &line);
         guard_end = line.is_readable ? 0 : line.end)
        vector_push(&watch->regions, {line.start, line.end,
                                      guard_end == line.start || !strcmp(line.path, "[stack]")});
}

static void find_stack(struct thread_watch *watch, struct watched *thread, uint64_t sp)
{
    if (watch->regions_pid != thread->pid)
        read_regions(watch, thread);
    const struct region *region = vector_floor(&watch->regions, sp);
    thread->stack = region && sp < region->end ? *region : (struct region){sp, sp, false};
}

static struct bytes read_stack(struct thread_watch *watch, struct watched *thread, uint64_t sp)
{
    if (sp < thread->stack.start || sp >= thread->stack.end)
        find_stack(watch, thread, sp);
    /* A mapping with no guard below it is a heap that stacks are cut from, or several stacks. */
    size_t size = MIN(thread->stack.end - sp,
                      thread->stack.is_guarded ? LARGEST_STACK : LARGEST_UNGUARDED_STACK);
    vector_reserve(&watch->stack, size);
    return (struct bytes){watch->stack.items,
                          process_read((pid_t)thread->tid, sp, watch->stack.items, size)};
}

static void deliver_times(const struct watched *thread, uint64_t time, const struct sink *sink)
{
    deliver(sink, &(struct record){
                      .kind = RECORD_THREAD_TIMES,
                      .pid = thread->pid,
                      .tid = thread->tid,
                      .time = time,
                      .times = {thread->counts.cpu, thread->counts.runnable, thread->is_asleep}});
}

static void deliver_wait(const struct watched *thread, enum record_kind kind, uint64_t time,
                         const struct sample_record *wait, const struct sink *sink)
{
    deliver(
        sink,
        &(struct record){
            .kind = kind, .pid = thread->pid, .tid = thread->tid, .time = time, .sample = wait});
}

/* `thread->counts` were read just before. */
static void sample_wait(struct thread_watch *watch, struct watched *thread, uint64_t time,
                        const struct sink *sink)
{
    struct sample_record wait = {.weight = time - watch->last_round};
    struct schedule_counts after;
    struct system_call call;
    char text[256];

    if (!read_task_file(thread, &thread->system_call_file, "syscall", text, sizeof text))
        watch->was_denied |= errno == EPERM || errno == EACCES;
    if (!parse_system_call(text, &call))
        return;
    register_set(&wait.registers, REGISTER_PC, call.pc);
    register_set(&wait.registers, REGISTER_SP, call.sp);
    wait.wait = find(watch, joined_thread(&call)) ? WAIT_JOIN : classify_wait(&call);
    wait.stack_address = call.sp;
    wait.stack = read_stack(watch, thread, call.sp);

    /* Turns count arrivals on a CPU. The thread may have been finishing one at the first reading.
     */
    thread->is_asleep = read_counts(thread, &after) && after.turns == thread->counts.turns;
    if (thread->is_asleep) {
        thread->counts = after;
        thread->asleep_since = time;
    } else {
        wait.stack.size = 0;
    }
    deliver_wait(thread, RECORD_WAIT, time, &wait, sink);
}

static bool is_due(const struct thread_watch *watch, const struct watched *thread, uint64_t time)
{
    if (thread->is_on_cpu && watch->samples_waits)
        return time - thread->last_look >= TIMES_INTERVAL || thread->has_woken;
    if (watch->sees_switches && !watch->samples_waits)
        return thread->has_woken;
    return thread->has_woken || time >= thread->next_look;
}

static void schedule_next_look(const struct thread_watch *watch, struct watched *thread,
                               uint64_t time)
{
    uint64_t backoff = MIN((time - thread->asleep_since) / BACKOFF_DIVISOR, TIMES_INTERVAL);

    thread->last_look = time;
    thread->has_woken = false;
    thread->next_look = time;
    if (thread->is_asleep)
        thread->next_look += watch->sees_switches ? TIMES_INTERVAL : backoff;
}

/* False if the thread has gone. */
static bool look_at(struct thread_watch *watch, struct watched *thread, uint64_t time,
                    const struct sink *sink)
{
    struct schedule_counts before = thread->counts;

    if (thread->is_absent)
        return false;
    if (!read_counts(thread, &thread->counts))
        return errno != ENOENT && errno != ESRCH;
    if (thread->is_asleep) {
        /* A sleep that has ended lasted at least to the last round if the stream would have shown
         * it waking, and otherwise, on average, half way. */
        bool goes_on = !has_run(before, thread->counts);
        uint64_t unseen = excess(watch->last_round, thread->last_look);
        uint64_t end = thread->last_look + (watch->sees_switches ? unseen : unseen / 2);
        deliver_wait(thread, goes_on ? RECORD_WAIT_GOES_ON : RECORD_WAIT_ENDED,
                     goes_on ? time : end, NULL, sink);
        thread->is_asleep = goes_on;
    }
    if (!thread->is_asleep && watch->samples_waits)
        sample_wait(watch, thread, time, sink);
    deliver_times(thread, now(), sink);
    schedule_next_look(watch, thread, time);
    if (!watch->samples_waits)
        close_files(thread);
    return true;
}

uint64_t thread_watch_look(struct thread_watch *watch, bool is_last, const struct sink *sink)
{
    uint64_t time = now();

    if (time < watch->next_round && !is_last)
        return watch->next_round;
    watch->regions_pid = 0;
    for (size_t i = watch->threads.count; i-- > 0;) {
        struct watched *thread = &watch->threads.items[i];
        if (!thread->has_gone) {
            thread->has_gone =
                (is_last || is_due(watch, thread, time)) && !look_at(watch, thread, time, sink);
        } else {
            /* The engine has had a round in which to report the exit, so the thread was killed. */
            deliver(sink, &(struct record){.kind = RECORD_EXIT,
                                           .pid = thread->pid,
                                           .tid = thread->tid,
                                           .time = MAX(thread->last_look, thread->last_seen)});
            forget(watch, thread);
        }
    }
    /* An uneven pace cannot fall into step with the program's own. */
    uint64_t pause = watch->period / 2 + (uint64_t)rand_r(&watch->seed) % watch->period;
    watch->last_round = time;
    /* One slow round, as when many threads begin, must not leave a long gap. */
    uint64_t cost = now() - time;
    watch->next_round = time + MAX(pause, MIN(cost, watch->last_cost) * MAX_DUTY_DIVISOR);
    watch->last_cost = cost;
    return watch->next_round;
}

bool thread_watch_was_denied(const struct thread_watch *watch)
{
    return watch->was_denied;
}
