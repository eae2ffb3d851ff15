#include "target/launch.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_command(char *const *command, const struct launch_settings *settings,
                                     int gate)
{
    char_vector variables = {0};

    /* The message is the variables, each with its terminator, and one more terminator. */
    if (!read_rest(gate, SIZE_MAX, &variables) || !variables.count)
        _exit(EXIT_OWN_FAILURE);
    for (char *variable = variables.items; *variable; variable += strlen(variable) + 1)
        putenv(variable);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (settings->withholds_terminal && isatty(stream))
            dup2(open("/dev/null", O_RDWR | O_CLOEXEC), stream);
    }
    setrlimit(RLIMIT_NOFILE, &settings->open_files);
    sigaction(SIGCHLD, &settings->child_action, NULL);
    sigprocmask(SIG_SETMASK, &settings->mask, NULL);
    execvp(command[0], command);

    int cause = errno;
    write_all(gate, &cause, sizeof cause);
    _exit(EXIT_CANNOT_RUN);
}

pid_t launch_fork(char *const *command, const struct launch_settings *settings, int *gate,
                  struct error *error)
{
    int ends[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;

    if (child == 0) {
        close(ends[0]);
        become_command(command, settings, ends[1]);
    }
    close_descriptor(&ends[1]);
    if (child < 0) {
        error_set(error, "cannot start the command: %s", strerror(errno));
        close_descriptor(&ends[0]);
    }
    *gate = ends[0];
    return child;
}

int launch_release(int *gate, const text_vector *variables)
{
    int cause = 0;

    vector_each (variable, variables)
        write_all(*gate, *variable, strlen(*variable) + 1);
    write_all(*gate, "", 1);
    shutdown(*gate, SHUT_WR);
    bool has_failed = TEMP_FAILURE_RETRY(read(*gate, &cause, sizeof cause)) == sizeof cause;
    close_descriptor(gate);
    return has_failed ? cause : 0;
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

void leave_pipes(void)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (nothing >= 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
    }
}

void raise_by_default(int number)
{
    struct sigaction action;
    sigset_t mask;
    sigset_t raised;

    sigemptyset(&raised);
    sigaddset(&raised, number);
    bool has_action = sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &action) == 0;
    raise(number);
    sigprocmask(SIG_UNBLOCK, &raised, &mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (has_action)
        sigaction(number, &action, NULL);
}

int end_like_command(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* our core would replace the command's */
    raise_by_default(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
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
