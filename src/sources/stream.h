/* The one kind of stream that every source yields. Records reach a sink in time order, and what
 * they point to lasts only for the call. Times are nanoseconds on CLOCK_MONOTONIC. */
#pragma once

#include "base/cursor.h"
#include "base/registers.h"

#include <stddef.h>

/* What a source can see, or a stream that several sources were merged into. */
struct visibility {
    bool kernel; /* it takes samples while a thread is in the kernel too */
    bool
        context_switches; /* it reports each one; otherwise threads' CPU clocks tell how they ran */
    bool waits;           /* it reads the stacks of sleeping threads */
    uint64_t tick_ns;     /* of the kernel, if CPU samples come only at its ticks; otherwise zero */
};

enum record_kind {
    RECORD_SAMPLE,
    RECORD_MAPPING,
    RECORD_MAPPINGS_CLEARED, /* a list of all the process's mappings follows */
    RECORD_BIRTH,
    RECORD_PRESENCE, /* the thread was there before the recording */
    RECORD_ABSENCE,  /* it has gone by now, though more of its records may follow */
    RECORD_EXEC,
    RECORD_NAME,
    RECORD_EXIT,
    RECORD_PROCESS_EXIT, /* ends all of its threads */
    RECORD_SWITCH_IN,
    RECORD_SWITCH_OUT,
    RECORD_THREAD_TIMES,
    RECORD_WAIT,         /* the thread was seen asleep */
    RECORD_WAIT_GOES_ON, /* and is still in the same sleep */
    RECORD_WAIT_ENDED,   /* at about this time */
    RECORD_PAUSE,
    RECORD_RESUME,
    RECORD_LOSS,
    RECORD_THROTTLE,
    RECORD_EVENT_TOTAL,
};

enum wait_kind {
    WAIT_LOCK,
    WAIT_IO,
    WAIT_SLEEP,
    WAIT_JOIN,
    WAIT_OTHER,
};

/* A list of addresses, innermost first, that may be unaligned. */
struct call_chain {
    const uint8_t *addresses;
    size_t count;
};

struct sample_record {
    uint32_t event;             /* an index into the recording's events */
    uint64_t weight;            /* nanoseconds for a clock or a wait */
    struct registers registers; /* of user mode; none are known for a kernel thread */
    uint64_t stack_address;
    struct bytes stack;
    uint64_t far_stack_address; /* the thread's own stack, if it was running on another */
    struct bytes far_stack;
    struct call_chain kernel_chain;
    struct call_chain user_chain; /* from frame pointers, where there is no stack */
    bool in_kernel;
    uint64_t thread_cpu_time; /* if the source knows it */
    bool is_first; /* of its thread: it also stands for threads too short to be sampled */
    enum wait_kind wait;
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

struct record {
    enum record_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    uint64_t time;
    union {
        const struct sample_record *sample; /* also for waits */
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
        bool was_preempted;
        struct {
            uint64_t cpu;
            uint64_t runnable;
            bool is_exact; /* the thread was off its CPU and not waiting for one, or reported itself
                            */
        } times;
        struct {
            uint64_t count;
            uint32_t event;
            bool has_mappings; /* the lost records were not samples but mappings, births and deaths
                                */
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
