/* Gives system time its callers, where perf hides it and the library tells of the ticks that found
 * a thread in the kernel.
 *
 * The accounting knows how much system time each thread had, to a period. The ticks are too few to
 * say that well, so they only divide it: at each settlement a thread's system time is shared
 * equally by its ticks since the last one. What no tick can stand for stays a bare [kernel]. */
#pragma once

#include "record/collector.h"

struct system_time_of_row;

/* All zeroes, with the collector of CPU time, is empty. */
struct system_time {
    struct collector *collector;
    VECTOR(struct system_time_of_row) rows; /* the thread rows that have had such a tick */
    struct map by_row;                      /* to an index plus one */
};

void system_time_deinit(struct system_time *system_time);

void system_time_take_tick(struct system_time *system_time, struct live_thread *thread,
                           const struct record *record);
/* Takes system time that the accounting has settled. False if its thread has had no tick. */
bool system_time_take_gap(struct system_time *system_time, const struct gap *gap);
/* The row gets no more time after the next settlement. */
void system_time_close_row(struct system_time *system_time, uint32_t thread_row);
/* Charges what it has taken, at the end of a settlement. */
void system_time_settle(struct system_time *system_time);
