#include "target/signal_relay.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/old_systems.h"
#include "target/launch.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Signals that come this close together were sent to many processes as one. */
#define BROADCAST_SPREAD_NS (100 * MILLISECOND)
#define SHORTEST_CHECK_NS (2 * MILLISECOND)
#define LONGEST_CHECK_NS (250 * MILLISECOND)

enum request_kind {
    REQUEST_SIGNAL,  /* Sonde has had a signal */
    REQUEST_STOPPED, /* Sonde is stopping, and is to be continued when the command is */
    REQUEST_RUNNING, /* Sonde has been continued */
};

struct request {
    enum request_kind kind;
    int number;
    int code;
    union sigval value;
    uint64_t sent_after_ns;
    uint64_t time_ns;
};

/* The relay's own copies of one signal. */
struct copies {
    uint32_t unmatched;  /* by a request */
    uint64_t latest_ns;  /* when the last one came */
    uint64_t matched_ns; /* the time of the last request that matched one */
};

struct relay_state {
    pid_t sonde;
    pid_t command;
    pid_t sondes_group;
    int signals;
    uint64_t stopped_since_ns; /* zero while Sonde runs */
    struct copies copies[NSIG];
};

static void send_to_command(pid_t command, const struct request *request)
{
    /* The command has made a group of its own, which the terminal does not know of. */
    if (request->code == SI_KERNEL && request->number != SIGALRM && getpgid(command) == command)
        kill(-command, request->number);
    else if (request->code == SI_QUEUE)
        sigqueue(command, request->number, request->value);
    else
        kill(command, request->number);
}

static void note_copies(struct relay_state *relay)
{
    struct signalfd_siginfo signal;

    while (read(relay->signals, &signal, sizeof signal) == sizeof signal) {
        struct copies *copies = &relay->copies[signal.ssi_signo];
        if ((pid_t)signal.ssi_pid == relay->sonde)
            continue;
        /* Only real-time signals queue. */
        copies->unmatched = (int)signal.ssi_signo >= SIGRTMIN ? copies->unmatched + 1 : 1;
        copies->latest_ns = now();
    }
}

/* Once the command has left Sonde's process group, that group's signals no longer reach it. */
static void leave_group_with_command(struct relay_state *relay)
{
    if (getpgrp() != relay->sondes_group || getpgid(relay->command) == relay->sondes_group)
        return;
    setpgid(0, 0);
    note_copies(relay);
    memset(relay->copies, 0, sizeof relay->copies);
}

static bool is_stopped(pid_t pid)
{
    AUTO_VECTOR char_vector status = {0};
    const char *name_end = procfs_read(pid, "stat", &status) ? strrchr(status.items, ')') : NULL;

    return name_end && strncasecmp(name_end, ") T", 3) == 0;
}

static bool has_reached_command(struct relay_state *relay, const struct request *request)
{
    struct copies *copies = &relay->copies[request->number];
    int number = request->number;

    note_copies(relay);
    /* SIGCONT discards the stop signals that are pending, and overrules them. */
    if ((number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) &&
        relay->copies[SIGCONT].latest_ns > request->time_ns)
        return true;
    if (number == SIGCONT && is_stopped(relay->command))
        return false;
    /* Older copies were for Sonde's children alone. */
    if (copies->latest_ns + BROADCAST_SPREAD_NS < request->sent_after_ns)
        copies->unmatched = 0;
    if (copies->unmatched) {
        copies->unmatched--;
        copies->matched_ns = request->time_ns;
        return true;
    }
    /* timeout(1) signals its child, and then its whole group. */
    return number < SIGRTMIN && request->time_ns < copies->matched_ns + BROADCAST_SPREAD_NS;
}

static void pass_unless_broadcast(struct relay_state *relay, const struct request *request)
{
    while (!has_reached_command(relay, request)) {
        struct timespec rest =
            timespec_of(saturating_sub(request->time_ns + BROADCAST_SPREAD_NS, now()));
        if (ppoll(&(struct pollfd){.fd = relay->signals, .events = POLLIN}, 1, &rest, NULL) == 0) {
            send_to_command(relay->command, request);
            return;
        }
    }
}

