#include "target/launch.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const int forwarded_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/* Otherwise the profile could become descriptor 2, and messages would go into it. */
static void occupy_closed_stdio(void)
{
    int descriptor;

    do
        descriptor = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close_descriptor(&descriptor);
}

void supervisor_init(struct supervisor *supervisor)
{
    struct sigaction by_default = {.sa_handler = SIG_DFL};
    sigset_t watched;

    *supervisor = (struct supervisor){.gate = -1};
    occupy_closed_stdio();
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(forwarded_signals); i++)
        sigaddset(&watched, forwarded_signals[i]);
    supervisor->signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    /* These two would end Sonde at a failed write, and leave the command unwatched. */
    sigaddset(&watched, SIGPIPE);
    sigaddset(&watched, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &watched, &supervisor->original_mask);
    sigaction(SIGCHLD, &by_default, &supervisor->original_child_action);

    getrlimit(RLIMIT_NOFILE, &supervisor->original_files);
    rlim_t most = supervisor->original_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
}

void supervisor_deinit(struct supervisor *supervisor)
{
    bool is_waiting = supervisor->gate >= 0;

    close_descriptor(&supervisor->gate);
    close_descriptor(&supervisor->signals);
    if (supervisor->child > 0 && !supervisor->child_has_ended)
        waitpid(supervisor->child, is_waiting ? NULL : &supervisor->wait_status, 0);
}

static _Noreturn void become_command(const struct supervisor *supervisor, int channel,
                                     char *const *command)
{
    char_vector settings = {0};

    /* The message is the settings, each with its terminator, and one more terminator. */
    if (!read_rest(channel, SIZE_MAX, &settings) || !settings.count)
        _exit(EXIT_OWN_FAILURE);
    for (char *setting = settings.items; *setting; setting += strlen(setting) + 1)
        putenv(setting);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && supervisor->withholds_terminal;
         stream++) {
        if (isatty(stream))
            dup2(open("/dev/null", O_RDWR | O_CLOEXEC), stream);
    }
    setrlimit(RLIMIT_NOFILE, &supervisor->original_files);
    sigaction(SIGCHLD, &supervisor->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &supervisor->original_mask, NULL);
    execvp(command[0], command);

    int cause = errno;
    write_all(channel, &cause, sizeof cause);
    _exit(EXIT_CANNOT_RUN);
}

bool supervisor_fork(struct supervisor *supervisor, char *const *command, struct error *error)
{
    int ends[2];

    /* Orphans come to us, so their time is counted and their memory stays readable under Yama. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, "cannot start the command: %s", strerror(errno));
    AUTO_CLOSE int childs_end = ends[1];
    supervisor->child_has_ended = false;
    supervisor->child = fork();
    if (supervisor->child == 0) {
        close(ends[0]);
        become_command(supervisor, childs_end, command);
    }
    if (supervisor->child < 0) {
        close_descriptor(&ends[0]);
        return fail(error, "cannot start the command: %s", strerror(errno));
    }
    supervisor->gate = ends[0];
    return true;
}

int supervisor_release(struct supervisor *supervisor, char *const *command,
                       const text_vector *settings, struct error *error)
{
    AUTO_CLOSE int gate = supervisor->gate;
    int cause = 0;

    supervisor->gate = -1;
    vector_each (setting, settings)
        write_all(gate, *setting, strlen(*setting) + 1);
    write_all(gate, "", 1);
    shutdown(gate, SHUT_WR);
    if (TEMP_FAILURE_RETRY(read(gate, &cause, sizeof cause)) != sizeof cause)
        return 0;

    waitpid(supervisor->child, NULL, 0);
    supervisor->child_has_ended = true;
    return explain_exec_failure(command[0], cause, error);
}

int explain_exec_failure(const char *name, int cause, struct error *error)
{
    AUTO_FREE char *found = find_program(name);

    /* A folder in PATH that cannot be searched turns "not found" into "permission denied". */
    if (!found && (cause == ENOENT || cause == EACCES)) {
        bool is_here = access(name, X_OK) == 0;
        error_set(error, "cannot run %s: no such command in PATH%s%s", name,
                  is_here ? "; for the file in this folder, write ./" : "", is_here ? name : "");
        return EXIT_NOT_FOUND;
    }
    error_set(error, "cannot run %s: %s", name, strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void supervisor_leave_pipes(void)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (nothing >= 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
    }
}

static void reap(struct supervisor *supervisor)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == supervisor->child) {
            supervisor->child_has_ended = true;
            supervisor->wait_status = status;
        }
    }
}

/* The terminal signals the whole foreground group, and so has reached the command already. A
 * hang-up goes to the session's leader alone. */
static bool was_sent_to_us_alone(const struct supervisor *supervisor,
                                 const struct signalfd_siginfo *signal)
{
    if (signal->ssi_code == SI_KERNEL)
        return signal->ssi_signo == SIGHUP && getsid(0) == getpid();
    return (pid_t)signal->ssi_pid != supervisor->child;
}

void supervisor_poll(struct supervisor *supervisor)
{
    struct signalfd_siginfo signal;

    while (read(supervisor->signals, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD) {
            reap(supervisor);
            continue;
        }
        supervisor->was_interrupted = true;
        if (supervisor->child && !supervisor->child_has_ended &&
            was_sent_to_us_alone(supervisor, &signal))
            kill(supervisor->child, (int)signal.ssi_signo);
    }
}

char *find_program(const char *name)
{
    const char *search_path = getenv("PATH");
    AUTO_FREE char *folders = copy_text(search_path ? search_path : "/bin:/usr/bin");
    struct stat status;

    if (strchr(name, '/'))
        return copy_text(name);
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        char *path = format_text("%s/%s", *folder ? folder : ".", name);
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}
