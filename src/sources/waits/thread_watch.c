#include "sources/waits/thread_watch.h"

#include "base/clock.h"
#include "base/map.h"
#include "sources/waits/awaited.h"
#include "sources/waits/poll_pace.h"
#include "sources/waits/thread_probe.h"
#include "target/procfs.h"

#include <errno.h>
#include <sys/param.h>

#define SLOWEST_POLL (250 * MILLISECOND)
/* Where no source says when it wakes, a long sleep is polled ever less often, so it may be seen to
 * end this fraction of its length late. */
#define BACKOFF_DIVISOR 16
/* A sweep makes way for a round after so much, so that the engine's buffers do not overflow. */
#define LONGEST_SLICE (2 * MILLISECOND)
#define LARGEST_SLICE (4 * MIB)
/* Keeping a thread's files open halves the cost of a poll. Those of this many threads fit a new
 * process's descriptor table, whose growth would stall the recorder for milliseconds. */
#define THREADS_WITH_OPEN_FILES 12
#define NEVER UINT64_MAX
/* Where polls are all that tells a thread's CPU time, the part after the last one is only
 * estimated. So they come at half its age, within these bounds. */
#define CLOSEST_CLOCK_POLLS MILLISECOND
#define FURTHEST_CLOCK_POLLS (50 * MILLISECOND)
#define SHARE_OF_CPU_FOR_SLEEPS 0.2
#define SHARE_OF_CPU_FOR_CLOCKS 0.02

struct watched_thread {
    struct probed_thread probed;
    struct scheduler_counts counts; /* at the last poll */
    bool is_asleep;                 /* at the last poll */
    bool is_absent;                 /* by the other sources, so /proc is not asked */
    bool has_gone;                  /* by the last poll */
    uint64_t born_ns;               /* zero if it was there before the recording */
    uint64_t asleep_since_ns;
    uint64_t last_poll_ns;
    uint64_t last_record_ns; /* of the other sources */
    uint64_t next_poll_ns;
};

/* A record that waits for the next round. A RECORD_WAIT's sample and stack are stored apart, in the
 * same order. */
struct poll_queue {
    VECTOR(struct record) records;
    VECTOR(struct sample_record) samples;
    byte_vector stacks;
    VECTOR(struct python_frame) python_frames;
    size_t next_record;
    size_t next_sample;
    size_t next_stack_byte;
    size_t next_python_frame;
};

struct thread_watch {
    struct source source;
    struct visibility others;
    bool follows_clocks; /* no other source tells how long a thread has run */
    struct thread_probe probe;
    struct sleep_reader reader;
    struct awaited_finder finder;
    VECTOR(struct watched_thread) threads;
    struct map by_tid;
    struct poll_queue queue;

    struct poll_pace pace;
    uint64_t next_slice_ns;
    size_t left_in_sweep;        /* the threads below this index */
    uint64_t next_young_poll_ns; /* of a thread too young to wait for another source's round */
};

static struct watched_thread *find(const struct thread_watch *watch, uint32_t tid)
{
    uint32_t found = map_get(&watch->by_tid, tid);

    return found ? &watch->threads.items[found - 1] : NULL;
}

static void forget(struct thread_watch *watch, struct watched_thread *thread)
{
    size_t index = (size_t)(thread - watch->threads.items);

    probe_close_files(&watch->probe, &thread->probed);
    map_remove(&watch->by_tid, thread->probed.tid);
    *thread = watch->threads.items[--watch->threads.count];
    if (index < watch->threads.count)
        map_put(&watch->by_tid, thread->probed.tid, index + 1);
    watch->left_in_sweep = MIN(watch->left_in_sweep, watch->threads.count);
}

/* From the thread's last poll to its next, for its clock's sake. */
static uint64_t clock_poll_spacing_ns(const struct watched_thread *thread)
{
    uint64_t age_ns = saturating_sub(thread->last_poll_ns, thread->born_ns);

    return MIN(MAX(age_ns / 2, CLOSEST_CLOCK_POLLS), FURTHEST_CLOCK_POLLS);
}

