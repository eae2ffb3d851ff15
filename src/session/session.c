#include "session/session.h"

#include "base/clock.h"
#include "base/file.h"
#include "runtimes/python_watch.h"
#include "sources/merger.h"
#include "sources/waits/thread_watch.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MAX_WAKE_EVENTS 64
#define LONGEST_RUN (250 * MILLISECOND)
#define OWN_DESCRIPTOR (-1)
/* Each waking of the recorder costs the program too. So while tasks are born
 * this fast, the recorder rests after each round, for a small part of what the rings can hold. */
#define RUSH_BIRTH_SPACING (2 * MILLISECOND)
#define RUSH_BIRTHS 32
#define REST_IN_A_RUSH (3 * MILLISECOND)

struct session {
    struct engine *engine;
    struct source *thread_watch;
    struct source *usage_watch;
    struct python_watch *python_watch; /* NULL unless there is something for it to read */
    bool is_attached;
    struct merger merger;
    struct recorder *recorder;
    struct sink to_recorder;
    const char *command_line;
    int waiter;
    int timer; /* for sources that need a finer clock than epoll's; otherwise -1 */
    uint64_t next_tick_ns;
    uint64_t births_done_ns; /* when the births so far would be over, at the spacing of a rush */
    /* The last sleep ended for the caller. A source's wake-up may have come with that, and comes
     * only once, so a round must follow even if the caller's descriptors stay busy. */
    bool owes_round;
};

static void note_birth(struct session *session, uint64_t time_ns)
{
    session->births_done_ns = MIN(MAX(session->births_done_ns, time_ns) + RUSH_BIRTH_SPACING,
                                  time_ns + RUSH_BIRTH_SPACING * 2 * RUSH_BIRTHS);
}

static void deliver_to_recorder(void *context, const struct record *record)
{
    struct session *session = context;
    struct sample_record with_python;
    struct record known;

    if (record->kind == RECORD_BIRTH)
        note_birth(session, record->time_ns);
    /* The command may be gone before its arguments can be read, but we gave them. */
    if (record->kind == RECORD_EXEC && session->command_line) {
        known = *record;
        known.task.command_line = session->command_line;
        session->command_line = NULL;
        record = &known;
    }
    if (session->python_watch)
        python_watch_observe(session->python_watch, record);
    if (record->kind == RECORD_SAMPLE && session->is_attached && !record->sample->python.is_known) {
        with_python = *record->sample;
        with_python.python = python_watch_read_sample(session->python_watch, record);
        known = *record;
        known.sample = &with_python;
        record = &known;
    }
    deliver(&session->to_recorder, record);
}

static void find_mappings(void *context, uint32_t pid, uint32_t tid)
{
    merger_find_mappings(context, pid, tid);
}

static void describe_run(struct session *session)
{
    struct profile *profile = recorder_profile(session->recorder);
    struct run *run = profile_edit_run(profile, 0);
    struct utsname names = {0};

    uname(&names);
    AUTO_FREE char *system = format_text("%s %s %s", names.sysname, names.release, names.machine);
    AUTO_FREE char *processor = processor_name();
    run->engine = profile_string(profile, session->engine->name);
    run->host = profile_string(profile, names.nodename);
    run->system = profile_string(profile, system);
    run->processor = profile_string(profile, processor);
    run->recorder = profile_string(profile, "Sonde " SONDE_VERSION);
    run->flags |= session->engine->allows_hybrid ? RUN_ALLOWS_HYBRID : 0;
    run->ring_size = session->engine->ring_size;
    run->stack_copy_size = session->engine->stack_copy_size;
    run->started_us = read_clock(CLOCK_REALTIME) / MICROSECOND;
    if (getrandom(&run->identity, sizeof run->identity, GRND_NONBLOCK) < 0)
        run->identity = 0;
}

static void wait_on(struct session *session, int descriptor, uint32_t events, int tag)
{
    epoll_ctl(session->waiter, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){.events = events, .data.fd = tag});
}

void session_watch(struct session *session, int descriptor)
{
    wait_on(session, descriptor, EPOLLIN, descriptor);
}

static void add_source(struct session *session, struct source *source)
{
    merger_add(&session->merger, source);
    /* Edges only: a ring whose program is exiting stays "hung up". */
    vector_each (descriptor, &source->descriptors)
        wait_on(session, (int)*descriptor, EPOLLIN | EPOLLET, OWN_DESCRIPTOR);
    if (source->needs_exact_rounds && session->timer < 0) {
        session->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        wait_on(session, session->timer, EPOLLIN | EPOLLET, OWN_DESCRIPTOR);
    }
}

static void add_sources(struct session *session, const struct session_options *options)
{
    uint64_t wall_period_ns =
        options->recorder.with_wall_time ? options->events->items[0].period * MICROSECOND : 0;

    add_source(session, &options->engine->source);
    session->thread_watch =
        thread_watch_create(wall_period_ns, merger_visibility(&session->merger));
    add_source(session, session->thread_watch);
    if (wall_period_ns || session->is_attached) {
        session->python_watch = python_watch_create();
        thread_watch_set_reader(session->thread_watch,
                                python_watch_sleep_reader(session->python_watch));
    }
    session->usage_watch = usage_watch_create(options->usage);
    add_source(session, session->usage_watch);
}

