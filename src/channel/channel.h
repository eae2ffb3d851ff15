/* The shared memory through which libsonde.so, in any number of processes, feeds one recorder.
 *
 * It is four pools of blocks, and each block has an owner word. A sender claims a run of free
 * blocks by writing its pid to their words, fills them with one message, and marks the first ready.
 * The recorder takes the ready messages of all pools in order of time and frees their blocks.
 * Nobody ever waits for anybody, so a sender may be a signal handler, and one that is killed half
 * way holds up no other. A message that finds no room is counted as lost, by what it would have
 * told.
 *
 * The recorder trusts nothing in it. */
#pragma once

#include "channel/calls.h"
#include "channel/heap_calls.h"
#include "channel/python_messages.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/ucontext.h>

#define CHANNEL_VARIABLE "SONDE_CHANNEL"
#define SAMPLING_VARIABLE "SONDE_SAMPLING"
#define SERVE_COMMAND "serve-preload"

#define CHANNEL_MAGIC 0x34656e6e616863ULL /* changes with the layout */
#define CHANNEL_MAX_COUNTERS 512
#define BLOCK_READY 0x80000000U
#define THREAD_NAME_SIZE 16
#define MESSAGE_PARTS 4
#define PYTHON_PART 3 /* of a sample or a call */

/* The recorder queues this signal, with this value, for a thread that the library has not met. */
#define ADOPTION_SIGNAL SIGURG
#define ADOPTION_VALUE 0x536f6e64

/* Perf takes a thread back that has run so long, or for many periods, with no word from the
 * library.
 */
#define LONGEST_SILENCE_NS 50000000

/* Each pool has its own room, so a flood of samples crowds out nothing else. */
enum pool {
    POOL_EVENTS,  /* messages of about a hundred bytes */
    POOL_MAPS,    /* lists of a process's mappings */
    POOL_SAMPLES, /* copies of stacks */
    POOL_CALLS,   /* calls that are told of with no stack */
    POOL_COUNT,
};

#define CHANNEL_BLOCKS (16384 + 3072 + 6144 + 32768)
#define CHANNEL_BYTES ((size_t)36 << 20)

/* Blocks are numbered through all pools. */
static const struct pool_shape {
    uint32_t first_block;
    uint32_t block_count;
    size_t block_size;
    size_t offset; /* in the channel's bytes */
} pool_shapes[POOL_COUNT] = {
    [POOL_EVENTS] = {.first_block = 0, .block_count = 16384, .block_size = 128, .offset = 0},
    [POOL_MAPS] = {.first_block = 16384,
                   .block_count = 3072,
                   .block_size = 2048,
                   .offset = 2 << 20},
    [POOL_SAMPLES] = {.first_block = 16384 + 3072,
                      .block_count = 6144,
                      .block_size = 4096,
                      .offset = 8 << 20},
    [POOL_CALLS] = {.first_block = 16384 + 3072 + 6144,
                    .block_count = 32768,
                    .block_size = 128,
                    .offset = 32 << 20},
};

/* What a lost message would have told. */
enum topic {
    TOPIC_SAMPLES,  /* where a thread's time went */
    TOPIC_TASKS,    /* births, names, clocks and ends */
    TOPIC_MAPPINGS, /* what code is where */
    TOPIC_CALLS,    /* what a call allocated, freed, read or wrote */
    TOPIC_COUNT,
};

/* After each, the member of the message's union that it fills, and its payload's parts. */
enum message_kind {
    MESSAGE_PROGRAM,     /* the library has started in a program: `parent`; arguments, maps */
    MESSAGE_MAPS,        /* all of the process's code: nothing, the maps file's executable lines */
    MESSAGE_LOADED,      /* one piece of a library's code: `code`; its path */
    MESSAGE_UNLOADED,    /* a library has gone: `code` */
    MESSAGE_SAMPLE,      /* `sample`; registers, the stack, the stack that a handler interrupted */
    MESSAGE_TIMES,       /* the thread's clock, in place of a sample */
    MESSAGE_BIRTH,       /* of a thread, or of a process by fork: `parent` */
    MESSAGE_NAME,        /* the thread has been renamed */
    MESSAGE_THREAD_END,  /* `runnable_ns` */
    MESSAGE_PROCESS_END, /* `runnable_ns` */
    MESSAGE_SWITCH,      /* the program has paused sampling or resumed it */
    MESSAGE_EXEC, /* this process or a new child is about to run a program: `exec`; its name */
    MESSAGE_EXEC_FAILED,    /* and has not, after all: `exec` */
    MESSAGE_GIVING_UP,      /* the library stops sampling the thread or its process: `exec.cause` */
    MESSAGE_CALL,           /* as a sample, with the call's details behind the registers */
    MESSAGE_CALL_NOTE,      /* a call with no stack: `sample.event`; its details */
    MESSAGE_PYTHON_CODE,    /* see `struct python_code_part` */
    MESSAGE_PYTHON_REFUSAL, /* `exec.cause`, an enum python_refusal; the version */
    MESSAGE_SAMPLING,       /* beside perf: the library takes the thread's samples of user time */
    MESSAGE_HANDING_BACK,   /* and leaves them to perf again */
    MESSAGE_KIND_COUNT,
};