static void note_if_young(struct thread_watch *watch, const struct watched_thread *thread)
{
    if (watch->follows_clocks && !thread->has_gone &&
        clock_poll_spacing_ns(thread) < FURTHEST_CLOCK_POLLS)
        watch->next_young_poll_ns = MIN(watch->next_young_poll_ns, thread->next_poll_ns);
}
/* For a record that shows the thread on a CPU. */
static void reschedule(struct thread_watch *watch, struct watched_thread *thread,
                       const struct record *record)
{
    bool is_old_news = thread->is_asleep && record->time_ns < thread->asleep_since_ns;
    uint64_t time_ns = record->time_ns;

    thread->last_record_ns = time_ns;
    if (is_old_news || thread->next_poll_ns <= time_ns)
        return;
    if (watch->follows_clocks)
        thread->next_poll_ns =
            MIN(thread->next_poll_ns,
                thread->last_poll_ns + MAX(clock_poll_spacing_ns(thread), watch->pace.delay_ns));
    else if (!watch->source.sees.waits)
        thread->next_poll_ns = time_ns;
    else if (!watch->others.context_switches)
        thread->next_poll_ns = MIN(thread->next_poll_ns, time_ns + watch->pace.delay_ns);
    else if (record->kind == RECORD_SWITCH_OUT && !record->was_preempted)
        thread->next_poll_ns = time_ns + pace_delay_into_sleep(&watch->pace);
    else
        thread->next_poll_ns = thread->last_poll_ns + SLOWEST_POLL + watch->pace.delay_ns;
}

static void add_thread(struct thread_watch *watch, const struct record *record)
{
    struct watched_thread thread = {
        .probed = probed_thread(record->pid, record->tid),
        .born_ns = record->kind == RECORD_PRESENCE ? 0 : record->time_ns,
        .next_poll_ns = record->time_ns + pace_delay_between_polls(&watch->pace) / 2,
        .last_poll_ns = record->time_ns,
        .last_record_ns = record->time_ns,
    };

    if (watch->follows_clocks && thread.born_ns)
        thread.next_poll_ns += CLOSEST_CLOCK_POLLS;
    note_if_young(watch, &thread);
    map_put(&watch->by_tid, record->tid, vector_push(&watch->threads, thread) + 1);
}

static void observe(struct source *source, const struct record *record)
{
    struct thread_watch *watch = (struct thread_watch *)source;
    enum record_kind kind = record->kind;
    bool begins = kind == RECORD_BIRTH || kind == RECORD_PRESENCE || kind == RECORD_EXEC;
    struct watched_thread *thread = find(watch, record->tid);

    if (thread && (begins || kind == RECORD_EXIT)) {
        forget(watch, thread);
    } else if (thread && kind == RECORD_ABSENCE) {
        thread->is_absent = true;
    } else if (thread && (kind == RECORD_SAMPLE || kind == RECORD_SYSTEM_TICK ||
                          kind == RECORD_SWITCH_IN || kind == RECORD_SWITCH_OUT)) {
        reschedule(watch, thread, record);
    }
    if (begins)
        add_thread(watch, record);
}

static struct record record_about(const struct watched_thread *thread, enum record_kind kind,
                                  uint64_t time_ns)
{
    return (struct record){
        .kind = kind, .pid = thread->probed.pid, .tid = thread->probed.tid, .time_ns = time_ns};
}

