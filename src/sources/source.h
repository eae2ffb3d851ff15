/* A live source of records. The merger reads all of a recording's sources in rounds: it has each
 * gather what has happened up to the round's time, takes those records in time order, and then lets
 * each source end the round. */
#pragma once

#include "base/vector.h"
#include "sources/stream.h"

/* In place of a record's time, when there is no record. */
#define NO_RECORD UINT64_MAX

struct source {
    struct visibility sees;
    id_vector descriptors;   /* each becomes readable when a round is due */
    uint64_t next_round_ns;  /* the time by which one is due anyway */
    bool needs_exact_rounds; /* that time should be kept to better than a millisecond */
    bool is_stopped;         /* the next round is its last */

    /* Notes the records up to a time that has passed. Gives the time of the oldest. */
    uint64_t (*gather)(struct source *source, uint64_t until_ns);
    /* Delivers the gathered records up to a time. Gives the time of the next one. */
    uint64_t (*drain)(struct source *source, uint64_t until_ns, const struct sink *sink);
    /* Sets `next_round_ns`. It may deliver records that bear the round's time, such as losses. */
    void (*end_round)(struct source *source, uint64_t round_ns, const struct sink *sink);
    void (*destroy)(struct source *source);

    /* The rest are optional. */

    /* Is shown each record of the other sources. */
    void (*observe)(struct source *source, const struct record *record);
    /* Delivers the mappings that the stream may have left out, if it is worth looking. It is called
     * from within a sink, and its records stand outside the stream's order. */
    void (*find_mappings)(struct source *source, uint32_t pid, uint32_t tid,
                          const struct sink *sink);
    /* Gives the CPU time of all the threads that it has followed, the ended ones included. */
    uint64_t (*read_cpu_time)(void *source);
    /* Stops sampling, before the last round. */
    void (*stop)(struct source *source);
};

/* Frees what every source has. */
static inline void source_deinit(struct source *source)
{
    vector_deinit(&source->descriptors);
}
