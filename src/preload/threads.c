/* Takes each thread into the library's care, and lets it go at its end. */
#include "preload/library.h"

#include <pthread.h>

#define LARGEST_MAIN_STACK ((rlim_t)1 << 30)
/* glibc keeps the values of so many keys in the thread's descriptor, and allocates for the rest. */
#define KEYS_WITHOUT_MALLOC 32

extern void *__libc_stack_end;

_Thread_local struct thread_state self __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;
static _Thread_local pid_t tid_at_fork __attribute__((tls_model("initial-exec")));

static void end_thread(void *unused)
{
    /* Go last, so that the program's own destructors are sampled. */
    if (++self.exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1 &&
        pthread_setspecific(exit_key, unused) == 0)
        return;
    if (!begin_system_calls())
        return;
    if (self.tid && is_in_own_process()) {
        stop_sampling();
        if (is_beside_perf())
            note_length_of_thread();
        message_send(message_begin_described(MESSAGE_THREAD_END));
    }
    self.tid = 0;
    remove_signal_stack();
    end_system_calls();
}

void adopt_thread(unsigned slot)
{
    self.tid = own_tid();
    self.slot = slot;
    if (process.takes_cpu_samples)
        install_signal_stack();
    else
        release_signal_stack(slot);
    pthread_setspecific(exit_key, &self);
    start_sampling();
}

void adopt_interrupted_thread(ucontext_t *context)
{
    unsigned slot;

    if (self.tid || self.exit_rounds || exit_key >= KEYS_WITHOUT_MALLOC || !is_in_own_process() ||
        !claim_signal_stack(&slot))
        return;
    /* Only the top is known: glibc keeps the thread's descriptor there. */
    self.stack.low = self.stack.high = (uintptr_t)pthread_self();
    adopt_thread(slot);
    /* The handler's return would put the old signal stack back. */
    system_call(SYS_sigaltstack, NULL, &context->uc_stack);
}

pid_t before_fork(void)
{
    return is_in_own_process() ? self.tid : 0;
}

void after_fork_in_child(pid_t forking_tid)
{
    pid_t parent = process.pid;

    if (!forking_tid)
        return;
    process.busy_threads = 0;
    forget_sampling();
    bool is_in_new_pid_namespace = system_call(SYS_getppid) == 0;
    if (!process.channel->follows_children || is_in_new_pid_namespace) {
        release_signals();
        remove_signal_stack();
        self.tid = 0;
        process.channel = NULL;
        tell_wrappers(OCCASION_FORK);
        return;
    }
    process.pid = self.tid = own_pid();
    send_birth(parent, forking_tid);
    tell_wrappers(OCCASION_FORK);
    start_sampling();
}

static void before_libc_fork(void)
{
    tid_at_fork = before_fork();
}

static void after_libc_fork_in_child(void)
{
    after_fork_in_child(tid_at_fork);
}

void adopt_main_thread(void)
{
    struct rlimit limit = {0};
    unsigned slot;

    if (pthread_key_create(&exit_key, end_thread) != 0 || !claim_signal_stack(&slot)) {
        process.channel = NULL;
        return;
    }
    system_call(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    /* The arguments and environment above it count against the limit, and may take a quarter. */
    rlim_t depth =
        (limit.rlim_cur < LARGEST_MAIN_STACK ? limit.rlim_cur : LARGEST_MAIN_STACK) / 4 * 3;
    self.stack.high = (uintptr_t)__libc_stack_end + 2 * sizeof(void *);
    self.stack.low = self.stack.high - depth;

    claim_signals();
    hide_mask();
    pthread_atfork(before_libc_fork, NULL, after_libc_fork_in_child);
    send_maps(MESSAGE_PROGRAM);
    adopt_thread(slot);
}
