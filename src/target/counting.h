/* Counts events on a target, without sampling. */
#pragma once

#include "base/interner.h"
#include "target/counts.h"
#include "target/target.h"

enum split {
    SPLIT_NONE,      /* one count for the whole target */
    SPLIT_BY_CPU,    /* one for each CPU */
    SPLIT_BY_THREAD, /* one for each thread; for a running process, each that was there */
};

/* One event's count, in all or for one CPU or thread. */
struct reading {
    uint32_t event;
    uint32_t part;    /* the CPU or the thread's ID */
    const char *name; /* of the thread; it lasts as long as the counting */
    struct count_sum sum;
};

typedef VECTOR(struct reading) reading_list;

struct counting;

/* Opens every event that is not `skipped`. The target and events must outlive the result. */
struct counting *counting_create(const struct target *target, const event_list *events,
                                 const bool *skipped, enum split split, struct error *error);
void counting_destroy(struct counting *counting);

/* With SPLIT_BY_THREAD, call this now and then so that no thread's last counts are lost. */
void counting_poll(struct counting *counting);
/* Replaces `readings` with the counts so far. Their order is the same each time, until a thread
 * ends. */
bool counting_read(struct counting *counting, reading_list *readings, struct error *error);
