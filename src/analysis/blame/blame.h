/* What the ways of finding a wait's cause share: each thread's samples in order of time, what each
 * stack is doing, and the waiting that each sample has been charged with so far. */
#pragma once

#include "analysis/blame/caused_wait.h"
#include "analysis/selection.h"
#include "base/order.h"

#include <sys/param.h>

/* Waits that are idle or not, depending on the thread. */
enum idleness {
    IDLE_NEVER,
    IDLE_UNLESS_MAIN,    /* on a condition or in poll: a main thread there waits for a result */
    IDLE_UNLESS_IN_TEAM, /* an OpenMP worker between regions */
};

struct stack_facts {
    uint8_t state;    /* enum thread_state */
    uint8_t idleness; /* enum idleness */
    bool is_asleep;
    bool is_runnable; /* it waits for a CPU, in whatever state */
    bool has_code;    /* otherwise it is only markers, and its time is known only roughly */
    uint32_t path;    /* the same for all stacks with the same functions inside an OpenMP region */
};

/* A thread, under all its names and across its execs. */
struct timeline {
    uint32_t *samples; /* of wall-time */
    uint32_t count;
    uint32_t row; /* its last in the profile */
    bool is_main;
    bool has_team;
    uint64_t clock_offset_us; /* puts the ranks of a job on one clock */
    uint64_t by_state[STATE_COUNT];
    uint64_t runnable_us; /* in any state */
};

typedef VECTOR(const struct timeline *) timeline_list;

/* Waiting that a sample caused only because its thread had been kept from a CPU. */
struct lateness {
    uint64_t sample;
    float amount_us;
};

struct blame {
    const struct profile *profile;
    struct search *search;
    uint64_t period_us;     /* of the polls */
    uint64_t cpu_period_us; /* of the CPU samples, which may come only at the kernel's ticks */
    struct stack_facts *stacks;
    uint32_t path_count;
    VECTOR(struct timeline) timelines;
    uint32_t *timeline_of_thread;
    uint32_t *sample_order; /* the timelines point into it */

    /* For each sample. What is charged to one that itself waits for a thread is to be passed on. */
    float *caused_us;
    float *to_pass_on_us;
    VECTOR(struct lateness) lateness;
    double explained_us;
};

static inline const struct sample *sample_at(const struct blame *blame, uint32_t sample)
{
    return &blame->profile->samples.items[sample];
}

static inline const struct stack_facts *facts_at(const struct blame *blame, uint32_t sample)
{
    return &blame->stacks[sample_at(blame, sample)->stack];
}

static inline enum thread_state state_in(const struct timeline *timeline,
                                         const struct stack_facts *facts)
{
    bool is_idle = (facts->idleness == IDLE_UNLESS_MAIN && !timeline->is_main) ||
                   (facts->idleness == IDLE_UNLESS_IN_TEAM && !timeline->has_team);

    return is_idle ? STATE_IDLE : facts->state;
}

static inline bool is_on_cpu(const struct stack_facts *facts)
{
    return !facts->is_asleep && !facts->is_runnable;
}

static inline double caused_by(const struct blame *blame, uint32_t sample)
{
    return (double)blame->caused_us[sample] + blame->to_pass_on_us[sample];
}

static inline void charge_waiting(struct blame *blame, uint32_t sample, double amount_us)
{
    bool waits_too = waits_for_a_thread(facts_at(blame, sample)->state);

    (waits_too ? blame->to_pass_on_us : blame->caused_us)[sample] += (float)amount_us;
}

/* stack_facts.c */

void find_stack_facts(struct blame *blame);
/* The stack without its innermost markers and frames of the C library. */
uint32_t own_part_of(const struct profile *profile, uint32_t stack);
/* The same number for two sleeps at the same call by the program, whatever its callers are. */
uint64_t wait_site(const struct profile *profile, uint32_t stack);

/* timelines.c */

void make_timelines(struct blame *blame, uint32_t wall_metric);

/* caused_samples.c */

/* Turns the charges into samples of the metric. `is_dropped` may be NULL. */
void add_caused_samples(struct blame *blame, struct profile *profile, uint32_t metric,
                        const bool *is_dropped);

/* holders.c: locks, joins and the GIL */

struct holders;

struct holders *holders_create(const struct blame *blame);
void holders_destroy(struct holders *holders);
void holders_charge(const struct holders *holders, struct blame *blame);
/* Follows chains, in which a holder waits for another. */
void holders_pass_on(struct holders *holders, struct blame *blame);

/* peers.c: threads or ranks that work together */

/* The waiting of a group in one state. */
struct group_waiting {
    const timeline_list *members;
    enum thread_state state;
    bool only_passes_on; /* its own waiting has been charged already */
    double own_us;       /* its length */
    double owed_us;      /* what is to be charged for it, with what was passed on */
    /* The parts of those in waits too brief to tell what happened meanwhile. */
    double brief_own_us;
    double brief_owed_us;
    double explained_us;
};

struct peer_tables;

struct peer_tables *peer_tables_create(const struct blame *blame);
void peer_tables_destroy(struct peer_tables *tables);
/* Charges each long wait to the members that worked meanwhile. A wait at a lock is charged only if
 * that was one member. */
void charge_long_waits(struct blame *blame, struct peer_tables *tables,
                       struct group_waiting *group);
/* Charges the brief ones to the code in which some members spent more time than the others. */
void charge_brief_waits(struct blame *blame, struct peer_tables *tables,
                        struct group_waiting *group);

/* sections.c */

/* Finds the critical sections that some thread waited to enter in that state. For each stack in
 * one, gives the location of the call that took the lock. The caller frees the result. */
uint32_t *find_critical_sections(const struct blame *blame, enum thread_state state);

/* section_waits.c: locks that name no holder */

void charge_section_waits(struct blame *blame, struct peer_tables *tables,
                          const uint32_t *section_of_stack, struct group_waiting *group);
