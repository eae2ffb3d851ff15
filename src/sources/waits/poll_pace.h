/* Decides when threads are polled. A sweep comes about once a period and polls the threads that are
 * due. While that takes little of a CPU, a thread that may be asleep is due at once. Otherwise each
 * is put off by a random delay of its own, so that threads which move in step are not all seen in
 * the same phase. Nothing that a poll finds has a say in when the next one falls. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct poll_pace {
    uint64_t period_ns;
    double share_of_cpu; /* that polls may usually take */
    uint64_t sweep_began_ns;
    uint64_t sweep_spacing_ns; /* on average, of late */
    uint64_t delay_ns;         /* the scale of the random delays */

    uint64_t window_began_ns; /* of the time over which the cost is measured */
    uint64_t window_cost_ns;
    unsigned seed;
};

struct poll_pace poll_pace(uint64_t period_ns, double share_of_cpu, uint64_t time_ns);

void pace_begin_sweep(struct poll_pace *pace, uint64_t time_ns);
/* Notes the CPU time that a part of a sweep took, and gives the earliest time to go on. */
uint64_t pace_after_work(struct poll_pace *pace, uint64_t cost_ns, uint64_t time_ns);
uint64_t pace_next_sweep_ns(struct poll_pace *pace, size_t thread_count);

/* From one poll of a thread to the next, where nothing tells when it sleeps. `delay_ns` on average.
 */
uint64_t pace_delay_between_polls(struct poll_pace *pace);
/* From the start of a sleep to its poll. The chance that it is below L is the square root of L over
 * `delay_ns`, which leaves enough polls for short sleeps. */
uint64_t pace_delay_into_sleep(struct poll_pace *pace);