/* `thread->counts` were read just before `began_ns`. */
static void sample_sleep(struct thread_watch *watch, struct watched_thread *thread,
                         uint64_t began_ns)
{
    struct poll_queue *queue = &watch->queue;
    struct scheduler_counts after;
    struct system_call call;

    if (!probe_system_call(&watch->probe, &thread->probed, &call))
        return;
    uint64_t time_ns = now();
    size_t stack_start = queue->stacks.count;
    probe_stack(&watch->probe, &thread->probed, call.sp, &queue->stacks);
    struct sample_record sample = {
        .weight = MAX(watch->pace.sweep_spacing_ns, time_ns - watch->pace.sweep_began_ns),
        .stack_address = call.sp,
        .wait = {.kind = classify_wait(&call),
                 .poll_began_ns = began_ns,
                 .delay_ns = watch->pace.delay_ns},
    };
    const struct sleep_reader *reader = &watch->reader;
    struct counted_lock gil = reader->read
                                  ? reader->read(reader->context, &thread->probed, &call, &sample)
                                  : (struct counted_lock){0};

    /* The stack is good only if the thread did not run meanwhile. Its CPU time may have grown, as
     * it may have been on its way to sleep at the first reading. */
    thread->is_asleep =
        probe_counts(&thread->probed, &after) && after.arrivals == thread->counts.arrivals;
    if (thread->is_asleep) {
        thread->counts = after;
        thread->asleep_since_ns = time_ns;
    } else {
        queue->stacks.count = stack_start;
        sample.python = (struct python_stack){0};
    }

    sample.stack.size = queue->stacks.count - stack_start;
    vector_append(&queue->python_frames, sample.python.frames, sample.python.count);
    if (sample.wait.kind != WAIT_GIL)
        find_awaited(&watch->finder, &thread->probed, &call, &sample);
    else
        await_counted_lock(&watch->finder, &thread->probed, &gil, &sample);
    register_set(&sample.registers, REGISTER_PC, call.pc);
    register_set(&sample.registers, REGISTER_SP, call.sp);
    vector_push(&queue->samples, sample);
    vector_push(&queue->records, record_about(thread, RECORD_WAIT, time_ns));
}

static void schedule_next_poll(struct thread_watch *watch, struct watched_thread *thread,
                               uint64_t time_ns)
{
    uint64_t asleep_ns = thread->is_asleep ? saturating_sub(time_ns, thread->asleep_since_ns) : 0;
    uint64_t delay_ns = pace_delay_between_polls(&watch->pace);
    uint64_t backoff_ns = MIN(asleep_ns / BACKOFF_DIVISOR, SLOWEST_POLL);

    thread->last_poll_ns = time_ns;
    if (watch->follows_clocks)
        delay_ns = MAX(delay_ns, clock_poll_spacing_ns(thread));
    if (!watch->others.context_switches)
        thread->next_poll_ns = time_ns + MAX(delay_ns, backoff_ns);
    else if (watch->source.sees.waits) /* in case its switches are lost */
        thread->next_poll_ns = time_ns + delay_ns + SLOWEST_POLL;
    else
        thread->next_poll_ns = NEVER;
    /* Where descriptors run short, busier threads can make better use of them. */
    if (asleep_ns >= SLOWEST_POLL && watch->probe.spare_keepers < THREADS_WITH_OPEN_FILES / 4)
        probe_close_files(&watch->probe, &thread->probed);
    else
        probe_end_poll(&watch->probe, &thread->probed);
}

/* A running thread's clock may be a tick behind, which matters only while the thread is young. */
static void check_for_sleep(struct watched_thread *thread, bool has_run, uint64_t time_ns)
{
    if (thread->is_asleep && !has_run)
        return;
    thread->is_asleep = (!has_run || clock_poll_spacing_ns(thread) < FURTHEST_CLOCK_POLLS) &&
                        thread_is_asleep((pid_t)thread->probed.pid, (pid_t)thread->probed.tid);
    thread->asleep_since_ns = time_ns;
}

