/* A collector turns records into the cost of one metric. Each kind of metric has a file that
 * defines a collector_type, and a line in the table in collector.c. */
#pragma once

#include "record/accounting.h"
#include "record/python_frames.h"
#include "record/recorder.h"
#include "record/stack_walker.h"
#include "record/thinning.h"

struct collection;

/* Stands first in each type's own struct. */
struct collector {
    const struct collector_type *type;
    struct collection *collection;
    uint32_t index; /* among the collectors */
    uint32_t metric;
};

/* All but `size` and `init` are optional. */
struct collector_type {
    size_t size;              /* of the type's own struct */
    size_t thread_state_size; /* of what it keeps for each thread, which starts as zeroes */

    /* Adds its metric to the profile, and gives the metric's index. */
    uint32_t (*init)(struct collector *collector, const struct recorded_event *event);
    /* Frees what its own struct points to. */
    void (*deinit)(struct collector *collector);
    /* Frees what a thread's state points to. */
    void (*deinit_thread_state)(void *state);

    /* A sample of its own event, and the kernel's count of that event at the end. */
    void (*take_sample)(struct collector *collector, struct live_thread *thread,
                        const struct record *record);
    void (*take_total)(struct collector *collector, const struct record *record);
    /* Every record about a thread, once the accounting has seen it. */
    void (*observe)(struct collector *collector, struct live_thread *thread,
                    const struct record *record);
    /* The cost that other collectors charge. `thread` is NULL for cost that no sample shows. */
    void (*observe_charge)(struct collector *collector, struct live_thread *thread,
                           const struct charge *charge);

    /* Charges the thread's pending cost: a few times a second what is certain, and all of it if
     * `closes_row`, when the thread ends, execs, changes its name, or is paused or resumed. */
    void (*settle)(struct collector *collector, struct live_thread *thread, uint64_t time_ns,
                   bool closes_row);
    /* Charges what is known only at the end, after the last settlement. */
    void (*finish)(struct collector *collector, uint64_t time_ns);
};

extern const struct collector_type event_collector;
extern const struct collector_type cpu_time_collector;
extern const struct collector_type wall_time_collector;
extern const struct collector_type heap_collector;
extern const struct collector_type io_collector;

typedef VECTOR(struct collector *) collector_list;

/* A recording's collectors, and what they share. */
struct collection {
    struct output *output;
    struct tasks *tasks;
    struct accounting *accounting;
    struct stack_walker walker;
    struct thinning thinning;
    struct python_splicer python;
    struct kernel_locator kernel_locator;
    bool was_ever_paused;

    collector_list collectors;
    collector_list by_event;
    collector_list observers; /* those that have `observe` or `observe_charge` */
    struct stack stack;       /* its memory is used again for each sample */
};

/* For collectors. */

void *collector_thread_state(const struct collector *collector, struct live_thread *thread);

struct interned_stack {
    uint32_t node;
    enum quality quality;
};

struct interned_stack collect_stack(struct collector *collector, struct live_thread *thread,
                                    const struct record *record);
/* Charges a weight to the sample's stack, now or once the stack's outer frames are known. */
void collect_sample(struct collector *collector, struct live_thread *thread,
                    const struct record *record, uint64_t weight);
/* Charges cost whose stack is known. It fills in the row's metric. */
void collect_row(struct collector *collector, struct sample row);
/* Charges cost that the kernel measured and no sample shows, under a marker. */
void collect_unsampled(struct collector *collector, uint32_t thread_row, uint64_t time_ns,
                       uint64_t weight, enum marker marker);

/* For the recorder, which fills in the first fields. */

void collection_add_collectors(struct collection *collection,
                               const struct recorder_options *options);
/* Every thread must have been forgotten. */
void collection_deinit(struct collection *collection);

/* `thread` is NULL for an event's total. */
void collection_take(struct collection *collection, struct live_thread *thread,
                     const struct record *record);
void collection_settle(struct collection *collection, struct live_thread *thread, uint64_t time_ns,
                       bool closes_row);
void collection_finish(struct collection *collection, uint64_t time_ns);
/* Charges the samples from no later than `expiry_ns` that still wait for their outer frames. */
void collection_release_held(struct collection *collection, struct live_thread *thread,
                             uint64_t expiry_ns);
/* Frees what the collectors keep for a thread. */
void collection_forget_thread(struct collection *collection, struct live_thread *thread);
