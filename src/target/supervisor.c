#include "target/supervisor.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/old_systems.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_INTERVAL_NS (250 * MILLISECOND)
#define CRASH_STACK_SIZE (64 * KIB)

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static const int job_control_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH};
/* These end a series of runs. A command may have its own uses for the others. */
static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/* For the hooks that run when Sonde fails. */
static struct supervisor *active_supervisor;
static pid_t supervising_process;
static atomic_bool has_failed;

static void reap(struct supervisor *supervisor)
{
    int status;

    for (pid_t pid; (pid = command_usage_reap(&supervisor->command_usage, &status)) > 0;) {
        bool has_ended = WIFEXITED(status) || WIFSIGNALED(status);
        if (pid == supervisor->relay.pid && has_ended)
            supervisor->relay.pid = 0;
        if (pid != supervisor->child || !supervisor->child_is_running)
            continue;
        supervisor->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        supervisor->has_shown_stop = false;
        supervisor->wait_status = has_ended ? status : 0;
        supervisor->child_is_running = !has_ended;
    }
}

/* Such as SIGPIPE for a write of Sonde's, or the end of its child. */
static bool is_about_sonde(const struct supervisor *supervisor,
                           const struct signalfd_siginfo *signal)
{
    pid_t sender = (pid_t)signal->ssi_pid;

    if (signal->ssi_code > 0)
        return signal->ssi_signo == SIGCHLD || signal->ssi_signo == SIGXCPU;
    return sender == getpid() || (sender && sender == supervisor->relay.pid);
}

/* Sonde was stopped along with the command, and this SIGCONT has woken it. Tells whether the
 * command is still waiting for it. */
static bool wakes_only_sonde(struct supervisor *supervisor, const struct signalfd_siginfo *signal)
{
    reap(supervisor);
    /* The relay saw the command run, but it has stopped again since. */
    if ((pid_t)signal->ssi_pid == supervisor->relay.pid)
        supervisor->has_shown_stop = false;
    return supervisor->has_shown_stop;
}

static void read_signals(struct supervisor *supervisor, bool was_stopped)
{
    struct signalfd_siginfo signal;

    while (read(supervisor->signals, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            reap(supervisor);
        if (signal.ssi_signo == SIGCONT && was_stopped && !wakes_only_sonde(supervisor, &signal))
            continue;
        if (is_about_sonde(supervisor, &signal))
            continue;
        if (sigismember(&supervisor->interrupting, (int)signal.ssi_signo))
            supervisor->interruption = (int)signal.ssi_signo;
        if (supervisor->child_is_running && (pid_t)signal.ssi_pid != supervisor->child)
            signal_relay_pass(&supervisor->relay, &signal, supervisor->last_poll_ns);
    }
    supervisor->last_poll_ns = now();
}

static void handle_signals(struct supervisor *supervisor)
{
    read_signals(supervisor, false);
    while (supervisor->stop_signal && !supervisor->has_shown_stop &&
           supervisor->style == SUPERVISE_PLAINLY) {
        supervisor->has_shown_stop = true;
        signal_relay_stop_with_command(&supervisor->relay, supervisor->stop_signal);
        read_signals(supervisor, true);
    }
}

/* It allocates nothing, and is safe in a signal handler. */
static void wait_for_command(struct supervisor *supervisor)
{
    /* A SIGTERM that ended the view is on its way to the command already. */
    if (supervisor->child_is_running && supervisor->style == SUPERVISE_BEHIND_VIEW &&
        supervisor->interruption != SIGTERM)
        kill(supervisor->child, SIGTERM);
    close_descriptor(&supervisor->gate);
    while (supervisor->child_is_running) {
        poll(&(struct pollfd){.fd = supervisor->signals, .events = POLLIN}, 1,
             POLL_INTERVAL_NS / MILLISECOND);
        handle_signals(supervisor);
    }
}

static _Noreturn void stand_aside(void)
{
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
    for (;;)
        pause();
}

static bool command_is_running(void)
{
    return getpid() == supervising_process && active_supervisor &&
           active_supervisor->child_is_running;
}

/* If Sonde went first, a script would go on to its next step while the command still ran. The
 * thread that has failed does the waiting, and the main one stands aside at its next poll. */
static void outlast_command(void)
{
    static const char message[] =
        "sonde: measuring has stopped after a failure in Sonde; waiting for the command to end\n";

    if (!command_is_running())
        return;
    if (atomic_exchange(&has_failed, true))
        stand_aside();
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
    write_all(STDERR_FILENO, message, strlen(message));
    wait_for_command(active_supervisor);
    _exit(EXIT_OWN_FAILURE);
}

static void outlast_lack_of_memory(void *unused)
{
    (void)unused;
    outlast_command();
}

static void handle_crash_signal(int number, siginfo_t *signal, void *context)
{
    bool is_from_outside = signal->si_code <= 0 && signal->si_pid != getpid();

    (void)context;
    if (is_from_outside && command_is_running()) {
        kill(active_supervisor->child, number);
        return;
    }
    outlast_command();
    raise_by_default(number);
    _exit(EXIT_OWN_FAILURE); /* a container's first process cannot signal itself to death */
}

static bool has_handler(int number, void (*handler)(int))
{
    struct sigaction action;

    return sigaction(number, NULL, &action) == 0 && action.sa_handler == handler;
}

static void hook_failures(struct supervisor *supervisor)
{
    static char stack[CRASH_STACK_SIZE];
    struct sigaction action = {.sa_sigaction = handle_crash_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};

    active_supervisor = supervisor;
    supervising_process = getpid();
    on_out_of_memory(outlast_lack_of_memory, NULL);
    atexit(outlast_command); /* libdw and libiberty exit when they lack memory */
    /* A sanitizer has handlers and a stack of its own. */
    if (has_handler(SIGSEGV, SIG_DFL))
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++) {
        if (has_handler(crash_signals[i], SIG_DFL))
            sigaction(crash_signals[i], &action, NULL);
    }
}

