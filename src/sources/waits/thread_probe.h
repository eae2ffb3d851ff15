/* Reads one thread through /proc, without stopping or signalling it. A sleeping thread's system
 * call, pc and sp come from /proc/PID/task/TID/syscall, and its stack from process_vm_readv. */
#pragma once

#include "base/vector.h"
#include "sources/waits/wait_kind.h"

struct scheduler_counts {
    uint64_t cpu_ns;
    uint64_t runnable_ns;
    uint64_t arrivals; /* on a CPU */
};

struct memory_region {
    uint64_t start;
    uint64_t end;
    bool is_guarded; /* it is the main stack, or has an unreadable page below it */
};

enum thread_file {
    FILE_SCHEDSTAT, /* the scheduler's counts */
    FILE_SYSCALL,   /* where a sleeping thread is */
    THREAD_FILE_COUNT,
};

/* A lock that counts its changes of holder, as Python's GIL does. */
struct counted_lock {
    uint64_t count_address; /* zero for any other lock */
    uint64_t count;
    uint32_t holder; /* at that count, by its process's own IDs; zero if it had none */
};

/* The lock that a thread was last found asleep on. */
struct awaited_lock {
    bool is_awaited;
    uint64_t address;
    struct counted_lock counted;
    uint64_t first_reading_ns;
    uint64_t last_reading_ns;
    uint64_t next_reading_ns;
};

struct probed_thread {
    uint32_t pid;
    uint32_t tid;
    uint32_t own_tid; /* in its own PID namespace; zero until that is needed */
    struct awaited_lock lock;
    int files[THREAD_FILE_COUNT]; /* negative unless open */
    bool keeps_files;             /* open from one poll to the next */
    struct memory_region stack;
};

/* What the probes of all threads share. */
struct thread_probe {
    size_t spare_keepers; /* how many more threads may keep their files open */
    bool was_denied;      /* some sleeping thread could not be read for want of permission */
    VECTOR(struct memory_region) regions;
    uint32_t regions_pid; /* set this to zero when they may be out of date */
};

void thread_probe_deinit(struct thread_probe *probe);

static inline struct probed_thread probed_thread(uint32_t pid, uint32_t tid)
{
    return (struct probed_thread){.pid = pid, .tid = tid, .files = {-1, -1}};
}

/* Closes the files that the poll opened, unless the thread may keep them. */
void probe_end_poll(struct thread_probe *probe, struct probed_thread *thread);
void probe_close_files(struct thread_probe *probe, struct probed_thread *thread);

/* Leaves errno set on failure. */
bool probe_counts(struct probed_thread *thread, struct scheduler_counts *counts);
/* False if the thread is not asleep. */
bool probe_system_call(struct thread_probe *probe, struct probed_thread *thread,
                       struct system_call *call);
/* Appends the thread's stack from `sp` up. */
void probe_stack(struct thread_probe *probe, struct probed_thread *thread, uint64_t sp,
                 byte_vector *bytes);
