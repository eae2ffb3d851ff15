/* The one kind of stream that every source yields. Records reach a sink in time order, and what
 * they point to lasts only for the call. Times are nanoseconds on CLOCK_MONOTONIC. */
#pragma once

#include "base/cursor.h"
#include "base/registers.h"
#include "sources/python_stack.h"

#include <stddef.h>

/* What a source can see, or a stream that several sources were merged into. */
struct visibility {
    bool kernel;           /* it takes samples while a thread is in the kernel too */
    bool context_switches; /* it reports each one; otherwise threads' clocks tell how they ran */
    bool steady_timer;     /* its CPU samples come from a timer that expires in every period */
    bool waits;            /* it reads the stacks of sleeping threads */
    uint64_t tick_ns; /* of the kernel, if CPU samples come only at its ticks; otherwise zero */
};

/* The field of the record's union is in brackets. */
enum record_kind {
    RECORD_SAMPLE, /* [sample] an event's period ended while the thread ran */
    /* [sample] a tick found it in the kernel. The weight only bounds the system time since the last
     * such record. */
    RECORD_SYSTEM_TICK,
    RECORD_CALL,             /* [sample] the thread made a call that the library measures */
    RECORD_MAPPING,          /* [mapping] the process mapped code */
    RECORD_UNMAPPING,        /* [mapping] it unloaded the code at that start and size */
    RECORD_MAPPINGS_CLEARED, /* a list of all the process's mappings follows */
    RECORD_BIRTH,            /* [parent] a new thread, in a new process if the pids differ */
    RECORD_PRESENCE,         /* the thread was there before the recording */
    RECORD_ABSENCE,          /* the thread has gone by now, though more of its records may follow */
    RECORD_EXEC,             /* [task] the process began another program */
    RECORD_NAME,             /* [task] the thread has this name from now on */
    RECORD_EXIT,             /* [last_alive_ns] the thread ended */
    RECORD_PROCESS_EXIT,     /* all of the process's threads ended */
    RECORD_SWITCH_IN,        /* the thread came onto a CPU */
    RECORD_SWITCH_OUT,       /* [was_preempted] it left the CPU */
    RECORD_THREAD_TIMES,     /* [times] a reading of the kernel's totals for the thread */
    RECORD_WAIT,             /* [sample] a poll found the thread asleep */
    RECORD_WAIT_GOES_ON,     /* a later poll found that it had not run since */
    RECORD_WAIT_ENDED,       /* a later poll found that it had */
    RECORD_LOCK_HOLDER,      /* [holder] a reading of the mutex that it is asleep on */
    RECORD_PAUSE,            /* the process switched sampling off */
    RECORD_RESUME,           /* it switched sampling on */
    RECORD_LOSS,             /* [loss] records were dropped for want of room; about no thread */
    RECORD_THROTTLE,         /* the kernel held sampling back for a while; about no thread */
    RECORD_USAGE,          /* [usage] a reading of all processes' memory and I/O; about no thread */
    RECORD_PYTHON_REFUSAL, /* [python_refusal] a Python's frames will be missing; about no thread */
    RECORD_EVENT_TOTAL,    /* [total] an event's count at the end; about no thread */
};

/* What a sleeping thread waits for. */
enum wait_kind {
    WAIT_LOCK,  /* a futex, semaphore or file lock */
    WAIT_IO,    /* a file, pipe or socket */
    WAIT_SLEEP, /* time to pass, or a signal */
    WAIT_JOIN,  /* a thread or process to end */
    WAIT_GIL,   /* Python's global interpreter lock */
    WAIT_OTHER, /* anything else, such as a page from the disk */
};

enum loss_kind {
    LOSS_SAMPLES,  /* their time goes under [lost] */
    LOSS_TASKS,    /* births, names or exits, which are only counted */
    LOSS_MAPPINGS, /* perhaps among others, so each process's mappings are read again */
    LOSS_CALLS,    /* calls that the library measures, which are only counted */
};

