/* Keeps the recorder ahead of a machine with more busy CPUs than one thread can unwind for. It then
 * unwinds only an even share of each thread's samples, and each of those also carries the weight of
 * the ones that were passed over since the last. So every thread's total stays exact, and its
 * profile is that of a lower rate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeroes is a beginning. */
struct thinning {
    /* How far a recorder would be behind that spent only a fixed share of its time on stacks. */
    uint64_t backlog_ns;
    uint64_t time_ns;
    uint64_t interval;
    uint64_t cpus; /* a bit for each CPU, modulo 64, that has had a sample in that interval */
    bool is_crowded;
    uint32_t draws;
};

/* What is kept for each thread and event. All zeroes is a beginning. */
struct thinned_thread {
    uint64_t carried_weight;
    uint64_t carried_until_ns;
    double wait; /* its next stack is unwound when the shares of its samples add up to this */
};

/* The weight to charge to a sample's stack, or zero if it is to be passed over. */
uint64_t thinning_weigh(struct thinning *thinning, struct thinned_thread *thread, uint32_t cpu,
                        uint64_t time_ns, uint64_t weight);

/* Tells it how long a stack took, by the wall clock. That matters only while `is_crowded`. */
void thinning_spend(struct thinning *thinning, uint64_t length_ns);