static struct recorder *create_recorder(struct session *session,
                                        const struct session_options *options)
{
    struct recorder_options recorder = options->recorder;
    AUTO_VECTOR VECTOR(struct recorded_event) events = {0};

    vector_each (event, options->events) {
        enum metric_kind kind =
            event->kind == EVENT_CPU_TIME ? METRIC_OF_CPU_TIME : METRIC_OF_EVENT;
        vector_push(&events, {.metric = event->name, .kind = kind, .period = event->period});
    }
    recorder.events = events.items;
    recorder.event_count = events.count;
    recorder.origin_ns = now();
    recorder.is_live = true;
    recorder.sees = merger_visibility(&session->merger);
    recorder.mapping_finder =
        (struct mapping_finder){.find = find_mappings, .context = &session->merger};
    recorder.cpu_meter = (struct cpu_meter){.read = options->engine->source.read_cpu_time,
                                            .context = &options->engine->source};
    return recorder_create(&recorder);
}

struct session *session_create(const struct session_options *options)
{
    struct session *session = allocate(1, sizeof *session);

    *session = (struct session){
        .engine = options->engine,
        .merger.sink = {.deliver = deliver_to_recorder, .context = session},
        .command_line = options->command_line,
        .is_attached = options->is_attached,
        .waiter = epoll_create1(EPOLL_CLOEXEC),
        .timer = -1,
        .next_tick_ns = UINT64_MAX,
    };
    add_sources(session, options);
    session->recorder = create_recorder(session, options);
    session->to_recorder = recorder_sink(session->recorder);
    describe_run(session);
    prefer_low_latency();
    prefer_dense_heap();
    return session;
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    recorder_destroy(session->recorder);
    merger_deinit(&session->merger);
    session->thread_watch->destroy(session->thread_watch);
    session->usage_watch->destroy(session->usage_watch);
    python_watch_destroy(session->python_watch);
    close_descriptor(&session->waiter);
    close_descriptor(&session->timer);
    free(session);
}

struct recorder *session_recorder(struct session *session)
{
    return session->recorder;
}

/* Gives one of the caller's descriptors that is readable, or -1. */
static int sleep_until(struct session *session, uint64_t time_ns)
{
    struct epoll_event events[MAX_WAKE_EVENTS];
    uint64_t length_ns = MIN(saturating_sub(time_ns, now()), SECOND);
    int timeout_ms = (int)((length_ns + MILLISECOND - 1) / MILLISECOND);

    if (session->timer >= 0 && timeout_ms) {
        timerfd_settime(session->timer, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = timespec_of(time_ns)}, NULL);
        timeout_ms = -1;
    }
    int count = epoll_wait(session->waiter, events, MAX_WAKE_EVENTS, timeout_ms);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd != OWN_DESCRIPTOR)
            return events[i].data.fd;
    }
    return -1;
}

static void rest_in_a_rush(const struct session *session, uint64_t round_ns)
{
    struct timespec until = timespec_of(round_ns + REST_IN_A_RUSH);
    bool must_be_prompt = session->timer >= 0 || session->is_attached;

    if (!must_be_prompt && session->births_done_ns > round_ns + RUSH_BIRTH_SPACING * RUSH_BIRTHS)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

int session_run(struct session *session, uint64_t deadline_ns)
{
    uint64_t until_ns = MIN(deadline_ns, now() + LONGEST_RUN);

    for (uint64_t time_ns = 0; time_ns < until_ns && !session->engine->target_has_ended;) {
        uint64_t due_ns = MIN(merger_next_round_ns(&session->merger), session->next_tick_ns);
        int readable = sleep_until(session, MIN(due_ns, deadline_ns));
        if (readable >= 0 && !session->owes_round) {
            session->owes_round = true;
            session->next_tick_ns = 0;
            return readable;
        }
        time_ns = now();
        merger_run_round(&session->merger, time_ns);
        session->next_tick_ns = recorder_tick(session->recorder, time_ns);
        session->owes_round = false;
        rest_in_a_rush(session, time_ns);
    }
    return -1;
}

static void store_unsampled_programs(struct profile *profile, const struct engine *engine)
{
    profile_edit_run(profile, 0)->unsampled_programs = engine->unsampled_programs;
    vector_each (program, &engine->unsampled) {
        vector_push(&profile->skipped_programs,
                    {.pid = program->pid,
                     .count = program->count,
                     .name = profile_string(profile, program->name),
                     .reason = profile_string(profile, program->reason)});
    }
}

/* getrusage has only the processes that have been waited for. */
static struct cpu_times with_live_processes(const struct session *session,
                                            const struct rusage *usage)
{
    AUTO_VECTOR id_vector pids = {0};
    struct cpu_times total = {.user_ns = nanoseconds_of_timeval(usage->ru_utime),
                              .system_ns = nanoseconds_of_timeval(usage->ru_stime)};

    recorder_live_processes(session->recorder, &pids);
    vector_each (pid, &pids) {
        struct cpu_times times = process_tree_times((pid_t)*pid);
        total.user_ns += times.user_ns;
        total.system_ns += times.system_ns;
    }
    return total;
}

bool session_finish(struct session *session, const struct rusage *usage, int interruption,
                    struct error *error)
{
    struct profile *profile = recorder_profile(session->recorder);
    uint64_t end_ns = now();
    struct cpu_times total = {0};

    merger_finish(&session->merger);
    store_unsampled_programs(profile, session->engine);
    if (session->is_attached && python_watch_refusal(session->python_watch))
        deliver(&session->to_recorder,
                &(struct record){.kind = RECORD_PYTHON_REFUSAL,
                                 .python_refusal = python_watch_refusal(session->python_watch)});
    if (usage) {
        struct run *run = profile_edit_run(profile, 0);
        total = with_live_processes(session, usage);
        run->user_us = total.user_ns / MICROSECOND;
        run->system_us = total.system_ns / MICROSECOND;
        run->flags |= RUN_HAS_TIMES;
    }
    return recorder_finish(session->recorder, end_ns, total.user_ns + total.system_ns, interruption,
                           error);
}

bool session_waits_were_denied(const struct session *session)
{
    return thread_watch_was_denied(session->thread_watch);
}