static void poll_thread(struct thread_watch *watch, struct watched_thread *thread)
{
    struct scheduler_counts before = thread->counts;
    uint64_t began_ns = now();

    if (thread->is_absent || !probe_counts(&thread->probed, &thread->counts)) {
        thread->has_gone = thread->is_absent || errno == ENOENT || errno == ESRCH;
        probe_close_files(&watch->probe, &thread->probed);
        return;
    }
    uint64_t time_ns = now();
    bool has_run =
        before.arrivals != thread->counts.arrivals || before.cpu_ns != thread->counts.cpu_ns;
    if (watch->follows_clocks) {
        check_for_sleep(thread, has_run, time_ns);
    } else if (thread->is_asleep) {
        thread->is_asleep = !has_run;
        vector_push(&watch->queue.records,
                    record_about(thread,
                                 thread->is_asleep ? RECORD_WAIT_GOES_ON : RECORD_WAIT_ENDED,
                                 thread->is_asleep ? began_ns : time_ns));
    }
    if (!thread->is_asleep && watch->source.sees.waits)
        sample_sleep(watch, thread, time_ns);

    /* It bears the time of the poll's last record, at which an exact reading held. */
    struct record times = record_about(thread, RECORD_THREAD_TIMES, began_ns);
    if (watch->queue.records.count)
        times.time_ns = MAX(began_ns, vector_last(&watch->queue.records)->time_ns);
    times.times.cpu_ns = thread->counts.cpu_ns;
    times.times.runnable_ns = thread->counts.runnable_ns;
    times.times.arrivals = thread->counts.arrivals;
    times.times.is_exact = thread->is_asleep;
    vector_push(&watch->queue.records, times);
    schedule_next_poll(watch, thread, began_ns);
}

static void follow_lock(struct thread_watch *watch, struct watched_thread *thread,
                        uint64_t round_ns)
{
    if (thread->is_asleep && lock_reading_is_due(&thread->probed, round_ns))
        vector_push(&watch->queue.records, read_lock_again(&watch->finder, &watch->probe,
                                                           &thread->probed, thread->counts.arrivals,
                                                           pace_delay_between_polls(&watch->pace)));
}

/* The engine has had a round in which to report the thread's exit, so the thread was killed. */
static void report_if_gone(struct thread_watch *watch, struct watched_thread *thread,
                           uint64_t round_ns, const struct sink *sink)
{
    if (!thread->has_gone)
        return;
    struct record exit = record_about(thread, RECORD_EXIT, round_ns);
    exit.last_alive_ns = MAX(thread->last_poll_ns, thread->last_record_ns);
    deliver(sink, &exit);
    forget(watch, thread);
}

static void begin_sweep(struct thread_watch *watch, uint64_t round_ns, const struct sink *sink)
{
    for (size_t i = watch->threads.count; i-- > 0;)
        report_if_gone(watch, &watch->threads.items[i], round_ns, sink);
    pace_begin_sweep(&watch->pace, round_ns);
    watch->left_in_sweep = watch->threads.count;
    watch->next_young_poll_ns = NEVER;
    watch->probe.regions_pid = 0;
}

/* Gives the time of the next slice. */
static uint64_t sweep_a_slice(struct thread_watch *watch, uint64_t round_ns)
{
    uint64_t cpu_before_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t deadline_ns = now() + LONGEST_SLICE;

    while (watch->left_in_sweep) {
        struct watched_thread *thread = &watch->threads.items[--watch->left_in_sweep];
        follow_lock(watch, thread, round_ns);
        bool is_due = !thread->has_gone && thread->next_poll_ns <= round_ns;
        if (is_due) {
            poll_thread(watch, thread);
            follow_lock(watch, thread, round_ns);
        }
        note_if_young(watch, thread);
        if (is_due &&
            (thread->last_poll_ns > deadline_ns || watch->queue.stacks.count > LARGEST_SLICE))
            break;
    }
    uint64_t cost_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    uint64_t earliest_ns = pace_after_work(&watch->pace, cost_ns, now());
    if (watch->left_in_sweep)
        return earliest_ns;
    uint64_t next_sweep_ns = pace_next_sweep_ns(&watch->pace, watch->threads.count);
    return MAX(earliest_ns, next_sweep_ns);
}

static void end_round(struct source *source, uint64_t round_ns, const struct sink *sink)
{
    struct thread_watch *watch = (struct thread_watch *)source;

    bool is_due = round_ns >= watch->next_slice_ns;

    if (source->is_stopped || (is_due && !watch->left_in_sweep))
        begin_sweep(watch, round_ns, sink);
    if (source->is_stopped)
        return;
    if (is_due)
        watch->next_slice_ns = sweep_a_slice(watch, round_ns);
    /* Most readings of times alone can wait for a round that another source needs. */
    source->next_round_ns = source->sees.waits || watch->left_in_sweep
                                ? watch->next_slice_ns
                                : MAX(watch->next_slice_ns, watch->next_young_poll_ns);
}

