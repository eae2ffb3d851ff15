/* For a library that was preloaded by hand: starts a recorder that is nobody's child. */
#include "preload/library.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define RECORDER_FROM_LIBRARY "../bin/sonde"
#define LIVENESS_CHECK_NS 100000000

/* A fork that runs no handlers and, for the first one, sends the program no SIGCHLD. */
static pid_t quiet_fork(void)
{
    return (pid_t)system_call(SYS_clone);
}

static _Noreturn void become_recorder(char *const *arguments, int reply)
{
    char **preloads = (char **)find_setting(environ, PRELOAD_VARIABLE);
    int nothing = open("/dev/null", O_RDONLY);

    if (preloads)
        *preloads = PRELOAD_VARIABLE "=";
    setsid();
    if (reply == STDOUT_FILENO)
        fcntl(reply, F_SETFD, 0);
    dup2(reply, STDOUT_FILENO);
    dup2(nothing, STDIN_FILENO);
    close_from(STDERR_FILENO + 1);
    int cause = -(int)system_call(SYS_execve, arguments[0], arguments, environ);
    dprintf(STDERR_FILENO, "sonde: cannot run %s: %s; the program runs unprofiled\n", arguments[0],
            strerror(cause));
    for (;;)
        system_call(SYS_exit_group, 1);
}

static void ask_for_channel(char *const *arguments, char *path, size_t room)
{
    int reply[2];

    if (pipe2(reply, O_CLOEXEC) != 0)
        return;
    pid_t go_between = quiet_fork();
    if (go_between == 0) {
        if (quiet_fork() == 0)
            become_recorder(arguments, reply[1]);
        system_call(SYS_exit_group, 0);
    }
    close(reply[1]);
    if (go_between > 0) {
        TEMP_FAILURE_RETRY(waitpid(go_between, NULL, __WALL));
        if (TEMP_FAILURE_RETRY(read(reply[0], path, room - 1)) < 0)
            *path = '\0';
    }
    close(reply[0]);
}

/* setenv would call malloc. */
static void add_setting(char *setting)
{
    size_t count = count_settings(environ);
    char **extended = map_memory((count + 2) * sizeof *extended, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1);

    if (!extended)
        return;
    memcpy(extended, environ, count * sizeof *extended);
    extended[count] = setting;
    environ = extended;
}

void start_detached_recorder(void)
{
    static char sampling[] = SAMPLING_VARIABLE "=1";
    char *channel_path = process.channel_setting + sizeof CHANNEL_VARIABLE;
    char library[PATH_MAX];
    char recorder[PATH_MAX + sizeof RECORDER_FROM_LIBRARY];
    char pid[16];

    if (!realpath(process.library_path, library))
        return;
    *strrchr(library, '/') = '\0';
    snprintf(recorder, sizeof recorder, "%s/%s", library, RECORDER_FROM_LIBRARY);
    snprintf(pid, sizeof pid, "%d", own_pid());
    char *const arguments[] = {recorder, SERVE_COMMAND, pid, process.library_path, NULL};
    ask_for_channel(arguments, channel_path,
                    sizeof process.channel_setting - sizeof CHANNEL_VARIABLE);
    if (*channel_path)
        add_setting(sampling);
}

/* Where nothing reaps orphans, a dead recorder keeps its pid, but not its descriptors. */
static bool recorder_is_alive(void)
{
    const char *path = process.channel_setting + sizeof CHANNEL_VARIABLE;

    return system_call(SYS_faccessat, AT_FDCWD, path, F_OK) != -ENOENT &&
           system_call(SYS_kill, process.channel->recorder_pid, 0) == 0;
}

void wait_for_detached_recorder(int status)
{
    struct channel *channel = process.channel;
    struct timespec interval = {.tv_nsec = LIVENESS_CHECK_NS};

    system_call(SYS_getrusage, RUSAGE_SELF, &channel->root_usage[0]);
    system_call(SYS_getrusage, RUSAGE_CHILDREN, &channel->root_usage[1]);
    channel->root_status = W_EXITCODE(status & 0xff, 0);
    channel->root_has_ended = true;
    while (!channel->is_closed && recorder_is_alive())
        system_call(SYS_futex, &channel->is_closed, FUTEX_WAIT, 0, &interval, NULL, 0);
}
