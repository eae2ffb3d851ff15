#include "sources/usage/usage_watch.h"

#include "base/clock.h"
#include "base/map.h"
#include "target/procfs.h"

#include <signal.h>
#include <sys/param.h>

/* Sweeps begin close together, so that a short run has a curve too, and thin out in a long one, so
 * that its rows stay few. */
#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define USUAL_INTERVAL (200 * MILLISECOND)
#define EARLY_DIVISOR 8
#define LATE_DIVISOR 1000
/* Sweeps take about one part in so many of a CPU, and early in a run in so many. */
#define COST_FACTOR 500
#define EARLY_COST_FACTOR 150
/* A sweep makes way for a round after so long, so that the engine's buffers do not overflow. */
#define LONGEST_SLICE MILLISECOND
/* A younger process is mostly still a copy of its parent, or shares its memory. */
#define YOUNGEST_READ (5 * MILLISECOND)

struct watched_process {
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t last_tid; /* through which to read it once its first thread has ended */
    bool is_from_start;
    bool was_read;
    bool has_gone;
    uint64_t first_seen_ns;
    uint64_t cpu_ns; /* at the last reading, as are the rest */
    uint64_t resident_bytes;
    struct io_counts io;
};

struct usage_watch {
    struct source source;
    struct usage_watch_options options;
    VECTOR(struct watched_process) processes; /* parents come before their children */
    struct map by_pid;
    uint32_t last_tid;

    /* The I/O that belongs in the sum and is in no live process's counts, less what is in them and
     * came before the recording. It wraps around below zero. */
    struct io_counts correction;
    bool has_commands_io;
    struct usage_record usage;

    uint64_t start_ns;
    uint64_t earliest_sweep_ns;
    uint64_t sweep_cost_ns;
    size_t swept_count;
};

static struct watched_process *find(const struct usage_watch *watch, uint32_t pid)
{
    uint32_t place = map_get(&watch->by_pid, pid);

    return place ? &watch->processes.items[place - 1] : NULL;
}

static void add_io(struct io_counts *sum, struct io_counts more)
{
    sum->read_bytes += more.read_bytes;
    sum->written_bytes += more.written_bytes;
}

/* The kernel adds a child's counts to those of whoever waits for it. */
static bool parent_takes_counts(const struct usage_watch *watch,
                                const struct watched_process *child)
{
    return find(watch, child->parent_pid) &&
           !procfs_ignores_signal((pid_t)child->parent_pid, SIGCHLD);
}

static void note_end(struct usage_watch *watch, struct watched_process *process)
{
    const struct command_usage *command = watch->options.command;

    /* A record of its end may come after it was found gone, and have it watched again. */
    if (command && command->has_io && command->pid == (pid_t)process->pid &&
        !watch->has_commands_io) {
        process->io = command->io;
        watch->has_commands_io = true;
    }
    if ((process->io.read_bytes || process->io.written_bytes) &&
        !parent_takes_counts(watch, process))
        add_io(&watch->correction, process->io);
    process->has_gone = true;
}

static void observe(struct source *source, const struct record *record)
{
    struct usage_watch *watch = (struct usage_watch *)source;
    bool is_new_process = record->kind == RECORD_BIRTH && record->parent.pid != record->pid;

    if ((record->tid == watch->last_tid && !is_new_process) || !record->pid ||
        record->pid == UINT32_MAX)
        return;
    watch->last_tid = record->tid;
    struct watched_process *known = find(watch, record->pid);
    if (known && !(is_new_process && known->is_from_start && known->parent_pid)) {
        known->last_tid = record->tid;
        return;
    }
    if (known && !known->has_gone)
        note_end(watch, known);
    vector_push(&watch->processes, {.pid = record->pid,
                                    .parent_pid = is_new_process ? record->parent.pid : 0,
                                    .last_tid = record->tid,
                                    .is_from_start = is_new_process || watch->options.is_from_start,
                                    .first_seen_ns = record->time_ns});
    map_put(&watch->by_pid, record->pid, watch->processes.count);
}

static void read_process(struct usage_watch *watch, struct watched_process *process)
{
    pid_t pid = (pid_t)process->pid;

    if (!read_resident_bytes(pid, &process->resident_bytes) &&
        !read_resident_bytes((pid_t)process->last_tid, &process->resident_bytes))
        process->resident_bytes = 0;
    if (!process->parent_pid)
        process->parent_pid = (uint32_t)procfs_parent(pid);
    if (!read_io_counts(pid, &process->io))
        return;
    if (!process->was_read && !process->is_from_start) {
        watch->correction.read_bytes -= process->io.read_bytes;
        watch->correction.written_bytes -= process->io.written_bytes;
    }
    process->was_read = true;
}

