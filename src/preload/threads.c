#include "preload/library.h"

#include <errno.h>
#include <pthread.h>
#include <threads.h>
#include <unistd.h>

/* glibc's two frames above a thread's function fit in this. */
#define ENTRY_FRAMES_ROOM 1024
/* glibc keeps the thread's descriptor at the top of its stack. This is more than that takes. */
#define DESCRIPTOR_ROOM 8192
#define LARGEST_MAIN_STACK ((rlim_t)1 << 30)

WRAPPED(pthread_create)
WRAPPED(thrd_create)

extern void *__libc_stack_end;

_Thread_local struct thread_state self __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;
static _Thread_local pid_t forking_tid __attribute__((tls_model("initial-exec")));

/* Passed to a new thread at the bottom of its signal stack, which spares a call of malloc. */
struct thread_start {
    void *(*function)(void *);
    thrd_start_t c11_function;
    void *argument;
    stack_t signal_stack;
    size_t stack_size;
    uint64_t hidden_blocked;
    pid_t parent;
};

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
        send_plain(MESSAGE_THREAD_END, 0, 0);
    }
    self.tid = 0;
    remove_signal_stack();
    end_system_calls();
}

static void adopt(const stack_t *signal_stack, uint64_t hidden_blocked)
{
    self.tid = gettid();
    install_signal_stack(signal_stack);
    hide_blocked_signals(hidden_blocked);
    pthread_setspecific(exit_key, &self);
}

static inline __attribute__((always_inline)) struct thread_start begin_thread(void *passed)
{
    struct thread_start start = *(struct thread_start *)passed;
    uintptr_t descriptor = (uintptr_t)pthread_self();
    uintptr_t high = (uintptr_t)__builtin_frame_address(0) + ENTRY_FRAMES_ROOM;

    self.stack = (struct address_span){descriptor + DESCRIPTOR_ROOM - start.stack_size, high};
    if (begin_system_calls()) {
        adopt(&start.signal_stack, start.hidden_blocked);
        send_plain(MESSAGE_BIRTH, process.pid, start.parent);
        start_sampling();
        end_system_calls();
    }
    return start;
}

static void *run_thread(void *passed)
{
    struct thread_start start = begin_thread(passed);

    return start.function(start.argument);
}

static int run_c11_thread(void *passed)
{
    struct thread_start start = begin_thread(passed);

    return start.c11_function(start.argument);
}

static size_t stack_size_of(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;

    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &size);
    pthread_attr_destroy(&defaults);
    return size;
}

/* NULL if the thread will not be sampled. */
static struct thread_start *prepare_thread(const pthread_attr_t *attributes, void *argument)
{
    int saved_errno = errno;
    stack_t signal_stack;

    start_library();
    bool is_sampled = is_in_own_process() && map_signal_stack(&signal_stack);
    errno = saved_errno;
    if (!is_sampled)
        return NULL;
    struct thread_start *start = signal_stack.ss_sp;
    *start = (struct thread_start){.argument = argument,
                                   .signal_stack = signal_stack,
                                   .stack_size = stack_size_of(attributes),
                                   .hidden_blocked = self.hidden_blocked,
                                   .parent = self.tid};
    return start;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*function)(void *), void *argument)
{
    struct thread_start *start = prepare_thread(attributes, argument);

    if (!start)
        return real_pthread_create()(thread, attributes, function, argument);
    start->function = function;
    int failure = real_pthread_create()(thread, attributes, run_thread, start);
    if (failure)
        unmap_signal_stack(&start->signal_stack);
    return failure;
}

/* libc's does not go through pthread_create's symbol. */
EXPORTED int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    struct thread_start *start = prepare_thread(NULL, argument);

    if (!start)
        return real_thrd_create()(thread, function, argument);
    start->c11_function = function;
    int result = real_thrd_create()(thread, run_c11_thread, start);
    if (result != thrd_success)
        unmap_signal_stack(&start->signal_stack);
    return result;
}

static void before_fork(void)
{
    forking_tid = is_in_own_process() ? self.tid : 0;
}

static void in_forked_child(void)
{
    int saved_errno = errno;
    pid_t parent = process.pid;

    if (!forking_tid)
        return;
    process.busy_threads = 0;
    forget_sampling();
    self.tid = 0;
    if (!process.channel->follows_children) {
        reveal_signals();
    } else if (getppid() == 0) { /* the parent is in another PID namespace */
        atomic_fetch_add(&process.channel->failed_threads, 1);
        reveal_signals();
        process.channel = NULL;
    } else {
        process.pid = self.tid = getpid();
        send_plain(MESSAGE_BIRTH, parent, forking_tid);
        start_sampling();
    }
    errno = saved_errno;
}

void adopt_main_thread(void)
{
    struct rlimit limit = {0};
    stack_t signal_stack;

    if (pthread_key_create(&exit_key, end_thread) != 0 || !map_signal_stack(&signal_stack)) {
        process.channel = NULL;
        return;
    }
    getrlimit(RLIMIT_STACK, &limit);
    uintptr_t high = (uintptr_t)__libc_stack_end + 2 * sizeof(void *);
    /* The arguments and environment above it count against the limit, and may take a quarter. */
    rlim_t depth =
        (limit.rlim_cur < LARGEST_MAIN_STACK ? limit.rlim_cur : LARGEST_MAIN_STACK) / 4 * 3;
    self.stack = (struct address_span){high - depth, high};

    claim_signals();
    adopt(&signal_stack, 0);
    pthread_atfork(before_fork, NULL, in_forked_child);
    send_maps(MESSAGE_PROGRAM);
    start_sampling();
}
