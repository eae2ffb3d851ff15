/* Decides, for each thread, whether its CPU samples are perf's or the library's, so that no time
 * counts twice. They are perf's until the library says that it takes them. They go back when the
 * library says so, when the thread ends or runs another program, and when the library falls silent,
 * as it does in a thread that has blocked its signals behind libc's back. */
#pragma once

#include "base/map.h"
#include "sources/stream.h"

/* All zeroes, with the event, is a start in which perf samples every thread. */
struct hand_over {
    uint32_t cpu_event; /* the index of the event for CPU time */
    /* By tid: one more than the number of perf's samples since the library was heard from. */
    struct map librarys_threads;
};

void hand_over_deinit(struct hand_over *hand_over);

/* The library says that it takes the thread's samples, or shows that by sending one. */
void hand_over_to_library(struct hand_over *hand_over, uint32_t tid);
void hand_over_to_perf(struct hand_over *hand_over, uint32_t tid);

/* Is given each of perf's records. False for a sample of time that the library has sampled too. */
bool hand_over_admits(struct hand_over *hand_over, const struct record *record);
