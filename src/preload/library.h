/* libsonde.so: samples the threads of the program that it is loaded into, and sends their registers
 * and stacks to the recorder. It uses libc alone, holds no descriptor and never calls malloc.
 * Unless noted, its functions are async-signal-safe and leave errno alone.
 *
 * This is the interface of its core. Each wrap_*.c stands in for one family of libc's functions. */
#pragma once

#include "base/old_systems.h"
#include "channel/channel.h"
#include "channel/loadable.h"
#include "channel/system_call.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SECOND_NS 1000000000ULL
#define SIGNAL_BIT(signal) ((uint64_t)1 << ((signal)-1))
#define MOST_THREADS 65536
/* The calling thread's user time, which moves only at the ticks that find it in user mode. */
#define USER_TIME_CLOCK ((clockid_t)-3)

/* Declares real_NAME(), which gives the function that one of ours wraps. Each is looked up at load
 * time, since dlsym is not async-signal-safe, or on first use if another library's constructor gets
 * there first. */
#define WRAPPED(name) WRAPPED_AS(name, __typeof__(name), dlsym(RTLD_NEXT, #name))
/* The same for a function that came with glibc 2.MINOR. With an older one, a program may still find
 * ours by name, and then `substitute` stands in. A failed lookup would show in its dlerror(). */
#define WRAPPED_SINCE(minor, name, substitute)                                                     \
    WRAPPED_AS(name, __typeof__(substitute),                                                       \
               parse_decimal(gnu_get_libc_version() + strlen("2.")) >= (minor)                     \
                   ? dlsym(RTLD_NEXT, #name)                                                       \
                   : (void *)(substitute))
#define WRAPPED_AS(name, type, lookup)                                                             \
    static type *real_##name(void)                                                                 \
    {                                                                                              \
        static void *_Atomic address;                                                              \
        if (!address)                                                                              \
            address = lookup;                                                                      \
        return (type *)address;                                                                    \
    }                                                                                              \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        real_##name();                                                                             \
    }

struct process_state {
    struct channel *channel; /* NULL while the library is not sampling this process */
    pid_t pid;               /* differs from getpid() in a vfork child, which shares this memory */
    bool is_only_providing;  /* the hpctoolkit_ functions, here and in children */
    bool takes_cpu_samples;  /* otherwise it has no timers, and leaves all signals alone */
    bool enters_only_python; /* as the channel says, even once the library has left it */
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

/* Mapping a perf event keeps it alive once its descriptor is closed. Each overflow writes one
 * record to its ring, over the oldest. */
struct counter {
    struct perf_event_mmap_page *ring;
    uint64_t seen;
    int former_descriptor;
};

/* See thread_clock.c. */
struct thread_clock {
    struct counter counter;
    enum {
        CLOCK_SETTLED,       /* it runs if it has a ring, and otherwise perf samples the thread */
        CLOCK_AWAITING_TICK, /* perf samples the thread until a tick shows that it runs */
        CLOCK_RESTING,       /* the thread switches too often, and is sampled at the ticks */
    } state;
    uint64_t switches; /* of the thread, at the last reading */
    uint64_t switches_read_ns;
    uintptr_t last_pc;
    uint64_t last_sample_ns;
};

struct thread_state {
    pid_t tid;     /* zero unless the thread is being sampled */
    unsigned slot; /* below MOST_THREADS, and no other thread's */
    struct address_span stack;
    stack_t own_signal_stack;
    stack_t programs_signal_stack;
    uint64_t left_out_of_blanket; /* see wrap_signal_masks.c */
    bool wait_was_cut_by_us;      /* likewise */
    bool is_in_own_work;          /* which calls libc, and is not the program's time */

