/* The functions that start and name threads. */
#include "preload/library.h"

#include <pthread.h>
#include <string.h>
#include <threads.h>

/* glibc's two frames above a thread's function fit in this. */
#define ENTRY_FRAMES_ROOM 1024
/* glibc keeps the thread's descriptor at the top of its stack. This is more than that takes. */
#define DESCRIPTOR_ROOM 8192
/* A thread's CPU clock is its ID, inverted, above this many bits. */
#define CLOCK_TYPE_BITS 3

WRAPPED(pthread_create)
WRAPPED(thrd_create)
WRAPPED(pthread_setname_np)

/* Passed to a new thread at the bottom of its signal stack, which spares a call of malloc. */
struct thread_start {
    void *(*function)(void *);
    thrd_start_t c11_function;
    void *argument;
    unsigned slot;
    size_t stack_size;
    uint64_t left_out_of_blanket;
    pid_t parent;
};

static inline __attribute__((always_inline)) struct thread_start begin_thread(void *passed)
{
    struct thread_start start = *(struct thread_start *)passed;

    self.stack.low = (uintptr_t)pthread_self() + DESCRIPTOR_ROOM - start.stack_size;
    self.stack.high = (uintptr_t)__builtin_frame_address(0) + ENTRY_FRAMES_ROOM;
    self.left_out_of_blanket = start.left_out_of_blanket;
    if (begin_system_calls()) {
        send_birth(process.pid, start.parent);
        /* The thread's attributes may have given it a mask. */
        hide_mask();
        adopt_thread(start.slot);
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
    unsigned slot;

    start_library();
    if (!is_in_own_process() || !claim_signal_stack(&slot))
        return NULL;
    struct thread_start *start = signal_stack_of(slot).ss_sp;
    *start = (struct thread_start){.argument = argument,
                                   .slot = slot,
                                   .stack_size = stack_size_of(attributes),
                                   .left_out_of_blanket = self.left_out_of_blanket,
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
        release_signal_stack(start->slot);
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
        release_signal_stack(start->slot);
    return result;
}

void send_own_name(void)
{
    if (is_in_own_process())
        message_send(message_begin_described(MESSAGE_NAME));
}

EXPORTED int pthread_setname_np(pthread_t thread, const char *name)
{
    clockid_t clock = 0;
    /* Asked first, since a detached thread may be gone once it has its name. */
    bool is_known = is_in_own_process() && pthread_getcpuclockid(thread, &clock) == 0;
    int failure = real_pthread_setname_np()(thread, name);
    struct message *message = is_known && !failure ? message_begin(MESSAGE_NAME, 0) : NULL;

    if (message) {
        message->tid = (uint32_t) ~(clock >> CLOCK_TYPE_BITS);
        memcpy(message->name, name, strlen(name) % THREAD_NAME_SIZE);
        message_send(message);
    }
    return failure;
}