/* Only a parent hears that a process has been continued, so the relay looks: often at first, since
 * the command's samples are lost until Sonde runs again. */
static struct timespec time_to_next_check(const struct relay_state *relay)
{
    uint64_t stopped_ns = now() - relay->stopped_since_ns;

    return timespec_of(MIN(MAX(stopped_ns / 16, SHORTEST_CHECK_NS), LONGEST_CHECK_NS));
}

static _Noreturn void serve(struct relay_state *relay)
{
    for (;;) {
        struct pollfd inputs[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                  {.fd = relay->signals, .events = POLLIN}};
        struct timespec timeout = time_to_next_check(relay);
        struct request request;

        ppoll(inputs, COUNT_OF(inputs), &timeout, NULL);
        note_copies(relay);
        leave_group_with_command(relay);
        ssize_t size = read(STDIN_FILENO, &request, sizeof request);
        if (size == 0)
            _exit(EXIT_SUCCESS);
        if (size > 0 && request.kind == REQUEST_SIGNAL)
            pass_unless_broadcast(relay, &request);
        else if (size > 0)
            relay->stopped_since_ns = request.kind == REQUEST_STOPPED ? request.time_ns : 0;
        else if (relay->stopped_since_ns && !is_stopped(relay->command))
            kill(relay->sonde, SIGCONT);
    }
}

/* `pkill sonde` must miss the relay, as it misses the command, and `pkill -f` with some of the
 * command's words must hit both. */
static void disguise(char *const *words)
{
    size_t room = (size_t)(words[0] - program_invocation_name);

    memset(program_invocation_name, 0, room);
    snprintf(program_invocation_name, room, "relay");
    prctl(PR_SET_NAME, "signal-relay");
    prctl(PR_SET_DUMPABLE, 0); /* hides /proc/PID/exe from pidof */
}

static _Noreturn void become_relay(pid_t command, char *const *words, int requests)
{
    struct relay_state relay = {.sonde = getppid(), .command = command, .sondes_group = getpgrp()};
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(requests, STDIN_FILENO);
    close_from(STDIN_FILENO + 1);
    relay.signals = signalfd(-1, &all, SFD_NONBLOCK);
    disguise(words);
    serve(&relay);
}

void signal_relay_init(struct signal_relay *relay, pid_t command, char *const *words)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 ? fork() : -1;

    if (pid == 0)
        become_relay(command, words, ends[0]);
    close_descriptor(&ends[0]);
    *relay = (struct signal_relay){.command = command, .pid = pid, .requests = ends[1]};
}

void signal_relay_dismiss(struct signal_relay *relay)
{
    if (relay->pid > 0)
        kill(relay->pid, SIGKILL);
}

void signal_relay_deinit(struct signal_relay *relay)
{
    if (!relay->command)
        return;
    signal_relay_dismiss(relay);
    if (relay->pid > 0)
        waitpid(relay->pid, NULL, 0);
    close_descriptor(&relay->requests);
    *relay = (struct signal_relay){0};
}

static bool send_request(const struct signal_relay *relay, struct request *request)
{
    request->time_ns = now();
    return relay->pid > 0 && write_all(relay->requests, request, sizeof *request);
}

void signal_relay_pass(const struct signal_relay *relay, const struct signalfd_siginfo *signal,
                       uint64_t sent_after_ns)
{
    struct request request = {
        .kind = REQUEST_SIGNAL,
        .number = (int)signal->ssi_signo,
        .code = signal->ssi_code,
        .value.sival_ptr = (void *)(uintptr_t)signal->ssi_ptr,
        .sent_after_ns = sent_after_ns,
    };

    /* SIGSTOP may have stopped the relay with the rest of the group. */
    if (request.number == SIGCONT && relay->pid > 0)
        kill(relay->pid, SIGCONT);
    if (!send_request(relay, &request))
        send_to_command(relay->command, &request);
}

void signal_relay_stop_with_command(const struct signal_relay *relay, int stop_signal)
{
    if (!send_request(relay, &(struct request){.kind = REQUEST_STOPPED}))
        return;
    raise_by_default(stop_signal);
    send_request(relay, &(struct request){.kind = REQUEST_RUNNING});
}
