/* The exec family. Sampling stops for the call, since a timer's signal must not outlive its
 * handler. */
#include "preload/library.h"

#include <stdarg.h>
#include <unistd.h>

WRAPPED(execve)
WRAPPED(execvpe)
WRAPPED(fexecve)

static int execveat_by_number(int folder, const char *path, char *const arguments[],
                              char *const environment[], int flags)
{
    return (int)syscall(SYS_execveat, folder, path, arguments, environment, flags);
}

WRAPPED_SINCE(34, execveat, execveat_by_number)

static int replace_program(const struct launch *launch)
{
    if (process.has_retired || (!process.channel && !process.is_only_providing))
        return launch->make(launch, launch->environment);

    pid_t pid = own_pid();
    bool is_own = is_in_own_process();
    bool is_followed = wants_to_follow(pid);
    struct loadability check = {.cause = SKIP_NOT_STARTED};

    if (is_followed)
        check = check_launch(launch);
    /* Programs try one folder of PATH after another, so this is mostly a call that will fail. */
    bool is_expected_to_run = check.cause != SKIP_NOT_FOUND;
    /* The library in a vfork child's program will speak for itself. */
    bool is_announced = is_followed && is_expected_to_run && (is_own || check.cause);
    if (is_own && self.tid)
        stop_sampling();
    if (is_own && is_expected_to_run) {
        tell_wrappers(OCCASION_EXEC);
        send_maps(MESSAGE_MAPS);
    }
    if (is_announced)
        send_exec(MESSAGE_EXEC, pid, launch, check.cause);
    reveal_actions();
    reveal_mask();

    int result = make_launch(launch, &check);

    if (is_announced)
        send_exec(MESSAGE_EXEC_FAILED, pid, launch, check.cause);
    if (is_own) {
        claim_signals();
        hide_mask();
    }
    if (is_own && self.tid)
        start_sampling();
    return result;
}

static int make_execve(const struct launch *launch, char *const *environment)
{
    return (launch->is_searched ? real_execvpe() : real_execve())(launch->path, launch->arguments,
                                                                  environment);
}

static int make_fexecve(const struct launch *launch, char *const *environment)
{
    return real_fexecve()(launch->folder, launch->arguments, environment);
}

static int make_execveat(const struct launch *launch, char *const *environment)
{
    const int *flags = launch->context;

    return real_execveat()(launch->folder, launch->path, launch->arguments, environment, *flags);
}

static int exec_by_name(const char *path, bool is_searched, char *const *arguments,
                        char *const *environment)
{
    return replace_program(&(struct launch){.path = path,
                                            .arguments = arguments,
                                            .environment = environment,
                                            .folder = AT_FDCWD,
                                            .is_searched = is_searched,
                                            .make = make_execve});
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return exec_by_name(path, false, arguments, environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return exec_by_name(name, true, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return exec_by_name(path, false, arguments, environ);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return exec_by_name(name, true, arguments, environ);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    return replace_program(&(struct launch){.path = "",
                                            .arguments = arguments,
                                            .environment = environment,
                                            .folder = descriptor,
                                            .make = make_fexecve});
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags)
{
    return replace_program(&(struct launch){.path = path,
                                            .arguments = arguments,
                                            .environment = environment,
                                            .folder = folder,
                                            .make = make_execveat,
                                            .context = &flags});
}

static int exec_list(const char *path, bool is_searched, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counted;

    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec_by_name(path, is_searched, arguments,
                        has_environment ? va_arg(rest, char *const *) : environ);
}

#define LIST_FORM(name, is_searched, has_environment)                                              \
    EXPORTED int name(const char *path, const char *first, ...)                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(path, is_searched, first, rest, has_environment);                   \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_FORM(execl, false, false)
LIST_FORM(execle, false, true)
LIST_FORM(execlp, true, false)