/* A list of addresses, innermost first, that may be unaligned. */
struct call_chain {
    const uint8_t *addresses;
    size_t count;
    bool is_of_calls; /* a caller's address is that of its call, and not the one after it */
};

struct lock_holder {
    uint32_t tid;         /* zero if the mutex is free, or the waiter has been woken */
    bool has_sleepers;    /* the mutex is marked so that its release will wake one */
    bool was_handed_over; /* another sleeper has lately been woken */
    uint64_t since_ns;    /* it was so from then to the record's time */
};

struct sample_record {
    uint32_t event; /* an index into the recording's events */
    /* The events that it stands for; nanoseconds for a clock. For a wait, the time from one sweep
     * of polls to the next. */
    uint64_t weight;
    struct registers registers; /* of user mode; none are known for a kernel thread */
    uint64_t stack_address;
    struct bytes stack;         /* for a wait, empty if the thread ran during the poll */
    uint64_t far_stack_address; /* the thread's own stack, if it was running on another */
    struct bytes far_stack;
    struct call_chain kernel_chain;
    struct call_chain user_chain; /* from frame pointers, where there is no stack */
    /* For a precise event, the instruction that caused it, if the chain starts elsewhere: at the
     * interrupt that followed. Otherwise zero. */
    uint64_t event_pc;
    struct python_stack python;
    bool in_kernel;
    uint64_t thread_cpu_ns; /* zero if the source does not know it */
    bool is_first;          /* of its thread: it also stands for threads too short to be sampled */
    struct {
        enum wait_kind kind;
        /* The thread that it waited for at the poll, by the recorder's IDs: a lock's holder, or
         * the thread or process being joined. Zero if that is not known. */
        uint32_t awaited_tid;
        bool lock_has_sleepers;
        uint64_t poll_began_ns; /* the thread was asleep at some time from then to the record's */
        uint64_t
            delay_ns; /* the scale of the polls' random delays; see sources/waits/poll_pace.h */
    } wait;
    struct {
        uint32_t family;      /* an enum call_family, which says what the details are */
        struct bytes details; /* may be unaligned, and the program can still change them */
        bool has_stack;
    } call;
};

struct mapping_record {
    uint64_t start;
    uint64_t size;
    uint64_t file_offset;
    const char *path;
    struct bytes build_id; /* this or the inode identifies the file */
    uint64_t inode;
    bool only_if_unmapped; /* it was seen later than the stream's present */
};

/* Its fields are those of a usage_reading in profile/rows.h. */
struct usage_record {
    uint64_t resident_bytes;
    uint64_t peak_process_bytes;
    uint64_t read_bytes;
    uint64_t written_bytes;
    bool is_last;
};

struct record {
    enum record_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    uint64_t time_ns;
    union {
        const struct sample_record *sample;
        const struct usage_record *usage;
        struct mapping_record mapping;
        struct {
            uint32_t pid;
            uint32_t tid;
        } parent;
        struct {
            const char *name;
            const char *command_line; /* for an exec, if the source knows it */
            uint32_t caller_tid;      /* likewise: the thread that called exec */
        } task;
        uint64_t last_alive_ns; /* of a thread that was only found to be gone; otherwise zero */
        bool was_preempted;
        const char *python_refusal; /* which process it is, and why */
        struct lock_holder holder;
        struct {
            uint64_t cpu_ns;
            uint64_t runnable_ns;
            uint64_t arrivals; /* on a CPU; zero if the source does not know */
            bool is_exact;     /* the thread was asleep, so the kernel had nothing left to add */
        } times;
        struct {
            uint64_t count;
            uint32_t event;
            enum loss_kind kind;
        } loss;
        struct {
            uint32_t event;
            uint64_t count;
            double share_counted; /* below 1 under multiplexing */
        } total;
    };
};

struct sink {
    void (*deliver)(void *context, const struct record *record);
    void *context;
};

static inline void deliver(const struct sink *sink, const struct record *record)
{
    sink->deliver(sink->context, record);
}
