#include "sources/waits/poll_pace.h"

#include "base/clock.h"

#include <stdlib.h>
#include <sys/param.h>

#define COST_WINDOW (40 * MILLISECOND)
#define LONGEST_DELAY (5 * SECOND)
/* A sweep looks at every thread to find those that are due. */
#define SWEEP_SPACING_PER_THREAD_NS 100
/* The weight of the newest value in a running average. */
#define SMOOTHING_DIVISOR 4

static double random_fraction(struct poll_pace *pace)
{
    return (double)rand_r(&pace->seed) / RAND_MAX;
}

struct poll_pace poll_pace(uint64_t period_ns, double share_of_cpu, uint64_t time_ns)
{
    return (struct poll_pace){.period_ns = period_ns,
                              .share_of_cpu = share_of_cpu,
                              .sweep_began_ns = time_ns,
                              .sweep_spacing_ns = period_ns,
                              .window_began_ns = time_ns};
}

void pace_begin_sweep(struct poll_pace *pace, uint64_t time_ns)
{
    pace->sweep_spacing_ns -= pace->sweep_spacing_ns / SMOOTHING_DIVISOR;
    pace->sweep_spacing_ns += (time_ns - pace->sweep_began_ns) / SMOOTHING_DIVISOR;
    pace->sweep_began_ns = time_ns;
}

/* The cost falls as the time from one poll of a thread to the next grows. */
static void adjust_delay(struct poll_pace *pace, uint64_t time_ns)
{
    double share = (double)pace->window_cost_ns / (double)(time_ns - pace->window_began_ns);
    double factor = MAX(share / pace->share_of_cpu, 0.5);
    uint64_t spacing_ns = (uint64_t)((double)(pace->delay_ns + pace->sweep_spacing_ns) * factor);

    pace->delay_ns = MIN(saturating_sub(spacing_ns, pace->sweep_spacing_ns), LONGEST_DELAY);
    pace->window_began_ns = time_ns;
    pace->window_cost_ns = 0;
}

uint64_t pace_after_work(struct poll_pace *pace, uint64_t cost_ns, uint64_t time_ns)
{
    pace->window_cost_ns += cost_ns;
    if (time_ns >= pace->window_began_ns + MAX(COST_WINDOW, pace->period_ns))
        adjust_delay(pace, time_ns);
    /* Even in a rush, as when many threads begin, polls take no more than half of a CPU. */
    return time_ns + cost_ns;
}

/* An uneven pace cannot fall into step with the program's own. */
uint64_t pace_next_sweep_ns(struct poll_pace *pace, size_t thread_count)
{
    uint64_t spacing_ns = MAX(pace->period_ns, thread_count * SWEEP_SPACING_PER_THREAD_NS);

    return pace->sweep_began_ns + (uint64_t)((double)spacing_ns * (0.5 + random_fraction(pace)));
}

uint64_t pace_delay_between_polls(struct poll_pace *pace)
{
    return (uint64_t)((double)pace->delay_ns * (0.5 + random_fraction(pace)));
}

uint64_t pace_delay_into_sleep(struct poll_pace *pace)
{
    double fraction = random_fraction(pace);

    return (uint64_t)((double)pace->delay_ns * fraction * fraction);
}