/* A process that has not run has nothing new, and its clock is far cheaper to read than /proc. */
static void poll_process(struct usage_watch *watch, struct watched_process *process,
                         uint64_t round_ns)
{
    bool is_last = watch->source.is_stopped;

    if (process->has_gone ||
        (process->is_from_start && round_ns < process->first_seen_ns + YOUNGEST_READ && !is_last))
        return;
    uint64_t cpu_ns = process_cpu_time((pid_t)process->pid);
    if (!cpu_ns && !task_exists((pid_t)process->pid)) {
        note_end(watch, process);
        return;
    }
    if (cpu_ns != process->cpu_ns || is_last)
        read_process(watch, process);
    process->cpu_ns = cpu_ns;
    if (is_last && process->is_from_start) {
        long peak_kib = procfs_status_number((pid_t)process->pid, "VmHWM");
        watch->usage.peak_process_bytes =
            MAX(watch->usage.peak_process_bytes, (uint64_t)MAX(peak_kib, 0) * KIB);
    }
}

static void forget_gone(struct usage_watch *watch)
{
    size_t kept = 0;

    for (size_t i = 0; i < watch->processes.count; i++) {
        struct watched_process process = watch->processes.items[i];
        if (process.has_gone) {
            if (map_get(&watch->by_pid, process.pid) == i + 1)
                map_remove(&watch->by_pid, process.pid);
            continue;
        }
        if (kept != i)
            map_put(&watch->by_pid, process.pid, kept + 1);
        watch->processes.items[kept++] = process;
    }
    watch->processes.count = kept;
}

/* A parent is read before its child, so the counts of a child that is reaped in between are missing
 * from one sum, but never in it twice. Hence a sum that falls is passed over. */
static uint64_t next_total(uint64_t total, uint64_t sum)
{
    return (int64_t)sum > (int64_t)total ? sum : total;
}

static void add_up(struct usage_watch *watch)
{
    struct usage_record *usage = &watch->usage;
    struct io_counts io = watch->correction;

    usage->resident_bytes = 0;
    vector_each (process, &watch->processes) {
        add_io(&io, process->io);
        usage->resident_bytes += process->resident_bytes;
        usage->peak_process_bytes = MAX(usage->peak_process_bytes, process->resident_bytes);
    }
    if (watch->options.command && command_peak_is_exact(watch->options.command))
        usage->peak_process_bytes =
            MAX(usage->peak_process_bytes, watch->options.command->peak_bytes);
    usage->read_bytes = next_total(usage->read_bytes, io.read_bytes);
    usage->written_bytes = next_total(usage->written_bytes, io.written_bytes);
    usage->is_last = watch->source.is_stopped;
}

/* A round that comes anyway is used if it is near enough, which saves a wake-up. */
static void plan_next_sweep(struct usage_watch *watch, uint64_t round_ns)
{
    uint64_t age_ns = saturating_sub(round_ns, watch->start_ns);
    uint64_t interval_ns = MIN(SHORTEST_INTERVAL + age_ns / EARLY_DIVISOR, USUAL_INTERVAL);

    interval_ns = MAX(interval_ns, age_ns / LATE_DIVISOR);
    interval_ns = MAX(interval_ns, MIN(watch->sweep_cost_ns * COST_FACTOR, age_ns / 2));
    interval_ns = MAX(interval_ns, watch->sweep_cost_ns * EARLY_COST_FACTOR);
    watch->earliest_sweep_ns = round_ns + interval_ns * 3 / 4;
    watch->source.next_round_ns = round_ns + interval_ns * 3 / 2;
    watch->sweep_cost_ns = 0;
    watch->swept_count = 0;
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    struct usage_watch *watch = (struct usage_watch *)source;

    if (source->is_stopped)
        watch->swept_count = 0;
    else if (round_ns < watch->earliest_sweep_ns)
        return;
    uint64_t began_cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t slice_end_ns = source->is_stopped ? UINT64_MAX : now() + LONGEST_SLICE;
    while (watch->swept_count < watch->processes.count && now() < slice_end_ns)
        poll_process(watch, &watch->processes.items[watch->swept_count++], round_ns);
    watch->sweep_cost_ns += read_clock(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
    if (watch->swept_count < watch->processes.count) {
        source->next_round_ns = round_ns;
        return;
    }
    forget_gone(watch);
    add_up(watch);
    if (watch->usage.peak_process_bytes || watch->usage.read_bytes)
        deliver(sink, &(struct record){
                          .kind = RECORD_USAGE, .time_ns = round_ns, .usage = &watch->usage});
    plan_next_sweep(watch, round_ns);
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    (void)source;
    (void)until_ns;
    return NO_RECORD;
}

static void destroy(struct source *source)
{
    struct usage_watch *watch = (struct usage_watch *)source;

    vector_deinit(&watch->processes);
    map_deinit(&watch->by_pid);
    source_deinit(source);
    free(watch);
}

struct source *usage_watch_create(struct usage_watch_options options)
{
    struct usage_watch *watch = allocate(1, sizeof *watch);

    *watch = (struct usage_watch){
        .source = {.gather = gather,
                   .end_round = end_round,
                   .destroy = destroy,
                   .observe = observe},
        .options = options,
        .start_ns = now(),
    };
    if (options.is_from_start)
        plan_next_sweep(watch, watch->start_ns);
    return &watch->source;
}
