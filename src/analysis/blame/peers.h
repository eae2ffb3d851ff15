/* What peers.c, excess.c and lateness.c share. */
#pragma once

#include "analysis/blame/blame.h"

/* A group's time in one path of functions. */
struct path_totals {
    double wall_us;
    double busy_us;      /* without its waits for a CPU */
    double most_us;      /* of that, in one member */
    double members_us;   /* of that, in the member at hand */
    double surplus_us;   /* the sum of what members have above the mean */
    double charged_us;   /* with long waits */
    double to_charge_us; /* with brief ones */
    const struct timeline *first_member;
    bool is_shared; /* more than one member has it */
    bool is_listed;
};

/* The start of a long wait, and the work that led up to it. */
struct arrival {
    uint64_t time_us;
    uint64_t end_us;
    const struct timeline *member;
    uint32_t position;   /* of its first sample */
    uint64_t set_out_us; /* when its own previous wait ended, or another's long one */
    uint64_t busy_us;
};

/* A member's running totals at one of its samples. */
struct progress {
    uint64_t time_us;
    uint64_t busy_us;
    uint64_t runnable_us;
};

/* The memory is used again for each group. */
struct peer_tables {
    struct path_totals *paths;
    id_vector listed_paths;
    VECTOR(double) waiting_us; /* for each slot of time */
    VECTOR(int32_t) workers;
    VECTOR(struct arrival) arrivals;  /* in order of time */
    VECTOR(struct progress) progress; /* of the member at hand; empty if it had CPU enough */
};

static inline struct path_totals *path_totals(struct peer_tables *tables, uint32_t path)
{
    struct path_totals *totals = &tables->paths[path];

    if (!totals->is_listed) {
        totals->is_listed = true;
        vector_push(&tables->listed_paths, path);
    }
    return totals;
}

/* Whether a member keeps the others waiting while it has this stack. */
static inline bool may_be_awaited(const struct group_waiting *group, const struct timeline *member,
                                  const struct stack_facts *facts)
{
    enum thread_state state = state_in(member, facts);

    /* One that waits at a lock keeps a team waiting only through the holder, who is a member. */
    if (group->state != STATE_MPI && (state == STATE_TEAM || state == STATE_SECTION))
        return false;
    return facts->has_code && state != group->state && state != STATE_IDLE;
}

/* lateness.c */

/* Puts the arrivals in order, and finds the work that led up to each. */
void complete_arrivals(const struct blame *blame, struct peer_tables *tables,
                       const struct group_waiting *group);
void find_progress(const struct blame *blame, struct peer_tables *tables,
                   const struct group_waiting *group, const struct timeline *member);
/* For the sample at a position in that member's timeline. */
bool is_catching_up(const struct blame *blame, const struct peer_tables *tables, uint32_t position,
                    uint32_t path);