static sigset_t signals_to_take(const struct supervisor *supervisor)
{
    bool follows_command = supervisor->workload->command && supervisor->style == SUPERVISE_PLAINLY;
    sigset_t taken;

    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigdelset(&taken, crash_signals[i]);
    for (size_t i = 0; i < COUNT_OF(job_control_signals) && !follows_command; i++)
        sigdelset(&taken, job_control_signals[i]);
    return taken;
}

/* A signal that Sonde was started to ignore, as under nohup, interrupts nothing. It still goes on
 * to the command, which may have set a handler since. */
static void choose_interrupting(struct supervisor *supervisor, const sigset_t *taken)
{
    sigset_t *chosen = &supervisor->interrupting;

    if (!supervisor->workload->command && supervisor->style != SUPERVISE_DETACHED) {
        *chosen = *taken;
        sigdelset(chosen, SIGCHLD);
        sigdelset(chosen, SIGURG);
    }
    for (size_t i = 0; i < COUNT_OF(ending_signals) && supervisor->workload->command; i++)
        sigaddset(chosen, ending_signals[i]);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(chosen, number) &&
            (has_handler(number, SIG_IGN) || sigismember(&supervisor->original.mask, number)))
            sigdelset(chosen, number);
    }
}

static void watch(const struct supervisor *supervisor, int descriptor, uint32_t flags)
{
    epoll_ctl(supervisor->descriptor, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){.events = EPOLLIN | flags});
}

/* Otherwise the profile could become descriptor 2, and messages would go into it. */
static void occupy_closed_stdio(void)
{
    int descriptor;

    do
        descriptor = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close_descriptor(&descriptor);
}

void supervisor_init(struct supervisor *supervisor, struct workload *workload,
                     enum supervision style)
{
    struct launch_settings *original = &supervisor->original;

    *supervisor = (struct supervisor){.workload = workload, .style = style, .gate = -1};
    original->withholds_terminal = style == SUPERVISE_BEHIND_VIEW;
    occupy_closed_stdio();

    sigset_t taken = signals_to_take(supervisor);
    sigprocmask(SIG_BLOCK, &taken, &original->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original->child_action);
    choose_interrupting(supervisor, &taken);
    supervisor->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    supervisor->interruptions = signalfd(-1, &supervisor->interrupting, SFD_CLOEXEC);
    supervisor->descriptor = epoll_create1(EPOLL_CLOEXEC);
    watch(supervisor, supervisor->signals, 0);

    getrlimit(RLIMIT_NOFILE, &original->open_files);
    rlim_t most = original->open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = most, .rlim_max = most});
    if (workload->command) {
        /* Orphans come to us, so their time is counted and their memory stays readable under Yama.
         */
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        hook_failures(supervisor);
    }
}

