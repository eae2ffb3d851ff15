#include "session/session.h"

#include "base/clock.h"
#include "base/file.h"
#include "sources/merger.h"
#include "sources/waits/thread_watch.h"
#include "target/machine.h"

#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MAX_WAKE_EVENTS 64
#define OWN_DESCRIPTOR (-1)

struct session {
    struct engine *engine;
    struct recorder *recorder;
    struct thread_watch *watch;
    struct sink to_recorder;
    struct merger merger;
    const char *command_line;
    int waiter;
    int timer; /* for the looks at waits, which need a finer clock than epoll's; otherwise -1 */
    uint64_t next_wake;
};

static void deliver_to_both(void *context, const struct record *record)
{
    struct session *session = context;
    struct record known;

    /* The command may be gone before its arguments can be read, but we gave them. */
    if (record->kind == RECORD_EXEC && session->command_line) {
        known = *record;
        known.task.command_line = session->command_line;
        session->command_line = NULL;
        record = &known;
    }
    thread_watch_note(session->watch, record);
    deliver(&session->to_recorder, record);
}

static void find_mappings(void *context, uint32_t pid, uint32_t tid)
{
    struct session *session = context;

    merger_find_mappings(&session->merger, pid, tid);
}

static void describe_run(struct session *session)
{
    struct profile *profile = recorder_profile(session->recorder);
    struct run *run = profile->runs.items;
    struct utsname names = {0};

    uname(&names);
    AUTO_FREE char *system = format_text("%s %s %s", names.sysname, names.release, names.machine);
    AUTO_FREE char *processor = processor_name();
    run->engine = profile_string(profile, session->engine->name);
    run->host = profile_string(profile, names.nodename);
    run->system = profile_string(profile, system);
    run->processor = profile_string(profile, processor);
    run->recorder = profile_string(profile, "Sonde " SONDE_VERSION);
    run->ring_size = session->engine->ring_size;
    run->stack_copy_size = session->engine->stack_copy_size;
    run->started = read_clock(CLOCK_REALTIME) / MICROSECOND;
}

static void wait_on(struct session *session, int descriptor, uint32_t events, int tag)
{
    epoll_ctl(session->waiter, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){events, {.fd = tag}});
}

void session_watch(struct session *session, int descriptor)
{
    wait_on(session, descriptor, EPOLLIN, descriptor);
}

struct session *session_create(const struct session_options *options)
{
    struct session *session = allocate(1, sizeof *session);
    struct engine *engine = options->engine;
    struct recorder_options recorder = options->recorder;
    AUTO_VECTOR VECTOR(struct recorded_event) events = {0};

    vector_each (event, options->events)
        vector_push(&events, {event->name, event->kind == EVENT_CPU_TIME, event->period});
    recorder.events = events.items;
    recorder.event_count = events.count;
    recorder.origin = now();
    recorder.is_live = true;
    recorder.sees = engine->source.sees;
    recorder.find_mappings = find_mappings;
    recorder.context = session;

    uint64_t wall_period =
        recorder.with_wall_time ? options->events->items[0].period * MICROSECOND : 0;
    *session = (struct session){
        .engine = engine,
        .recorder = recorder_create(&recorder),
        .watch = thread_watch_create(wall_period, engine->source.sees.context_switches),
        .merger.sink = {deliver_to_both, session},
        .command_line = options->command_line,
        .waiter = epoll_create1(EPOLL_CLOEXEC),
        .timer = wall_period ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) : -1,
        .next_wake = wall_period ? recorder.origin + wall_period : engine->source.next_round_ns,
    };
    session->to_recorder = recorder_sink(session->recorder);
    merger_add(&session->merger, &engine->source);
    describe_run(session);
    /* Edges only: a ring whose program is exiting stays "hung up". */
    vector_each (descriptor, &engine->source.descriptors)
        wait_on(session, (int)*descriptor, EPOLLIN | EPOLLET, OWN_DESCRIPTOR);
    if (session->timer >= 0)
        wait_on(session, session->timer, EPOLLIN | EPOLLET, OWN_DESCRIPTOR);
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
    thread_watch_destroy(session->watch);
    close_descriptor(&session->waiter);
    close_descriptor(&session->timer);
    free(session);
}

struct recorder *session_recorder(struct session *session)
{
    return session->recorder;
}

static int sleep_until(struct session *session, uint64_t time)
{
    struct epoll_event events[MAX_WAKE_EVENTS];
    int timeout = (int)((excess(time, now()) + MILLISECOND - 1) / MILLISECOND);

    if (session->timer >= 0)
        timerfd_settime(session->timer, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = timespec_of(time)}, NULL);
    int count =
        epoll_wait(session->waiter, events, MAX_WAKE_EVENTS, session->timer >= 0 ? -1 : timeout);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd != OWN_DESCRIPTOR)
            return events[i].data.fd;
    }
    return -1;
}

int session_run(struct session *session, uint64_t deadline)
{
    struct engine *engine = session->engine;

    for (uint64_t time = 0; time < deadline && !engine->target_has_ended;) {
        int readable = sleep_until(session, MIN(session->next_wake, deadline));
        if (readable >= 0)
            return readable;
        time = now();
        merger_run_round(&session->merger, time);
        uint64_t next_look = thread_watch_look(session->watch, false, &session->to_recorder);
        uint64_t next_tick = recorder_tick(session->recorder, time);
        session->next_wake = MIN(merger_next_round_ns(&session->merger), next_tick);
        if (session->timer >= 0)
            session->next_wake = MIN(session->next_wake, next_look);
    }
    return -1;
}

bool session_finish(struct session *session, const struct rusage *usage, int interruption,
                    struct error *error)
{
    struct run *run = recorder_profile(session->recorder)->runs.items;
    uint64_t end = now();
    uint64_t cpu_time = 0;

    merger_finish(&session->merger);
    thread_watch_look(session->watch, true, &session->to_recorder);
    run->unsampled_programs = session->engine->unsampled_programs;
    if (usage) {
        /* How a process that outlives the command divides its time is not worth finding out. */
        uint64_t user =
            nanoseconds_of_timeval(usage->ru_utime) + recorder_live_cpu_time(session->recorder);
        uint64_t system = nanoseconds_of_timeval(usage->ru_stime);
        cpu_time = user + system;
        run->user = user / MICROSECOND;
        run->system_time = system / MICROSECOND;
        run->flags |= RUN_HAS_TIMES;
    }
    return recorder_finish(session->recorder, end, cpu_time, interruption, error);
}

bool session_waits_were_denied(const struct session *session)
{
    return thread_watch_was_denied(session->watch);
}
