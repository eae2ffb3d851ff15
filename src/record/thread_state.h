/* What the accounting and the stack's path keep for each thread and process. All zeroes is a fresh
 * state. */
#pragma once

#include "record/stack.h"

enum activity {
    ACTIVITY_UNKNOWN,  /* no context switch has been seen yet, or none are reported */
    ACTIVITY_RUNNING,  /* on a CPU */
    ACTIVITY_RUNNABLE, /* preempted or newly born, so waiting for a CPU */
    ACTIVITY_BLOCKED,  /* asleep, or woken and not yet on a CPU */
};

/* The kernel's running totals for a thread. */
struct thread_clocks {
    uint64_t cpu_ns;
    uint64_t runnable_ns;
    uint64_t ahead_ns; /* CPU time that samples have shown, and that `cpu_ns` does not have yet */
};

/* A part of a thread's life that a sample, a new name, an exec or a pause ended before it could be
 * read. */
struct closed_stretch {
    uint32_t thread_row;
    bool was_paused;
    uint64_t end_ns;
    uint64_t unread_ns; /* of it, with no sample */
};

/* What only accounting_by_polls.c needs. */
struct polled_account {
    /* Since the last reading: time that samples stand for, and time with none, of any activity. */
    uint64_t sampled_ns;
    uint64_t unread_ns;
    VECTOR(struct closed_stretch) closed; /* their time is not in `unread_ns` */
    float share_off_cpu; /* of the time with no sample, between the last two readings */
    bool has_baseline;   /* it is known what its CPU clock said when its recording began */
};

struct thread_account {
    uint64_t cpu_ns;
    uint64_t covered_ns; /* of that: by samples, by earlier gaps, or while sampling was paused */
    uint64_t off_cpu_ns;
    uint64_t preempted_ns; /* of that, in ACTIVITY_RUNNABLE */
    uint64_t runnable_ns;  /* by the scheduler's count, which includes the wait after a wake-up */
    uint64_t last_ran_ns;  /* the time at which it was last known to be on a CPU */

    enum activity activity;
    uint64_t counted_until_ns; /* the time up to which the activity is in the totals */
    uint64_t cpus;             /* a bit for each CPU that it has run on, modulo 64 */

    struct thread_clocks last_reading;
    bool has_reading;
    struct polled_account polled;
};

struct process_account {
    uint64_t cpu_ns;
    uint64_t cpu_at_reading_ns; /* `cpu_ns` when the process's CPU clock was last read */
    uint64_t overcount_ns;      /* by how much it was ahead of that clock */
};

struct collector;

/* Cost on its way into the profile. */
struct charge {
    const struct collector *collector;
    struct sample row;
    uint64_t thread_cpu_ns; /* for a sample, the thread's CPU time when it was taken */
};

#define REMEMBERED_WHOLE_STACKS 4

struct whole_stack {
    uint64_t time_ns;
    struct outer_frames outer;
};

struct held_sample {
    uint64_t time_ns;
    struct charge charge;
    size_t depth;
};

struct thread_outer_frames {
    struct whole_stack latest[REMEMBERED_WHOLE_STACKS]; /* in no order */
    size_t whole_count;                                 /* of all that were seen */
    uint64_t last_whole_ns;
    uint64_t last_live_read_ns;
    VECTOR(struct held_sample) held; /* until a later whole stack is seen; oldest first */
    id_vector held_locations;        /* their stacks, end to end */
    size_t released;                 /* how many at the start of those two have left */
    size_t released_locations;
};
