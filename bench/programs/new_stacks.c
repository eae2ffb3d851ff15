/* new_stacks SECONDS DEPTH: takes a new call path nearly every time, as a tree search does. */
#include <stdlib.h>
#include <time.h>

#define STEP_COUNT 8

static unsigned seed = 1;
static void (*steps[STEP_COUNT])(int depth);

#define STEP(number)                                                                               \
    static __attribute__((noinline)) void step##number(int depth)                                  \
    {                                                                                              \
        if (depth)                                                                                 \
            steps[rand_r(&seed) % STEP_COUNT](depth - 1);                                          \
        for (volatile int i = 0; !depth && i < 20000; i++)                                         \
            continue;                                                                              \
        __asm__("" : : "i"(number)); /* keeps the steps apart */                                   \
    }
STEP(0)
STEP(1)
STEP(2)
STEP(3)
STEP(4)
STEP(5)
STEP(6)
STEP(7)

static void (*steps[STEP_COUNT])(int depth) = {step0, step1, step2, step3,
                                               step4, step5, step6, step7};

int main(int count, char **arguments)
{
    while (count == 3 && (double)clock() < strtod(arguments[1], NULL) * CLOCKS_PER_SEC)
        step0((int)strtol(arguments[2], NULL, 10));
    return 0;
}
