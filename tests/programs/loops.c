/* Nested loops, partly inlined, on lines that the tests find by their comments. */
#include "common.h"

static volatile unsigned long sink;
static volatile int rounds = 2000;

static inline __attribute__((always_inline)) unsigned long stir(unsigned long value)
{
    for (int round = rounds; round > 0; round--)                  /* inner */
        value = (value ^ (value >> 29)) * 0xbf58476d1ce4e5b9 + 1; /* body */
    return value;
}

SPINNER(callee)

KEPT void nest(long count)
{
    for (long i = 0; i < count; i++) /* outer */
        sink = stir(sink);           /* inlined call */
    callee(100);                     /* real call */
    STAY();
}

int main(int count, char **arguments)
{
    nest(count > 1 ? strtol(arguments[1], NULL, 10) : 100000);
    return 0;
}
