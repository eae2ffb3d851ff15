/* What the parts of the wall-time collector share. A thread's wall-clock time is its CPU time, its
 * sleeps and its waits for a CPU. The kernel says how much there was of each, and samples say
 * where. No stack stands for more than about one sample's time; the rest goes under [unsampled].
 *
 * A sleep is any wait in which the thread is blocked, whatever it waits for. */
#pragma once

#include "record/wall/holds.h"

/* Each class of sleeps is twice as long as the one before. */
#define LENGTH_CLASSES 16
/* Polls are random, so the time between two that hit the same call varies. It exceeds this many
 * times its average once in 3,000 times. */
#define MOST_POLLS_MISSED 8

/* A sleep, or a part of a long one. */
struct sleep {
    uint64_t end_ns;
    uint64_t blocked_ns;  /* that it is known to have lasted */
    uint64_t runnable_ns; /* from its wake-up to its thread's arrival on a CPU */
    uint64_t spacing_ns;  /* how much such sleep there is, on average, for each one sampled */

    /* The rest is known only if a poll fell in it. */
    bool is_sampled;
    bool has_stack; /* or else the thread woke during the poll, and only the innermost frame is
                       known */
    uint8_t length_class;
    enum marker marker;
    struct interned_stack stack;
    uint64_t site;        /* a hash of its pc and sp */
    uint64_t expected_ns; /* how much unsampled sleep a sample like this stands for, on average */
};

typedef VECTOR(struct sleep) sleep_list;

/* The sleeps of one length class that no poll fell in. The class's samples stand for them. */
struct unsampled_sleeps {
    struct sleep sum;
    uint32_t last_node; /* of the class's latest sample; none if it has had none */
    enum marker last_marker;
};

/* Waiting for a CPU that interrupted the thread's own running. */
struct preemption {
    uint64_t end_ns;
    uint64_t length_ns;
    uint64_t thread_cpu_ns; /* how much the thread had run by then */
    bool is_overdue;        /* at the last settlement, its sample should have come already */
};

/* A thread's stretches on a CPU, judged a few at a time. */
struct recent_turns {
    bool were_brief;
    uint64_t since_arrival;
    uint64_t since_cpu_ns;
};

struct thread_waits {
    /* How much of the thread's account has been entered as sleeps or preemptions. */
    uint64_t blocked_entered_ns;
    uint64_t preempted_entered_ns;
    uint64_t runnable_entered_ns;

    struct sleep current;
    uint64_t current_began_ns;
    uint64_t preempted_at_arrival_ns; /* the account's figure when it last came onto a CPU */
    sleep_list just_ended;            /* their waits for a CPU are not known yet */
    uint64_t arrivals;                /* on a CPU, by the last reading */
    struct recent_turns turns;
    uint64_t last_asleep_ns; /* when a poll last found it so */

    sleep_list samples; /* since the last settlement */
    struct unsampled_sleeps unsampled[LENGTH_CLASSES];
    struct map node_by_site;

    VECTOR(struct preemption) preemptions; /* that wait for the thread's next CPU sample */
    struct charge last_cpu_sample;

    struct thread_holds holds;
};

struct wall_time;

/* A way to learn when a thread's sleeps begin and end. */
struct sleep_method {
    void (*observe)(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                    const struct record *record);
    /* Enters what is known of the sleep or preemption that is going on. */
    void (*catch_up)(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                     uint64_t time_ns, bool closes_row);
};

extern const struct sleep_method sleeps_by_switches;
extern const struct sleep_method sleeps_by_polls;

struct wall_time {
    struct collector collector;
    const struct sleep_method *method;
    /* The pace of the polls, by the latest one. */
    uint64_t sweep_spacing_ns;
    uint64_t poll_delay_ns;
};

/* Charges a wait that ended at a time. `stack.node` is none if no function is known to have waited.
 */
void wall_time_charge(struct wall_time *wall, struct live_thread *thread,
                      struct interned_stack stack, enum marker marker, uint64_t end_ns,
                      uint64_t length_ns);

/* sleeps.c */

/* The sleep that a RECORD_WAIT shows, with no length yet. */
struct sleep sleep_from_poll(struct wall_time *wall, struct live_thread *thread,
                             struct thread_waits *waits, const struct record *record);
void sleeps_enter(struct thread_waits *waits, const struct sleep *sleep);
/* Enters the part of the current sleep that has passed, and leaves the rest to go on. */
void sleeps_enter_part(struct thread_waits *waits);
void sleeps_settle(struct wall_time *wall, struct live_thread *thread, struct thread_waits *waits,
                   bool closes_row);

/* preemptions.c */

void preemptions_enter(const struct wall_time *wall, const struct live_thread *thread,
                       struct thread_waits *waits, uint64_t end_ns, uint64_t length_ns);
void preemptions_match(struct wall_time *wall, struct live_thread *thread,
                       struct thread_waits *waits, const struct charge *cpu_sample);
void preemptions_settle(struct wall_time *wall, struct live_thread *thread,
                        struct thread_waits *waits, bool closes_row);
