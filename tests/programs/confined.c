/* Programs that confine themselves with seccomp, and die of any system call but their own. */
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define LONG_WHILE 100000000
#define VERDICT(call, verdict)                                                                     \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define FORBID(call) VERDICT(call, SECCOMP_RET_KILL_PROCESS)

SPINNER(spin)

static void confine(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        FORBID(rt_sigreturn),
        FORBID(clock_gettime),
        FORBID(getpid),
        FORBID(gettid),
        FORBID(getppid),
        FORBID(prctl),
        FORBID(sigaltstack),
        FORBID(timer_create),
        FORBID(timer_delete),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void *burn(void *unused)
{
    BURN(LONG_WHILE);
    return unused;
}

static void never_called(int signal)
{
    _exit(signal);
}

SCENARIO(strict)
{
    spin(100);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    burn(NULL);
    syscall(SYS_exit, 0);
}

SCENARIO(with_threads)
{
    pthread_t threads[3];

    signal(SIGURG, never_called);
    threads[0] = start_thread_with(burn, NULL);
    spin(100);
    threads[1] = start_thread_with(burn, NULL);
    confine();
    threads[2] = start_thread_with(burn, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

SCENARIO(with_children)
{
    int status;

    spin(100);
    confine();
    if (fork() == 0) {
        burn(NULL);
        execl("/proc/self/exe", "confined", "just_burns", NULL);
        _exit(1);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

SCENARIO(just_burns)
{
    pthread_join(start_thread_with(burn, NULL), NULL);
}

/* Libraries ask in these ways whether the kernel has seccomp. */
SCENARIO(only_asks)
{
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) < 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0);
    spin(200);
}

MAIN(ENTRY(strict), ENTRY(with_threads), ENTRY(with_children), ENTRY(just_burns), ENTRY(only_asks))