void supervisor_deinit(struct supervisor *supervisor)
{
    supervisor_end_run(supervisor);
    active_supervisor = NULL;
    close_descriptor(&supervisor->descriptor);
    close_descriptor(&supervisor->signals);
    close_descriptor(&supervisor->interruptions);
}

static bool has_attached(const struct supervisor *supervisor)
{
    return supervisor->workload->target.kind == TARGET_PROCESSES ||
           supervisor->style == SUPERVISE_DETACHED;
}

bool supervisor_prepare_run(struct supervisor *supervisor, struct error *error)
{
    struct workload *workload = supervisor->workload;

    getrusage(RUSAGE_CHILDREN, &supervisor->usage_before);
    for (size_t i = 0; has_attached(supervisor) && i < workload->target.pids.count; i++) {
        pid_t pid = (pid_t)workload->target.pids.items[i];
        int descriptor = (int)syscall(SYS_pidfd_open, pid, 0);
        vector_push(&supervisor->attached, {.pid = pid, .descriptor = descriptor});
        watch(supervisor, descriptor, EPOLLONESHOT);
    }
    if (!workload->command)
        return true;
    supervisor->child =
        launch_fork(workload->command, &supervisor->original, &supervisor->gate, error);
    if (supervisor->child < 0)
        return false;
    supervisor->child_is_running = true;
    command_usage_init(&supervisor->command_usage, supervisor->child);
    signal_relay_init(&supervisor->relay, supervisor->child, workload->command);
    if (workload->target.kind == TARGET_COMMAND)
        *vector_slot(&workload->target.pids, 0) = (uint32_t)supervisor->child;
    return true;
}

int supervisor_release(struct supervisor *supervisor, const text_vector *variables,
                       struct error *error)
{
    const struct workload *workload = supervisor->workload;
    int cause = workload->command ? launch_release(&supervisor->gate, variables) : 0;

    supervisor->deadline_ns = workload->duration_ns ? now() + workload->duration_ns : UINT64_MAX;
    return cause ? explain_exec_failure(workload->command[0], cause, error) : 0;
}

static bool has_ended(const struct watched_process *process)
{
    if (process->descriptor < 0)
        return process_has_ended(process->pid);
    return poll(&(struct pollfd){.fd = process->descriptor, .events = POLLIN}, 1, 0) > 0;
}

static void forget_last_attached(struct supervisor *supervisor)
{
    close_descriptor(&vector_last(&supervisor->attached)->descriptor);
    supervisor->attached.count--;
}

bool supervisor_poll(struct supervisor *supervisor)
{
    struct epoll_event woken[16];

    if (has_failed)
        stand_aside();
    epoll_wait(supervisor->descriptor, woken, COUNT_OF(woken), 0);
    handle_signals(supervisor);
    if (!supervisor->child_is_running)
        signal_relay_dismiss(&supervisor->relay);
    while (supervisor->attached.count && has_ended(vector_last(&supervisor->attached)))
        forget_last_attached(supervisor);
    if (now() >= supervisor->deadline_ns ||
        (has_attached(supervisor) && !supervisor->attached.count))
        return true;
    return supervisor->workload->command ? !supervisor->child_is_running
                                         : supervisor->interruption != 0;
}

uint64_t supervisor_next_poll_ns(const struct supervisor *supervisor)
{
    return MIN(now() + POLL_INTERVAL_NS, supervisor->deadline_ns);
}

void supervisor_end_run(struct supervisor *supervisor)
{
    wait_for_command(supervisor);
    handle_signals(supervisor); /* an interruption since the last poll must stop a series */
    signal_relay_deinit(&supervisor->relay);
    command_usage_deinit(&supervisor->command_usage);
    while (supervisor->attached.count)
        forget_last_attached(supervisor);
    vector_deinit(&supervisor->attached);
}

struct rusage supervisor_usage(const struct supervisor *supervisor)
{
    const struct rusage *before = &supervisor->usage_before;
    struct rusage usage;

    getrusage(RUSAGE_CHILDREN, &usage);
    timersub(&usage.ru_utime, &before->ru_utime, &usage.ru_utime);
    timersub(&usage.ru_stime, &before->ru_stime, &usage.ru_stime);
    usage.ru_minflt -= before->ru_minflt;
    usage.ru_majflt -= before->ru_majflt;
    usage.ru_nvcsw -= before->ru_nvcsw;
    usage.ru_nivcsw -= before->ru_nivcsw;
    return usage;
}
