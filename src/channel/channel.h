/* The shared memory through which libsonde.so, in any number of processes, feeds one recorder.
 *
 * It is an array of blocks, each with an owner word. A sender claims a run of free blocks by
 * writing its pid to their words, fills them with one message, and marks the first ready. The
 * recorder takes the ready messages in order of time and frees their blocks. Nobody ever waits for
 * anybody, so a sender may be a signal handler, and one that is killed half way holds up no other.
 *
 * The recorder trusts nothing in it. */
#pragma once

#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/ucontext.h>

#define CHANNEL_VARIABLE "SONDE_CHANNEL"
#define SAMPLING_VARIABLE "SONDE_SAMPLING"
#define SERVE_COMMAND "serve-preload"

#define CHANNEL_MAGIC 0x32656e6e616863ULL /* changes with the layout */
#define CHANNEL_BLOCK_SIZE ((size_t)8192)
#define CHANNEL_BLOCKS 4096U
#define CHANNEL_SAMPLE_BLOCKS (CHANNEL_BLOCKS / 4 * 3) /* the rest are kept for other messages */
#define CHANNEL_MAX_COUNTERS 512
#define BLOCK_READY 0x80000000U
#define THREAD_NAME_SIZE 16

enum message_kind {
    MESSAGE_PROGRAM, /* payload: the arguments, then the maps */
    MESSAGE_BIRTH,
    MESSAGE_SAMPLE, /* payload: the stack, then the far stack */
    MESSAGE_TIMES,
    MESSAGE_MAPS, /* payload: the executable lines of the maps file, as the second part */
    MESSAGE_THREAD_END,
    MESSAGE_PROCESS_END,
    MESSAGE_SWITCH,
    MESSAGE_EXEC_BEGUN,
    MESSAGE_EXEC_FAILED,
};

#if defined(__x86_64__)
typedef gregset_t saved_registers;
#else
typedef unsigned long long saved_registers[33]; /* x0 to x30, sp, pc */
#endif

struct message {
    uint32_t kind;
    uint32_t blocks;
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
    uint64_t cpu_time; /* of the thread */
    uint64_t runnable_time;
    uint32_t part_sizes[2];
    char name[THREAD_NAME_SIZE]; /* of the thread; empty if it was not looked up */
    uint32_t other_pid;          /* the parent, or the process that execs */
    uint32_t other_tid;
    uint8_t is_paused;

    uint8_t in_kernel;
    uint8_t is_first;
    uint32_t event;
    uint64_t weight;
    uint64_t part_addresses[2];
    saved_registers registers;
} __attribute__((aligned(64)));

struct channel_counter {
    struct perf_event_attr attribute;
    uint32_t event;
};

struct channel {
    uint64_t magic;
    int32_t recorder_pid;
    int32_t root_pid;
    uint64_t pid_namespace; /* IDs from any other would mean other threads to the recorder */
    bool follows_children;
    bool is_detached; /* the root process waits at its exit for `is_closed` */
    bool starts_paused;
    bool has_several_core_types; /* so a counter is idle on some of them, and that is no
                                    multiplexing */
    uint64_t cpu_period;         /* nanoseconds; zero for no CPU timer */
    uint32_t counter_count;

    atomic_uint is_closed;
    atomic_uint root_has_ended;
    int32_t root_status;
    struct rusage root_usage[2]; /* its own and its children's */
    atomic_uint lost_samples;
    atomic_uint lost_messages;
    atomic_uint failed_threads; /* that could not get a timer or a counter */
    atomic_uint next_block;     /* only a hint */
    atomic_uint blocks_ever_used;
    atomic_uint owners[CHANNEL_BLOCKS];
    struct channel_counter counters[CHANNEL_MAX_COUNTERS];
    _Alignas(4096) unsigned char blocks[CHANNEL_BLOCKS][CHANNEL_BLOCK_SIZE];
};

static inline uint64_t own_pid_namespace(void)
{
    struct stat status;

    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static inline unsigned char *message_payload(const struct message *message)
{
    return (unsigned char *)(message + 1);
}
