/* A database on its way in. meta.db gives the metrics and a stack for each context; then each
 * thread's costs are read from profile.db, and given times by its line of trace.db. cct.db has
 * nothing more. A step that fails leaves a fault in the file that it was reading. */
#pragma once

#include "formats/hpctoolkit/conventions.h"
#include "formats/hpctoolkit/db_file.h"

/* A context as Sonde sees it: a place in one machine frame. Index 0 is the root. */
struct place {
    uint32_t parent; /* an earlier place */
    uint32_t call;   /* the place at which the machine frame begins */
    uint32_t caller; /* the stack that called that frame */
    struct frame frame;
    uint32_t loop;
    uint32_t instruction; /* its location, if the database knows only the address */
    uint32_t stack;       /* once it has been needed */
};

/* A metric of the database, which enters the profile if it has any cost. */
struct offered_metric {
    const char *name;
    double scale;      /* from a value to a weight */
    bool is_inclusive; /* the values that are read count a context's descendants too */
    double fraction;   /* left over from rounding, for the next weight to make up */
    uint64_t total;
};

/* A context's own cost in one thread. */
struct cost {
    uint64_t weight;
    uint32_t place;
    uint32_t metric; /* an offered one */
};

typedef VECTOR(struct cost) cost_list;

struct db_reader {
    struct profile *profile;
    const char *folder;
    uint64_t written_ns; /* since 1970 */
    struct db_file meta;
    struct db_file values;
    struct db_file trace;
    bool is_own_export;

    VECTOR(struct offered_metric) metrics;
    id_vector metric_of_id; /* by the ID of the values that are read; an index plus one */
    uint64_t total_weight;

    VECTOR(struct place) places;
    struct map place_of_id; /* by a context's ID */
    struct map location_of; /* by frame and loop */

    struct db_array traces;
    struct map trace_of_profile; /* an index plus one */
    uint64_t origin_ns;
};

/* A thread or GPU stream. */
struct db_thread {
    uint64_t key;   /* its rank and number, to sort by */
    uint32_t index; /* in profile.db */
    uint32_t run;
    uint32_t row; /* in the profile's threads; none for time that no thread is known to have used */
    bool is_gpu_stream;
    struct db_array events;
    struct db_block block;
    cost_list costs;
};

typedef VECTOR(struct db_thread) db_thread_list;

void read_metrics(struct db_reader *reader);
/* Adds those that have a cost to the profile, the traced one first, as untimed. Gives each offered
 * metric's row. The caller frees the result. */
uint32_t *adopt_metrics(struct db_reader *reader);

void read_contexts(struct db_reader *reader);
uint32_t stack_of_place(struct db_reader *reader, uint32_t place);

/* Adds a run for each rank, with its processes and threads. The list is in their order. */
void read_threads(struct db_reader *reader, db_thread_list *threads);
void read_costs(struct db_reader *reader, struct db_thread *thread);

void open_trace(struct db_reader *reader);
/* Finds a thread's events and when it ends. Gives the number of those in which it ran. */
uint64_t find_events(struct db_reader *reader, struct db_thread *thread);
/* Adds samples for costs of the profile's first metric, at the times that the thread's events give.
 * Gives the weight for which they have none. */
uint64_t add_traced_samples(struct db_reader *reader, const struct db_thread *thread,
                            const cost_list *costs);
