/* libsonde.so: samples the threads of the program that it is loaded into, and sends their registers
 * and stacks to the recorder. It uses libc alone, holds no descriptor and never calls malloc.
 * Unless noted, its functions are async-signal-safe. */
#pragma once

#include "channel/channel.h"

#include <dlfcn.h>
#include <limits.h>
#include <stddef.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NANOSECONDS 1000000000ULL

/* Declares the function that one of ours wraps. Each is looked up at load time, since dlsym is not
 * async-signal-safe, or on first use if another library's constructor gets there first. */
#define WRAPPED(name)                                                                              \
    static __typeof__(name) *real_##name(void)                                                     \
    {                                                                                              \
        static void *_Atomic address;                                                              \
        if (!address)                                                                              \
            address = dlsym(RTLD_NEXT, #name);                                                     \
        return (__typeof__(name) *)address;                                                        \
    }                                                                                              \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        real_##name();                                                                             \
    }

struct process_state {
    struct channel *channel; /* NULL while the library is doing nothing */
    pid_t pid;               /* differs from getpid() in a vfork child, which shares this memory */
    atomic_bool is_paused;
    atomic_bool has_retired; /* it must make no system call of its own */
    atomic_uint busy_threads;
    char library_path[PATH_MAX];
    char channel_setting[64];
};

struct address_span {
    uintptr_t low;
    uintptr_t high;
};

struct counter;

struct thread_state {
    pid_t tid; /* zero unless the thread is being sampled */
    struct address_span stack;
    stack_t own_signal_stack;
    stack_t programs_signal_stack;
    uint64_t hidden_blocked; /* our signals that the program believes it has blocked */

    int timer;
    atomic_int *timer_entry;
    int timer_signal; /* zero if there is no timer */
    uint64_t sampled_until;
    uint64_t user_time;
    uint32_t sample_count;
    struct counter *counters;
    unsigned exit_rounds;
};

extern struct process_state process;
extern _Thread_local struct thread_state self __attribute__((tls_model("initial-exec")));

/* startup.c */

/* Not signal-safe. Does its work once. */
void start_library(void);
/* False too once the library has retired. */
bool is_in_own_process(void);
/* The entry "NAME=..." of an environment, or NULL. Shells replace getenv with their own. */
char *const *find_setting(char *const *environment, const char *name);
size_t count_settings(char *const *environment);

/* detach.c. Not signal-safe. */

/* Starts a recorder for this process and puts its channel in the environment. */
void start_detached_recorder(void);
void wait_for_detached_recorder(int status);

/* send.c */

uint64_t read_clock(clockid_t clock);
/* NULL if there is no room. */
struct message *message_begin(enum message_kind kind, size_t payload_size);
void message_send(struct message *message);
/* A message with the thread's name and times and nothing else. */
void send_plain(enum message_kind kind, pid_t other_pid, pid_t other_tid);
void send_maps(enum message_kind kind);

/* signals.c */

void claim_signals(void);
int timer_signal(void);
int counter_signal(void);
/* Takes a new thread's or program's real signal mask as the one that the program believes in. */
void hide_blocked_signals(uint64_t inherited);
/* Makes the kernel's state what the program believes, for an exec; and takes that back. */
void reveal_signals(void);
/* Gives the signals back to the program for good. */
void release_signals(void);

/* signal_stack.c */

bool map_signal_stack(stack_t *stack);
void unmap_signal_stack(const stack_t *stack);
void install_signal_stack(const stack_t *stack);
void remove_signal_stack(void);

/* sampler.c */

void start_sampling(void);
void stop_sampling(void);
/* Of every thread, once none is busy. */
void stop_all_timers(void);
/* In a fork's child, where the timer and counters that `self` names are gone. */
void forget_sampling(void);
bool is_sampling_signal(const siginfo_t *info);
void take_samples(const siginfo_t *info, const ucontext_t *context);

/* snapshot.c */

/* A sample of the interrupted code, for the caller to finish and send; NULL if there is no room. */
struct message *snapshot(const ucontext_t *context);
bool was_in_system_call(const ucontext_t *context);

/* threads.c */

/* Not signal-safe. */
void adopt_main_thread(void);

/* exec.c */

/* Undoes what an exec wrapper added to this program's environment. */
void restore_environment(void);
/* Empties the channel's setting, which tells the library in a new program to do nothing. */
void withdraw_channel(char **environment);

/* sandbox.c */

/* Around system calls that no other thread's filter may overtake. False once it is too late. */
bool begin_system_calls(void);
void end_system_calls(void);
