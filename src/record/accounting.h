/* Divides each thread's life into running, waiting for a CPU and blocked, and keeps the profile's
 * CPU time equal to the kernel's own count. docs/architecture.md works through an example.
 *
 * Samples cover most of a thread's CPU time. The rest is its gap, which is settled a few times a
 * second under [lost], [kernel] or [unsampled], never under a neighbouring sample. Threads can
 * trade timer ticks among themselves, so gaps are charged only as far as the recording as a whole
 * is short.
 *
 * Invariants:
 * 1. A settlement never takes the charged time past the measured time.
 * 2. Each gap is settled once, and its parts add up to no more than it.
 * 3. Paused time and time in the kernel are parts of the charged time.
 * 4. At the end, the charged time is at least the kernel's total. */
#pragma once

#include "record/recorder.h"
#include "record/tasks.h"

/* A gap is set aside when it reaches this length, so that it bears about the time of its cause. */
#define LONGEST_UNDATED_GAP (10 * MILLISECOND)

struct accounting;

/* A way to learn how long each thread ran. */
struct accounting_method {
    /* Is given every record that is about a thread. */
    void (*take)(struct accounting *accounting, struct live_thread *thread,
                 const struct record *record);
    /* Brings the thread's totals up to a time, as far as they are known. */
    void (*advance)(struct accounting *accounting, struct live_thread *thread, uint64_t time_ns);
    /* The CPU time that a sample stands for, which it enters as covered. */
    uint64_t (*weigh)(struct accounting *accounting, struct live_thread *thread,
                      const struct record *record);
    /* How much of a gap needs no cause but that the timer's period is not yet over. */
    uint64_t (*partial_periods_ns)(const struct accounting *accounting,
                                   const struct live_thread *thread);
    /* Optional: is told that the thread's row, or whether it is paused, is about to change. */
    void (*close_row)(struct accounting *accounting, struct live_thread *thread);
    /* Optional: checks the totals against another clock, before a settlement. */
    void (*correct)(struct accounting *accounting);
    /* A timer expires in every period, so one with no sample ended where samples are not taken. */
    bool misses_no_period;
    /* `correct` adds to the time of ended threads, so their gaps wait for it. */
    bool corrects_ended_threads;
};

extern const struct accounting_method accounting_by_switches;
extern const struct accounting_method accounting_by_polls;
extern const struct accounting_method accounting_by_clocks;

/* CPU time of one thread row that no sample covers. */
struct gap {
    uint32_t thread_row;
    uint64_t time_ns;
    uint64_t length_ns;
    uint64_t partial_periods_ns; /* of the length */
};

struct meter_account {
    struct cpu_meter source;
    uint64_t read_at_ns;
    uint64_t excess_ns;      /* what it has counted and no thread has used */
    uint64_t unexplained_ns; /* what more it had at its last reading, with no known user */
};

struct accounting {
    const struct accounting_method *method;
    struct tasks *tasks;
    struct visibility sees;
    struct meter_account meter;
    uint64_t period_ns;
    /* Enters settled time in the profile. NULL if CPU time is not recorded. */
    void (*charge)(void *context, const struct gap *part, enum marker marker);
    void (*end_settlement)(void *context); /* follows a settlement's last charge */
    void *context;

    uint64_t measured_ns;
    uint64_t charged_ns; /* to samples and markers, or left out during a pause */
    uint64_t paused_ns;
    uint64_t in_kernel_ns;
    VECTOR(struct gap) gaps; /* to be settled */
    uint64_t settled_ns;     /* the time of the latest settlement */

    uint64_t recently_lost_ns; /* the most that recently lost samples can stand for */
    uint64_t ever_lost_ns;     /* the same for all of them, less what is charged to [lost] */
    bool was_throttled;        /* since the last settlement */

    /* Of the threads that have been settled for the last time. */
    uint64_t blocked_ns;
    uint64_t runnable_ns;
    uint64_t busiest_ns;
};

void accounting_init(struct accounting *accounting, struct tasks *tasks, struct visibility sees,
                     struct cpu_meter meter);
void accounting_deinit(struct accounting *accounting);

void accounting_take(struct accounting *accounting, struct live_thread *thread,
                     const struct record *record);
void accounting_lose(struct accounting *accounting, uint64_t sample_count);
/* The CPU time that a sample stands for; zero during a pause. */
uint64_t accounting_weigh(struct accounting *accounting, struct live_thread *thread,
                          const struct record *record);

/* Sets the thread's gap so far aside for its present row, as when it ends or changes its name. */
void accounting_close_row(struct accounting *accounting, struct live_thread *thread,
                          uint64_t time_ns);
void accounting_settle(struct accounting *accounting, uint64_t time_ns);
/* The last settlement, after every thread has ended. `total_ns` is the kernel's count, or zero. */
void accounting_finish(struct accounting *accounting, uint64_t total_ns, uint64_t time_ns);

uint64_t thread_runnable_ns(const struct live_thread *thread);
uint64_t thread_blocked_ns(const struct live_thread *thread);

/* For the methods. */

void accounting_add_recorded_time(struct accounting *accounting, struct live_thread *thread,
                                  uint64_t length_ns);
void accounting_add_paused_time(struct accounting *accounting, struct live_thread *thread,
                                uint64_t length_ns);
/* One or the other, as the thread's process is now. */
void accounting_add_cpu_time(struct accounting *accounting, struct live_thread *thread,
                             uint64_t length_ns);
/* Moves the thread's `counted_until_ns` on, within its life, and gives by how much. */
uint64_t accounting_count_until(struct live_thread *thread, uint64_t time_ns);

/* Each CPU that a thread has run on has a timer that is part of the way through its period. */
void accounting_note_cpu(struct live_thread *thread, uint32_t cpu);
uint64_t accounting_unfinished_periods_ns(const struct accounting *accounting,
                                          const struct live_thread *thread);
/* The same, or what is to be expected of them if the thread has ended. */
uint64_t accounting_partial_periods_of_cpus_ns(const struct accounting *accounting,
                                               const struct live_thread *thread);

static inline uint64_t thread_gap_ns(const struct live_thread *thread)
{
    return saturating_sub(thread->account.cpu_ns, thread->account.covered_ns);
}
