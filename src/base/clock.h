/* Times are nanoseconds in a record stream and microseconds in a profile. */
#pragma once

#include "base/order.h"

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t nanoseconds_of_timeval(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

static inline uint64_t rounded_microseconds(uint64_t nanoseconds)
{
    return (nanoseconds + MICROSECOND / 2) / MICROSECOND;
}

static inline struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / SECOND),
                             .tv_nsec = (long)(nanoseconds % SECOND)};
}

/* Zero if the clock cannot be read. */
static inline uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};

    clock_gettime(clock, &time);
    return nanoseconds_of(time);
}

/* The clock of every record stream. */
static inline uint64_t now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}
