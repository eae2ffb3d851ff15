/* A program may confine itself with seccomp, and be killed for a system call of ours. So before a
 * filter that forbids one takes hold, the library retires for good, here and in all children. */
#include "preload/library.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#if defined(__x86_64__)
#define OWN_ABI AUDIT_ARCH_X86_64
#else
#define OWN_ABI AUDIT_ARCH_AARCH64
#endif

#define PATIENCE_MS 1000

static const uint32_t needed_calls[] = {
    SYS_clock_gettime,
    SYS_close,
    SYS_fgetxattr,
    SYS_fstatfs,
    SYS_futex,
    SYS_getegid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getuid,
    SYS_getpid,
    SYS_getppid,
    SYS_getrusage,
    SYS_gettid,
    SYS_kill,
    SYS_madvise,
    SYS_mmap,
    SYS_munmap,
    SYS_nanosleep,
    SYS_faccessat,
    SYS_newfstatat,
    SYS_openat,
    SYS_prctl,
    SYS_prlimit64,
    SYS_pread64,
    SYS_read,
    SYS_readlinkat,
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
    bool uses_perf_events =
        process.channel->counter_count || (is_beside_perf() && process.takes_cpu_samples);

    return (on_reading == SECCOMP_RET_ALLOW || on_reading == SECCOMP_RET_ERRNO) &&
           allows_all(program, needed_calls, COUNT_OF(needed_calls)) &&
           (!uses_perf_events || allows_all(program, counters_calls, COUNT_OF(counters_calls)));
}

static void retire(void)
{
    const struct timespec millisecond = {.tv_nsec = SECOND_NS / 1000};

    stop_sampling();
    send_maps(MESSAGE_MAPS);
    send_giving_up(SKIP_SANDBOXED);
    process.has_retired = true;
    /* A filter may cover the other threads too. */
    for (int waited_ms = 0; process.busy_threads && waited_ms < PATIENCE_MS; waited_ms++)
        system_call(SYS_nanosleep, &millisecond, NULL);
    stop_all_timers();
    release_signals();
}

/* A call with no filter only asks whether the kernel has seccomp. */
void prepare_for_seccomp(bool is_strict, const struct sock_fprog *filter)
{
    if (!is_strict && (!filter || !filter->filter))
        return;
    process.is_only_providing = false;
    if (is_in_own_process() && (is_strict || !lets_us_work(filter)))
        retire();
}
