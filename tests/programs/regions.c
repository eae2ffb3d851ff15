/* OpenMP programs with two threads whose work is measured out in CPU time. They are built with tail
 * calls, as real ones are. */
#include "common.h"

#include <omp.h>
#include <stdatomic.h>

#define TRIAL_ROUNDS 5000000

static volatile int sink;

SPINNER(compute)
SPINNER(prepare)
SPINNER(guarded)

/* Both callers share one region, and tell it which of two functions to run. */
KEPT void for_first(long rounds)
{
    BURN(rounds);
}

KEPT void for_second(long rounds)
{
    BURN(rounds + 1);
}

KEPT void shared(void (*work)(long), long rounds)
{
#pragma omp parallel num_threads(2) /* shared */
    {
        work(rounds);
        STAY();
    }
}

KEPT void first_caller(long rounds)
{
    shared(for_first, rounds);
    STAY();
}

KEPT void second_caller(long rounds)
{
    shared(for_second, rounds);
    STAY();
}

static long rounds_for(double milliseconds)
{
    double began = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);

    BURN(TRIAL_ROUNDS);
    return (long)(TRIAL_ROUNDS * milliseconds / (milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - began));
}

/* Takes the length of a region in microseconds, roughly, and how long to go on in milliseconds. */
SCENARIO(two_callers)
{
    long rounds = rounds_for(atof(arguments[0]) / 1000);
    unsigned seed = 1;

    for (int turn = 0; turn < 2 || milliseconds_on(CLOCK_THREAD_CPUTIME_ID) < atoi(arguments[1]);
         turn++) {
        if (turn < 2 ? turn : rand_r(&seed) % 4)
            first_caller(rounds);
        else
            second_caller(rounds);
    }
    STAY();
}

/* The late thread does its extra work only when the other is about to wait, so that the wait is no
 * shorter than that work however the threads are scheduled. */
static atomic_int is_waiting;

static void await_the_other(void)
{
    while (!atomic_exchange(&is_waiting, 0))
        usleep(200);
}

static inline __attribute__((always_inline)) void finish_late(int late, double milliseconds)
{
    compute(20);
    if (omp_get_thread_num() != late) {
        is_waiting = 1;
        return;
    }
    await_the_other();
    compute(milliseconds);
}

/* This ends in a jump to the runtime, so it is on no stack. */
KEPT void lopsided(void)
{
#pragma omp parallel num_threads(2) /* lopsided */
    {
        finish_late(1, 200);
        sink++;
    }
}

KEPT void meeting(void)
{
#pragma omp parallel num_threads(2) /* meeting */
    {
        finish_late(0, 100);
#pragma omp barrier
        sink++;
    }
    STAY();
}

KEPT void contended(void)
{
    atomic_int is_held = 0;

#pragma omp parallel num_threads(2) /* contended */
    {
        while (omp_get_thread_num() && !is_held)
            usleep(200);
        if (omp_get_thread_num())
            is_waiting = 1;
#pragma omp critical
        if (!atomic_exchange(&is_held, 1)) {
            await_the_other();
            guarded(80);
        }
        sink++;
    }
    STAY();
}

/* In all, the two threads compute for about the same time. */
SCENARIO(phases)
{
#pragma omp parallel num_threads(2)
    sink++;
    prepare(60);
    lopsided();
    meeting();
    contended();
    STAY();
}

KEPT void inner(void)
{
#pragma omp parallel num_threads(2) /* inner */
    {
        compute(60);
        STAY();
    }
    STAY();
}

SCENARIO(nested)
{
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2) /* nested */
    {
        inner();
        STAY();
    }
    STAY();
}

SCENARIO(tasks)
{
#pragma omp parallel num_threads(2) /* tasks */
#pragma omp single
    for (int i = 0; i < 30; i++) {
#pragma omp task /* task */
        {
            compute(8);
            STAY();
        }
    }
    STAY();
}

KEPT void *second_team(void *unused)
{
    second_caller(rounds_for(100));
    return unused;
}

SCENARIO(two_teams)
{
    pthread_t other = start_thread_with(second_team, NULL);

    first_caller(rounds_for(100));
    pthread_join(other, NULL);
}

MAIN(ENTRY(two_callers), ENTRY(phases), ENTRY(nested), ENTRY(tasks), ENTRY(two_teams))