    int timer;
    int timer_signal; /* zero if there is no timer */
    uint64_t sampled_until_ns;
    uint64_t user_time_ns;
    uint64_t deferred_ns; /* of ticks on a deep stack, for the next copy of one to stand for */
    uint32_t sample_count;
    struct counter *counters;
    struct thread_clock clock;
    unsigned exit_rounds;
};

extern struct process_state process;
extern _Thread_local struct thread_state self __attribute__((tls_model("initial-exec")));

static inline pid_t own_pid(void)
{
    return (pid_t)system_call(SYS_getpid);
}

static inline pid_t own_tid(void)
{
    return (pid_t)system_call(SYS_gettid);
}

static inline bool is_beside_perf(void)
{
    return process.channel->role != LIBRARY_ALONE;
}

static inline void raise_to(atomic_uint *number, unsigned least)
{
    for (unsigned old = *number; old < least;)
        atomic_compare_exchange_weak(number, &old, least);
}

static inline bool span_contains(struct address_span span, uintptr_t address)
{
    return address >= span.low && address < span.high;
}

static inline struct address_span span_of_stack(const stack_t *stack)
{
    uintptr_t low = (uintptr_t)stack->ss_sp;

    return (struct address_span){.low = low, .high = low + stack->ss_size};
}

/* The kernel's signals are the first word of libc's set. */
static inline uint64_t *bits_of(const sigset_t *set)
{
    return (uint64_t *)set;
}

/* startup.c */

/* Not signal-safe. Does its work once. */
void start_library(void);
/* NULL unless it is a recording's that this process may join. */
struct channel *map_channel(const char *path);
/* For a library that has mapped the channel and done nothing else. */
void leave_recording(void);
/* False too once the library has retired. */
bool is_in_own_process(void);
void end_process(int status, void *unused);

/* environment.c */

/* The entry "NAME=..." of an environment, or NULL. Shells replace getenv with their own. */
char *const *find_setting(char *const *environment, const char *name);
/* NULL if the variable is not set. */
const char *setting_value(char *const *environment, const char *name);
size_t count_settings(char *const *environment);
const char *file_name(const char *path);
/* Takes the hook for Python out of an environment, in place. */
void remove_hooks(char **environment);
/* Takes the library and its channel out of this program's environment. False if LD_PRELOAD does not
 * name it, as when the program links it. */
bool hide_our_settings(void);

/* A call that starts a program. */
struct launch {
    const char *path;
    char *const *arguments;
    char *const *environment;
    int folder;       /* as for execveat */
    bool is_searched; /* for in PATH */
    int (*make)(const struct launch *launch, char *const *environment);
    void *context; /* for `make` */
};

/* Whether a program that runs as process `pid` is one to pass the library on to. A child that does
 * not exist yet is zero. */
bool wants_to_follow(pid_t pid);
struct loadability check_launch(const struct launch *launch);
/* The variable that make_launch changes; NULL for none. */
const char *variable_for(const struct loadability *check);
/* Makes the call, with our settings added if the check allows that. */
int make_launch(const struct launch *launch, const struct loadability *check);
void send_exec(enum message_kind kind, pid_t pid, const struct launch *launch,
               enum skip_cause cause);

/* detach.c. Not signal-safe. */

/* Starts a recorder for this process, and sets `process.channel_setting` if that works. */
void start_detached_recorder(void);
void wait_for_detached_recorder(int status);

/* send.c */

uint64_t read_clock_ns(clockid_t clock);
/* NULL if that fails. */
void *map_memory(size_t size, int protection, int flags, int descriptor);
/* Gives how much was read; zero on failure. */
size_t read_small_file(const char *path, void *buffer, size_t room);
uint64_t parse_decimal(const char *text);
/* NULL if there is no room. */
struct message *message_begin(enum message_kind kind, size_t payload_size);
/* The same, with the thread's name and clock filled in and no payload. */
struct message *message_begin_described(enum message_kind kind);
/* Does nothing with NULL. */
void message_send(struct message *message);
void send_birth(pid_t parent_pid, pid_t parent_tid);
void send_giving_up(enum skip_cause cause);
/* MESSAGE_PROGRAM or MESSAGE_MAPS. */
void send_maps(enum message_kind kind);

/* threads.c */

/* Not signal-safe. */
void adopt_main_thread(void);
/* Starts to sample a thread whose `self.stack` is set, once its birth has been sent. */
void adopt_thread(unsigned slot);
/* From a handler, for a thread that was started behind the library's back. */
void adopt_interrupted_thread(ucontext_t *context);
/* Around any way of copying the process. The child is passed what the first gave. */
pid_t before_fork(void);
void after_fork_in_child(pid_t forking_tid);

/* signals.c */

void claim_signals(void);
/* Gives them back to the program for good. */
void release_signals(void);
/* Makes the kernel's actions what the program believes, for an exec. */
void reveal_actions(void);
bool is_our_signal(int signal);
int timer_signal(void);
int counter_signal(void);
/* Both of ours, or none once they have been released. */
uint64_t claimed_signals(void);
/* Those of ours that stay unblocked when the program blocks everything. */
uint64_t signals_kept_unblocked(void);
/* Moves the timers off the first signal, because the program has a use for it. */
void share_first_signal(void);
/* What the program believes that `sigaction` does, for one of our signals. */
int set_programs_action(int signal, const struct sigaction *action, struct sigaction *old);

/* wrap_signal_actions.c */

int set_real_action(int signal, const struct sigaction *action, struct sigaction *old);

/* wrap_signal_masks.c */

/* Whether a real mask is one in which some of our signals only seem to be blocked. */
bool is_blanket(uint64_t mask);
/* What the program believes, given the real mask. */
uint64_t apparent_mask(uint64_t real);
/* Gives the old mask. */
uint64_t change_real_mask(int how, uint64_t signals);
/* Makes the real mask what the program believes; and takes that back. */
void reveal_mask(void);
void hide_mask(void);

/* signal_stack.c */

/* False if there is no memory for another. */
bool claim_signal_stack(unsigned *slot);
void release_signal_stack(unsigned slot);
stack_t signal_stack_of(unsigned slot);
/* Both are for the calling thread's slot. */
void install_signal_stack(void);
void remove_signal_stack(void);

/* signal_frame.c */

typedef void signal_handler(int signal, siginfo_t *info, void *context);

/* What the kernel has put on the stack for a handler. */
struct signal_frame {
    siginfo_t *info;
    ucontext_t *context;
    uintptr_t entry_sp; /* the caller's, in DWARF's sense */
    uintptr_t entry_frame_pointer;
    uintptr_t return_address;
};

#define THIS_SIGNAL_FRAME(signal_info, signal_context)                                             \
    ((struct signal_frame){.info = (signal_info),                                                  \
                           .context = (signal_context),                                            \
                           .entry_sp = (uintptr_t)__builtin_dwarf_cfa(),                           \
                           .entry_frame_pointer = *(uintptr_t *)__builtin_frame_address(0),        \
                           .return_address = (uintptr_t)__builtin_return_address(0)})

/* Runs a handler of the program's on the stack that it would have had without us. May not return.
 */
void run_programs_handler(const struct signal_frame *frame, int signal, signal_handler *handler,
                          bool wants_signal_stack);

/* sampler.c */

void start_sampling(void);
void stop_sampling(void);
/* If the thread's timer is on a signal that the timers have left. */
void move_timer(void);
/* Of every thread, once none is busy. */
void stop_all_timers(void);
/* In a fork's child, where the timer and counters that `self` names are gone. */
void forget_sampling(void);
bool is_sampling_signal(const siginfo_t *info);
void take_samples(const siginfo_t *info, const ucontext_t *context);
/* For the calling thread. Even one that has failed to start is to be stopped. */
bool start_counter(struct counter *counter, struct perf_event_attr attribute);
void stop_counter(struct counter *counter);
uint64_t take_new_events(struct counter *counter, const struct perf_event_attr *attribute);
bool was_in_own_work(const ucontext_t *context);
/* Both are about the timer's signal, given the user time at its arrival. */
bool was_held_back(const ucontext_t *context, uint64_t user_time_ns);
bool tick_was_in_kernel(const ucontext_t *context, uint64_t user_time_ns);
/* Of the CPU time since the last one, the part in which this signal could have come. */
uint64_t time_for_tick(uint64_t passed_ns, uint64_t user_time_ns);
/* Whether a sample that stands for so much time justifies a copy of the stack. */
bool is_worth_copying(const ucontext_t *context, uint64_t weight_ns);
/* The time that a sample stands for, or zero if none is to be taken. */
uint64_t weigh_tick(const ucontext_t *context, uint64_t passed_ns);

/* thread_clock.c */

/* False if the kernel refuses. */
bool start_thread_clock(void);
void stop_thread_clock(void);
/* As a thread ends. */
void note_length_of_thread(void);
/* Like stop_all_timers and forget_sampling. */
void stop_all_thread_clocks(void);
void forget_thread_clocks(void);
void sample_user_time(const ucontext_t *context);
void take_tick_beside_perf(const ucontext_t *context);

/* snapshot.c */

uintptr_t interrupted_sp(const ucontext_t *context);
uintptr_t interrupted_pc(const ucontext_t *context);
bool was_in_system_call(const ucontext_t *context);
size_t snapshot_size(const ucontext_t *context);
/* A sample of the interrupted code, for the caller to finish and send; NULL if there is no room. */
struct message *snapshot(const ucontext_t *context);
/* The same as another kind of message, with room for more behind the registers. */
struct message *snapshot_as(enum message_kind kind, const ucontext_t *context, size_t details_size);

/* send_call.c. Each is false if the call was lost, or if this process is not being recorded. */

/* Tells of a call that the program has made, with the stack that made it if there is room. */
bool send_call(enum call_family family, const void *details, size_t size);
/* The same with no stack. */
bool send_call_note(enum call_family family, const void *details, size_t size);

enum occasion {
    OCCASION_START, /* the library has joined a recording */
    OCCASION_FORK,  /* this is a fork's child, whose birth has been sent if it is recorded */
    OCCASION_EXEC,  /* the process is about to try another program */
    OCCASION_END,   /* it is about to end */
};

/* Passes an occasion on to the wrappers that this build of the library has. */
void tell_wrappers(enum occasion occasion);
__attribute__((weak, visibility("hidden"))) void tell_heap_wrappers(enum occasion occasion);
__attribute__((weak, visibility("hidden"))) void tell_io_wrappers(enum occasion occasion);
/* Shows the I/O wrappers a call of syscall(), once it has returned. */
__attribute__((weak, visibility("hidden"))) void count_system_call(long number, const long *given,
                                                                   long result, const void *caller);

/* sandbox.c */

struct sock_fprog;

/* Around system calls that no other thread's filter may overtake. False once it is too late. */
bool begin_system_calls(void);
void end_system_calls(void);
/* Before the program confines itself, strictly or with a filter. */
void prepare_for_seccomp(bool is_strict, const struct sock_fprog *filter);

/* wrap_threads.c */

void send_own_name(void);
