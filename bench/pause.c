/* pause DEPTH RATE: reads the clock in a loop, DEPTH frames deep, for two seconds. Prints, in
 * microseconds, the median of the longest gaps: as many of them as there should be samples, at RATE
 * a second. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SECONDS 2
#define SHORTEST_GAP 1000
#define MOST_GAPS 100000

static uint64_t gaps[MOST_GAPS];
static size_t gap_count;

static uint64_t nanoseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static __attribute__((noinline)) int descend(long depth)
{
    volatile char frame[40] = {0};

    if (depth > 0)
        return descend(depth - 1) + frame[0];
    for (uint64_t last = nanoseconds(), end = last + SECONDS * 1000000000ULL; last < end;) {
        uint64_t time = nanoseconds();
        if (time - last > SHORTEST_GAP && gap_count < MOST_GAPS)
            gaps[gap_count++] = time - last;
        last = time;
    }
    return frame[0];
}

static int longest_first(const void *a, const void *b)
{
    return (*(const uint64_t *)a < *(const uint64_t *)b) -
           (*(const uint64_t *)a > *(const uint64_t *)b);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    int result = descend(strtol(arguments[1], NULL, 10));
    size_t expected = strtoul(arguments[2], NULL, 10) * SECONDS;

    qsort(gaps, gap_count, sizeof *gaps, longest_first);
    size_t middle = (expected < gap_count ? expected : gap_count) / 2;
    printf("%.2f\n", (double)gaps[middle] / 1e3);
    return result;
}
