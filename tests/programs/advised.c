/* Programs that call for a hint, and programs that only seem to. */
#include "common.h"

#include <signal.h>

SPINNER(spin)

KEPT void *idle(void *unused)
{
    pause();
    return unused;
}

SCENARIO(idle_helpers)
{
    for (int i = 0; i < 4; i++)
        start_thread_with(idle, NULL);
    spin(200);
}

KEPT void *brief(void *unused)
{
    spin(0.6);
    return unused;
}

SCENARIO(brief_threads)
{
    for (int i = 0; i < 300; i++)
        pthread_join(start_thread_with(brief, NULL), NULL);
}

/* Stops the recorder, which is the parent, for so many milliseconds, and runs on for so many more.
 * The large frame makes each sample as large as it can be. */
SCENARIO(stalls_the_recorder)
{
    volatile char frame[60000];

    memset((char *)frame, 1, sizeof frame);
    spin(20);
    stop_parent();
    spin(strtod(arguments[0], NULL));
    kill(getppid(), SIGCONT);
    spin(strtod(arguments[1], NULL) + frame[0]);
}

SCENARIO(deep)
{
    volatile char frame[200000];

    memset((char *)frame, 1, sizeof frame);
    spin(200 + frame[0]);
    STAY();
}

static char *volatile text;

#define MEASURER(name)                                                                             \
    KEPT void name(double milliseconds)                                                            \
    {                                                                                              \
        FOR_MILLISECONDS(milliseconds)                                                             \
        CHECK(strlen(text) > __LINE__);                                                            \
    }

MEASURER(often)
MEASURER(seldom)

SCENARIO(two_callers)
{
    const size_t size = 4 << 20;

    text = calloc(size, 1);
    memset(text, 'x', size - 1);
    often(300);
    seldom(150);
    STAY();
}

MAIN(ENTRY(idle_helpers), ENTRY(brief_threads), ENTRY(stalls_the_recorder), ENTRY(deep),
     ENTRY(two_callers))