/* A last reading of every thread. The recording is over, so no new stack is wanted. */
static void stop(struct source *source)
{
    struct thread_watch *watch = (struct thread_watch *)source;

    source->sees.waits = false;
    vector_each (thread, &watch->threads) {
        if (!thread->has_gone)
            poll_thread(watch, thread);
    }
}

static uint64_t gather(struct source *source, uint64_t until_ns)
{
    const struct poll_queue *queue = &((struct thread_watch *)source)->queue;

    (void)until_ns; /* every poll was in an earlier round */
    return queue->next_record < queue->records.count
               ? queue->records.items[queue->next_record].time_ns
               : NO_RECORD;
}

static uint64_t drain(struct source *source, uint64_t until_ns, const struct sink *sink)
{
    struct poll_queue *queue = &((struct thread_watch *)source)->queue;

    while (gather(source, until_ns) <= until_ns) {
        struct record *record = &queue->records.items[queue->next_record++];
        if (record->kind == RECORD_WAIT) {
            struct sample_record *sample = &queue->samples.items[queue->next_sample++];
            sample->stack.data =
                sample->stack.size ? queue->stacks.items + queue->next_stack_byte : NULL;
            queue->next_stack_byte += sample->stack.size;
            if (sample->python.count)
                sample->python.frames = queue->python_frames.items + queue->next_python_frame;
            queue->next_python_frame += sample->python.count;
            record->sample = sample;
        }
        deliver(sink, record);
    }
    if (queue->next_record == queue->records.count) {
        queue->records.count = queue->samples.count = queue->stacks.count = 0;
        queue->next_record = queue->next_sample = queue->next_stack_byte = 0;
        queue->python_frames.count = queue->next_python_frame = 0;
    }
    return gather(source, until_ns);
}

static void destroy(struct source *source)
{
    struct thread_watch *watch = (struct thread_watch *)source;

    vector_each (thread, &watch->threads)
        probe_close_files(&watch->probe, &thread->probed);
    thread_probe_deinit(&watch->probe);
    awaited_finder_deinit(&watch->finder);
    vector_deinit(&watch->threads);
    vector_deinit(&watch->queue.records);
    vector_deinit(&watch->queue.samples);
    vector_deinit(&watch->queue.stacks);
    vector_deinit(&watch->queue.python_frames);
    map_deinit(&watch->by_tid);
    source_deinit(source);
    free(watch);
}

struct source *thread_watch_create(uint64_t wall_period_ns, struct visibility others)
{
    struct thread_watch *watch = allocate(1, sizeof *watch);

    watch->others = others;
    watch->follows_clocks = others.steady_timer && !others.context_switches && !wall_period_ns;
    if (watch->follows_clocks) {
        watch->pace = poll_pace(CLOSEST_CLOCK_POLLS, SHARE_OF_CPU_FOR_CLOCKS, now());
    } else {
        watch->pace = poll_pace(wall_period_ns ? wall_period_ns : SLOWEST_POLL,
                                SHARE_OF_CPU_FOR_SLEEPS, now());
        watch->next_slice_ns = now() + watch->pace.period_ns;
    }
    if (wall_period_ns)
        watch->probe.spare_keepers = THREADS_WITH_OPEN_FILES;
    watch->next_young_poll_ns = NEVER;
    watch->source = (struct source){
        .sees.waits = wall_period_ns != 0,
        .next_round_ns = wall_period_ns ? watch->next_slice_ns : NEVER,
        .needs_exact_rounds = wall_period_ns != 0,
        .gather = gather,
        .drain = drain,
        .end_round = end_round,
        .destroy = destroy,
        .observe = observe,
        .stop = stop,
    };
    return &watch->source;
}

void thread_watch_set_reader(struct source *source, struct sleep_reader reader)
{
    ((struct thread_watch *)source)->reader = reader;
}

bool thread_watch_was_denied(const struct source *source)
{
    return ((const struct thread_watch *)source)->probe.was_denied;
}