#if defined(__x86_64__)
typedef gregset_t saved_registers;
#else
typedef unsigned long long saved_registers[33]; /* x0 to x30, sp, pc */
#endif

struct message {
    uint8_t kind;
    uint8_t is_paused;
    uint16_t block_count;
    uint32_t pid;
    uint32_t tid;
    uint32_t part_sizes[MESSAGE_PARTS];
    uint64_t time_ns;
    uint64_t cpu_time_ns;        /* of the thread */
    char name[THREAD_NAME_SIZE]; /* of the thread; empty if it was not looked up */
    union {
        struct {
            uint64_t weight; /* nanoseconds for a clock */
            uint64_t stack_addresses[2];
            uint32_t event; /* for a call, an enum call_family */
            uint8_t in_kernel;
            uint8_t is_first;
            uint8_t takes_user_time; /* as good as a MESSAGE_SAMPLING */
        } sample;
        struct {
            uint32_t pid;
            uint32_t tid;
        } parent;
        struct {
            uint64_t start;
            uint64_t size;
            uint64_t file_offset;
            uint64_t inode;
        } code;
        struct {
            uint32_t pid;
            uint32_t cause; /* an enum skip_cause */
        } exec;
        uint64_t runnable_ns;
    };
};

/* What the library is in a program for. Unless it is alone, perf is beside it, and it sends nothing
 * that perf tells. */
enum library_role {
    LIBRARY_ALONE,       /* it does everything */
    LIBRARY_FOR_SAMPLES, /* it takes the CPU samples of every thread that it can */
    LIBRARY_FOR_CALLS,   /* it measures calls, and takes CPU samples only in Python */
    LIBRARY_FOR_PYTHON,  /* it enters only Python, to take the CPU samples there */
};

struct channel_counter {
    struct perf_event_attr attribute;
    uint32_t event;
};

struct pool_state {
    atomic_uint next_block; /* within the pool; only a hint of where there is room */
    atomic_uint blocks_ever_used;
};

struct channel {
    /* Set by the recorder before the command starts. */
    uint64_t magic;
    int32_t recorder_pid;
    int32_t root_pid;
    int32_t tracer_pid;     /* of the recorder itself; zero for none */
    uint64_t pid_namespace; /* IDs from any other would mean other threads to the recorder */
    uint8_t role;           /* an enum library_role */
    bool follows_children;
    bool is_detached; /* the root process waits at its exit for `is_closed` */
    bool starts_paused;
    bool has_several_core_types; /* so a counter can be idle without being multiplexed */
    bool times_only_user_mode;   /* since a timer that is due in a system call would cut it short */
    uint64_t cpu_period_ns;      /* zero for no CPU timer */
    uint32_t cpu_event;          /* its index among the recording's events */
    uint64_t tick_ns;
    uint32_t counter_count;

    atomic_uint is_closed;
    atomic_uint root_has_ended;
    int32_t root_status;
    struct rusage root_usage[2]; /* its own and its children's */
    atomic_uint lost[TOPIC_COUNT];
    struct pool_state pools[POOL_COUNT];
    _Alignas(64) struct heap_sampling heap;
    struct channel_counter counters[CHANNEL_MAX_COUNTERS];
    atomic_uint owners[CHANNEL_BLOCKS];
    _Alignas(4096) unsigned char bytes[CHANNEL_BYTES];
};

static inline struct message *message_at(const struct channel *channel, enum pool pool,
                                         uint32_t block_in_pool)
{
    const struct pool_shape *shape = &pool_shapes[pool];

    return (struct message *)(channel->bytes + shape->offset + block_in_pool * shape->block_size);
}

static inline atomic_uint *owners_of(struct channel *channel, enum pool pool)
{
    return channel->owners + pool_shapes[pool].first_block;
}

static inline unsigned char *message_payload(const struct message *message)
{
    return (unsigned char *)(message + 1);
}
