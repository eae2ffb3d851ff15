/* Spins in the main thread and in one other. */
#include "common.h"

#include <pthread.h>

SPINNER(spin_in_main)
SPINNER(spin_in_thread)

static void *second_thread(void *unused)
{
    spin_in_thread(100);
    return unused;
}

int main(void)
{
    pthread_t thread;

    spin_in_main(100);
    return pthread_create(&thread, NULL, second_thread, NULL) || pthread_join(thread, NULL);
}
