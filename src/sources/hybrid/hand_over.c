#include "sources/hybrid/hand_over.h"

/* Both clocks have one period, so their samples take turns in a thread that stays in user mode. In
 * one that is often in the kernel, either can miss many in a row by chance. If the library's clock
 * is working after all, its next sample takes the thread back. */
#define MOST_SAMPLES_IN_SILENCE 16

void hand_over_deinit(struct hand_over *hand_over)
{
    map_deinit(&hand_over->librarys_threads);
}

void hand_over_to_library(struct hand_over *hand_over, uint32_t tid)
{
    map_put(&hand_over->librarys_threads, tid, 1);
}

void hand_over_to_perf(struct hand_over *hand_over, uint32_t tid)
{
    map_remove(&hand_over->librarys_threads, tid);
}

static bool admits_cpu_sample(struct hand_over *hand_over, uint32_t tid)
{
    uint32_t samples_in_silence = map_get(&hand_over->librarys_threads, tid);

    if (!samples_in_silence || samples_in_silence > MOST_SAMPLES_IN_SILENCE) {
        hand_over_to_perf(hand_over, tid);
        return true;
    }
    map_put(&hand_over->librarys_threads, tid, samples_in_silence + 1);
    return false;
}

bool hand_over_admits(struct hand_over *hand_over, const struct record *record)
{
    if (!hand_over->librarys_threads.count)
        return true;
    switch (record->kind) {
    case RECORD_SAMPLE:
        return record->sample->event != hand_over->cpu_event ||
               admits_cpu_sample(hand_over, record->tid);
    case RECORD_BIRTH:
    case RECORD_EXEC:
    case RECORD_EXIT:
        hand_over_to_perf(hand_over, record->tid);
        return true;
    default:
        return true;
    }
}
