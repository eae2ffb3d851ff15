#include "record/thinning.h"

#include "base/clock.h"
#include "base/map.h"

#include <sys/param.h>

/* Fewer CPUs than this have rings large enough to ride out a burst. */
#define CROWD 16
#define CROWD_INTERVAL (100 * MILLISECOND)
/* Stacks may take a third of the time: the recorder may share its CPU with a busy thread, and the
 * samples that it passes over cost something too. */
#define TIME_DIVISOR 3
/* Between these backlogs, the share of samples that is unwound falls from all to the least. A ring
 * lasts about 15 ms. */
#define HARMLESS_BACKLOG MILLISECOND
#define LONGEST_BACKLOG (3 * MILLISECOND)
#define LEAST_SHARE (1.0 / 128)
/* A stack that took longer met a new module, or the recorder was kept from its CPU. */
#define LONGEST_STACK (250 * MICROSECOND)
#define DRAW_STEPS 1024

static void note_sample(struct thinning *thinning, uint32_t cpu, uint64_t time_ns)
{
    bool interval_is_over = time_ns / CROWD_INTERVAL != thinning->interval;
    uint64_t cpus = thinning->cpus | (uint64_t)1 << cpu % 64;
    bool is_crowd = __builtin_popcountll(cpus) >= CROWD;

    thinning->is_crowded = is_crowd || (thinning->is_crowded && !interval_is_over);
    thinning->cpus = interval_is_over ? 0 : cpus;
    thinning->interval = time_ns / CROWD_INTERVAL;
    thinning->backlog_ns = saturating_sub(
        thinning->backlog_ns, saturating_sub(time_ns, thinning->time_ns) / TIME_DIVISOR);
    thinning->time_ns = time_ns;
}

static double share_to_unwind(const struct thinning *thinning)
{
    double room = (double)(LONGEST_BACKLOG - thinning->backlog_ns) /
                  (double)(LONGEST_BACKLOG - HARMLESS_BACKLOG);

    return MAX(room * room, LEAST_SHARE);
}

/* From 0.5 to 1.5, so that the stride cannot fall in step with a loop of the program. */
static double draw_wait(struct thinning *thinning)
{
    return 0.5 + (double)(hash_integer(hash_integer(++thinning->draws)) % DRAW_STEPS) / DRAW_STEPS;
}

uint64_t thinning_weigh(struct thinning *thinning, struct thinned_thread *thread, uint32_t cpu,
                        uint64_t time_ns, uint64_t weight)
{
    note_sample(thinning, cpu, time_ns);
    weight += thread->carried_weight;
    thread->carried_weight = 0;
    if (thinning->backlog_ns <= HARMLESS_BACKLOG)
        return weight;
    if (thread->wait <= 0)
        thread->wait = draw_wait(thinning);
    thread->wait -= share_to_unwind(thinning);
    if (thread->wait <= 0)
        return weight;
    thread->carried_weight = weight;
    thread->carried_until_ns = time_ns;
    return 0;
}

void thinning_spend(struct thinning *thinning, uint64_t length_ns)
{
    thinning->backlog_ns =
        MIN(thinning->backlog_ns + MIN(length_ns, LONGEST_STACK), LONGEST_BACKLOG);
}
