/* What the recorder's parts keep for each thread and process. All zeroes is a fresh state. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "record/locations.h"

/* accounting.c. All in nanoseconds. */

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_RUNNING,
    ACTIVITY_RUNNABLE,
    ACTIVITY_BLOCKED,
};

struct thread_account {
    enum activity activity;
    uint64_t since;
    uint64_t blocked_since;
    uint64_t ran;
    uint64_t placed; /* how much of `ran` the profile has, or leaves out because sampling was off */
    uint64_t cpus;   /* a bit for each CPU that it has run on, modulo 64 */
    uint64_t off_cpu;
    uint64_t preempted;
    uint64_t runnable; /* by the scheduler's count, which includes the wait after a wake-up */
    uint64_t runnable_before;
    bool has_times;
};

struct process_account {
    uint64_t ran;
    int64_t correction; /* its CPU clock less `ran`, at the last reading */
    uint64_t ran_at_reading;
};

/* stacks.c and outer_frames.c */

#define MAX_OUTER_FRAMES 4
#define WITNESS_COUNT 4

/* The outermost frames of a whole stack of the thread. */
struct witness {
    uint64_t time;
    struct code_location frames[MAX_OUTER_FRAMES];
    size_t depth;
};

struct cut_sample {
    uint64_t time;
    struct sample sample;
    size_t depth;
};

struct thread_stacks {
    VECTOR(struct node)
    path;                /* the last stack from its root, with each node in place of its parent */
    uint32_t last_stack; /* the later of the next two */
    uint32_t last_running_stack;
    uint32_t last_sleeping_stack;
    struct witness witnesses[WITNESS_COUNT];
    size_t witness_count;
    uint64_t last_witness_time;
    uint64_t last_live_read;
    VECTOR(struct cut_sample) cut_samples; /* waiting for a later witness */
    id_vector cut_locations;
};

/* waits.c */

struct seen_wait {
    uint64_t time;
    uint64_t weight;
    uint64_t place; /* a hash of its pc and sp */
    uint32_t stack;
    uint32_t quality;
    bool stack_was_read;
};

struct thread_waits {
    VECTOR(struct seen_wait) seen; /* since the last settlement */
    struct seen_wait latest;
    bool is_asleep; /* in `latest`, as far as is known */
    struct map stack_by_place;
    uint64_t blocked_placed;
    uint64_t runnable_placed;
    uint64_t preempted_placed; /* of that */
};
