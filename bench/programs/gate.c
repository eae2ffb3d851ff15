/* gate PERCENT: three functions with fixed work, of which `changed` does PERCENT of its usual. */
#include <stdlib.h>

#define ROUNDS 10
#define STEPS 80000

static volatile unsigned long sink;

#define WORKER(name, multiplier)                                                                   \
    __attribute__((noinline)) static void name(long steps)                                         \
    {                                                                                              \
        unsigned long value = sink;                                                                \
        while (steps--)                                                                            \
            value = (value ^ (value >> 29)) * multiplier + 1;                                      \
        sink = value;                                                                              \
    }

WORKER(steady, 0xbf58476d1ce4e5b9)
WORKER(changed, 0x94d049bb133111eb)
WORKER(minor, 0x9e3779b97f4a7c15)

int main(int count, char **arguments)
{
    long percent = count > 1 ? strtol(arguments[1], NULL, 10) : 100;

    for (int round = 0; round < ROUNDS; round++) {
        steady(STEPS * 100L);
        changed(STEPS * percent * 6 / 10);
        minor(STEPS * 40L);
    }
    return 0;
}
