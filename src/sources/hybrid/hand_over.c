#include "sources/hybrid/hand_over.h"

#include "channel/channel.h"

#include <sys/param.h>

/* Both clocks have one period, so their samples take turns in a thread that stays in user mode. In
 * one that is often in the kernel, either can miss many in a row by chance. If the library's clock
 * is working after all, its next sample takes the thread back. */
#define MOST_SILENT_PERIODS 16

struct handed_thread {
    uint32_t pid;
    uint32_t tid;
    bool is_librarys;
    /* Since the library was last heard from: perf's samples, and the first reading of the clock. */
    uint32_t dropped_samples;
    uint64_t first_reading_ns;
};

void hand_over_deinit(struct hand_over *hand_over)
{
    vector_deinit(&hand_over->threads);
    map_deinit(&hand_over->by_tid);
}

static struct handed_thread *find(const struct hand_over *hand_over, uint32_t tid)
{
    uint32_t found = map_get(&hand_over->by_tid, tid);

    return found ? &hand_over->threads.items[found - 1] : NULL;
}

static void assign(struct hand_over *hand_over, uint32_t pid, uint32_t tid, bool is_librarys)
{
    if (!find(hand_over, tid))
        map_put(&hand_over->by_tid, tid, vector_push(&hand_over->threads, {0}) + 1);

    struct handed_thread *thread = find(hand_over, tid);
    if (thread->is_librarys)
        hand_over->librarys_count--;
    if (is_librarys)
        hand_over->librarys_count++;
    *thread = (struct handed_thread){.pid = pid, .tid = tid, .is_librarys = is_librarys};
}

void hand_over_to_library(struct hand_over *hand_over, uint32_t pid, uint32_t tid)
{
    assign(hand_over, pid, tid, true);
}

void hand_over_to_perf(struct hand_over *hand_over, uint32_t tid)
{
    const struct handed_thread *thread = find(hand_over, tid);

    if (thread)
        assign(hand_over, thread->pid, tid, false);
}

void hand_over_process_to_perf(struct hand_over *hand_over, uint32_t pid)
{
    vector_each (thread, &hand_over->threads) {
        if (thread->pid == pid)
            hand_over_to_perf(hand_over, thread->tid);
    }
}

static void forget(struct hand_over *hand_over, struct handed_thread *thread)
{
    uint32_t tid = thread->tid;

    hand_over_to_perf(hand_over, tid);
    *thread = hand_over->threads.items[--hand_over->threads.count];
    map_put(&hand_over->by_tid, thread->tid, (uint32_t)(thread - hand_over->threads.items) + 1);
    map_remove(&hand_over->by_tid, tid);
}

static uint64_t longest_silence_ns(const struct hand_over *hand_over)
{
    return MAX(MOST_SILENT_PERIODS * hand_over->period_ns, LONGEST_SILENCE_NS);
}

static bool admits_cpu_sample(struct hand_over *hand_over, struct handed_thread *thread)
{
    if (thread->is_librarys &&
        ++thread->dropped_samples * hand_over->period_ns > longest_silence_ns(hand_over))
        hand_over_to_perf(hand_over, thread->tid);
    return !thread->is_librarys;
}

/* While perf's timer is off, only the thread's clock shows that the library has fallen silent. */
static void take_reading(struct hand_over *hand_over, struct handed_thread *thread, uint64_t cpu_ns)
{
    if (!thread->first_reading_ns)
        thread->first_reading_ns = cpu_ns;
    if (cpu_ns > thread->first_reading_ns + longest_silence_ns(hand_over))
        hand_over_to_perf(hand_over, thread->tid);
}

bool hand_over_admits(struct hand_over *hand_over, const struct record *record)
{
    switch (record->kind) {
    case RECORD_LOSS:
        hand_over->may_lack_threads |= record->loss.kind == LOSS_MAPPINGS;
        return true;
    case RECORD_BIRTH:
    case RECORD_EXEC:
        assign(hand_over, record->pid, record->tid, false);
        return true;
    default:
        break;
    }
    struct handed_thread *thread = find(hand_over, record->tid);
    if (thread && record->kind == RECORD_EXIT)
        forget(hand_over, thread);
    else if (thread && record->kind == RECORD_THREAD_TIMES)
        take_reading(hand_over, thread, record->times.cpu_ns);
    else if (thread && record->kind == RECORD_SAMPLE &&
             record->sample->event == hand_over->cpu_event)
        return admits_cpu_sample(hand_over, thread);
    return true;
}

bool hand_over_needs_perf(const struct hand_over *hand_over)
{
    return hand_over->may_lack_threads || !hand_over->librarys_count ||
           hand_over->librarys_count < hand_over->threads.count;
}
