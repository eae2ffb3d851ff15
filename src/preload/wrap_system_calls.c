/* The functions through which a program makes system calls of its own choosing. Some of those copy
 * the process without running fork's handlers, run a program, rename a thread or install a seccomp
 * filter. */
#include "preload/library.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A child with any of these is no plain copy of the process. */
#define UNLIKE_FORK (CLONE_VM | CLONE_SETTLS | CLONE_THREAD)

WRAPPED(prctl)
WRAPPED(syscall)
WRAPPED(clone)

/* Like libc's, these functions take as many arguments as the kernel does, given or not. */
#define TAKE_ARGUMENTS(given, last_named)                                                          \
    do {                                                                                           \
        va_list list;                                                                              \
        va_start(list, last_named);                                                                \
        for (size_t i = 0; i < COUNT_OF(given); i++)                                               \
            (given)[i] = va_arg(list, long);                                                       \
        va_end(list);                                                                              \
    } while (0)

static void before_prctl(int option, const long *given)
{
    if (option == PR_SET_SECCOMP)
        prepare_for_seccomp((int)given[0] == SECCOMP_MODE_STRICT,
                            (const struct sock_fprog *)given[1]);
}

EXPORTED int prctl(int option, ...)
{
    long given[4];

    TAKE_ARGUMENTS(given, option);
    before_prctl(option, given);
    int result = real_prctl()(option, given[0], given[1], given[2], given[3]);
    if (option == PR_SET_NAME)
        send_own_name();
    return result;
}

static bool may_fork(long number)
{
#ifdef SYS_fork
    if (number == SYS_fork)
        return true;
#endif
    return number == SYS_clone || number == SYS_clone3;
}

/* clone3's flags are read only once the kernel has found their address good. */
static bool was_like_fork(long number, long first_argument)
{
    if (number == SYS_clone3)
        return !(*(const uint64_t *)first_argument & UNLIKE_FORK);
    return number != SYS_clone || !(first_argument & UNLIKE_FORK);
}

EXPORTED long syscall(long number, ...)
{
    long given[6];

    TAKE_ARGUMENTS(given, number);
    if (number == SYS_execve && is_in_own_process())
        return execve((const char *)given[0], (char *const *)given[1], (char *const *)given[2]);
    if (number == SYS_prctl)
        before_prctl((int)given[0], given + 1);
    else if (number == SYS_seccomp && (int)given[0] == SECCOMP_SET_MODE_FILTER)
        prepare_for_seccomp(false, (const struct sock_fprog *)given[2]);
    else if (number == SYS_seccomp && (int)given[0] == SECCOMP_SET_MODE_STRICT)
        prepare_for_seccomp(!(int)given[1], NULL);
    if (number != SYS_prctl && !may_fork(number) && !count_system_call)
        return real_syscall()(number, given[0], given[1], given[2], given[3], given[4], given[5]);

    pid_t forking_tid = may_fork(number) ? before_fork() : 0;
    long result =
        real_syscall()(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (number == SYS_prctl && (int)given[0] == PR_SET_NAME)
        send_own_name();
    else if (forking_tid && result == 0 && was_like_fork(number, given[0]))
        after_fork_in_child(forking_tid);
    else if (count_system_call)
        count_system_call(number, given, result, __builtin_return_address(0));
    return result;
}

struct clone_start {
    int (*function)(void *);
    void *argument;
    pid_t forking_tid;
};

static int run_clone(void *passed)
{
    const struct clone_start *start = passed;

    after_fork_in_child(start->forking_tid);
    int status = start->function(start->argument);
    end_process(status, NULL);
    return status;
}

EXPORTED int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
    struct clone_start start = {.function = function, .argument = argument};
    long given[3];

    TAKE_ARGUMENTS(given, argument);
    start.forking_tid = flags & UNLIKE_FORK ? 0 : before_fork();
    if (!start.forking_tid)
        return real_clone()(function, stack, flags, argument, given[0], given[1], given[2]);
    return real_clone()(run_clone, stack, flags, &start, given[0], given[1], given[2]);
}

static pid_t fork_by_number(void)
{
    return (pid_t)real_syscall()(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

WRAPPED_SINCE(34, _Fork, fork_by_number)

EXPORTED pid_t _Fork(void)
{
    pid_t forking_tid = before_fork();
    pid_t child = real__Fork()();

    if (child == 0)
        after_fork_in_child(forking_tid);
    return child;
}
