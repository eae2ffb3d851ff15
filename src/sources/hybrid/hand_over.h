/* Decides, for each thread, whether its CPU samples are perf's or the library's, so that no time
 * counts twice. They are perf's until the library says that it takes them. They go back when the
 * library says so, when the thread runs another program, and when the library falls silent, as it
 * does in a thread that has blocked its signals behind libc's back. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "sources/stream.h"

struct handed_thread;

/* All zeroes, with the first two fields, is a start in which no thread is known. */
struct hand_over {
    uint32_t cpu_event; /* the index of the event for CPU time */
    uint64_t period_ns;
    VECTOR(struct handed_thread) threads; /* the live ones */
    struct map by_tid;                    /* to an index plus one */
    size_t librarys_count;
    bool may_lack_threads; /* perf has lost records of births */
};

void hand_over_deinit(struct hand_over *hand_over);

/* The library says that it takes the thread's samples, or shows that by sending one. */
void hand_over_to_library(struct hand_over *hand_over, uint32_t pid, uint32_t tid);
void hand_over_to_perf(struct hand_over *hand_over, uint32_t tid);
void hand_over_process_to_perf(struct hand_over *hand_over, uint32_t pid);

/* Is given each record of perf and of the polls. False for a sample of time that the library has
 * sampled too. */
bool hand_over_admits(struct hand_over *hand_over, const struct record *record);

/* False while the library samples every thread. */
bool hand_over_needs_perf(const struct hand_over *hand_over);
