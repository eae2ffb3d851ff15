/* A program may confine itself with seccomp, and be killed for a system call of ours. So before a
 * filter that forbids one takes hold, the library retires for good, here and in all children. */
#include "preload/library.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ABI AUDIT_ARCH_X86_64
#else
#define OWN_ABI AUDIT_ARCH_AARCH64
#endif

#define PATIENCE_MILLISECONDS 1000

WRAPPED(prctl)
WRAPPED(syscall)

static const uint32_t needed_calls[] = {
    SYS_clock_gettime,
    SYS_close,
    SYS_futex,
    SYS_getpid,
    SYS_getppid,
    SYS_getrusage,
    SYS_gettid,
    SYS_kill,
    SYS_madvise,
    SYS_mmap,
    SYS_mprotect,
    SYS_munmap,
    SYS_nanosleep,
    SYS_faccessat,
    SYS_newfstatat,
    SYS_openat,
    SYS_prctl,
    SYS_prlimit64,
    SYS_read,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigqueueinfo,
    SYS_rt_sigreturn,
    SYS_rt_sigtimedwait,
    SYS_rt_tgsigqueueinfo,
    SYS_sigaltstack,
    SYS_tgkill,
    SYS_timer_create,
    SYS_timer_delete,
    SYS_timer_settime,
};

static const uint32_t counters_calls[] = {SYS_perf_event_open, SYS_fcntl, SYS_ioctl};

bool begin_system_calls(void)
{
    atomic_fetch_add(&process.busy_threads, 1);
    if (!process.has_retired)
        return true;
    end_system_calls();
    return false;
}

void end_system_calls(void)
{
    atomic_fetch_sub(&process.busy_threads, 1);
}

/* A verdict that hangs on the arguments, or on an unusual instruction, counts as the worst. */
static uint32_t verdict_on(const struct sock_fprog *program, uint32_t call)
{
    uint32_t value = 0;

    for (size_t at = 0; at < program->len; at++) {
        struct sock_filter step = program->filter[at];
        switch (step.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (step.k > offsetof(struct seccomp_data, arch))
                return SECCOMP_RET_KILL_PROCESS;
            value = step.k == offsetof(struct seccomp_data, nr) ? call : OWN_ABI;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += value == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += value > step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += value >= step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JSET | BPF_K:
            at += value & step.k ? step.jt : step.jf;
            break;
        case BPF_RET | BPF_K:
            return step.k & SECCOMP_RET_ACTION_FULL;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static bool allows_all(const struct sock_fprog *program, const uint32_t *calls, size_t count)
{
    while (count && verdict_on(program, calls[count - 1]) == SECCOMP_RET_ALLOW)
        count--;
    return !count;
}

static bool lets_us_work(const struct sock_fprog *program)
{
    /* If this call fails, only the stacks of fibers are lost. */
    uint32_t on_reading = verdict_on(program, SYS_process_vm_readv);

    return (on_reading == SECCOMP_RET_ALLOW || on_reading == SECCOMP_RET_ERRNO) &&
           allows_all(program, needed_calls, COUNT_OF(needed_calls)) &&
           (!process.channel->counter_count ||
            allows_all(program, counters_calls, COUNT_OF(counters_calls)));
}

static void retire(void)
{
    int saved_errno = errno;

    stop_sampling();
    send_maps(MESSAGE_MAPS);
    atomic_fetch_add(&process.channel->failed_threads, 1);
    process.has_retired = true;
    /* A filter may cover the other threads too. */
    for (int waited = 0; process.busy_threads && waited < PATIENCE_MILLISECONDS; waited++)
        syscall(SYS_nanosleep, &(struct timespec){0, NANOSECONDS / 1000}, NULL);
    stop_all_timers();
    release_signals();
    withdraw_channel(environ);
    errno = saved_errno;
}

/* A call with no filter only asks whether the kernel has seccomp. */
static void prepare_for(bool is_strict, const struct sock_fprog *program)
{
    if ((is_strict || (program && program->filter)) && is_in_own_process() &&
        (is_strict || !lets_us_work(program)))
        retire();
}

/* Like libc's, these two take as many arguments as the kernel does, given or not. */
static void take_arguments(va_list list, long *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        arguments[i] = va_arg(list, long);
}

EXPORTED int prctl(int option, ...)
{
    long given[4];
    va_list list;

    va_start(list, option);
    take_arguments(list, given, COUNT_OF(given));
    va_end(list);
    if (option == PR_SET_SECCOMP)
        prepare_for((int)given[0] == SECCOMP_MODE_STRICT, (const struct sock_fprog *)given[1]);
    return real_prctl()(option, given[0], given[1], given[2], given[3]);
}

EXPORTED long syscall(long number, ...)
{
    long given[6];
    va_list list;

    va_start(list, number);
    take_arguments(list, given, COUNT_OF(given));
    va_end(list);
    if (number == SYS_prctl && (int)given[0] == PR_SET_SECCOMP)
        prepare_for((int)given[1] == SECCOMP_MODE_STRICT, (const struct sock_fprog *)given[2]);
    else if (number == SYS_seccomp && (int)given[0] == SECCOMP_SET_MODE_FILTER)
        prepare_for(false, (const struct sock_fprog *)given[2]);
    else if (number == SYS_seccomp && (int)given[0] == SECCOMP_SET_MODE_STRICT)
        prepare_for(!(int)given[1], NULL);
    return real_syscall()(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
