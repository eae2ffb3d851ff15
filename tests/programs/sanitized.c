/* Threads, a signal, a library and a child, for a sanitizer to watch. With an argument, it also has
 * faults, of which each sanitizer finds one. */
#include "common.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>

SPINNER(spin)

static volatile sig_atomic_t was_signalled;
static volatile int shared;
static int is_faulty;

static void note_signal(int number)
{
    was_signalled = number;
}

KEPT void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    if (is_faulty)
        shared++;
    spin(100);
    STAY();
    return unused;
}

static void commit_faults(void)
{
    volatile int largest = INT_MAX;
    int *volatile memory = malloc(2 * sizeof *memory);

    shared = largest + is_faulty;
    if (memory[is_faulty] > memory[is_faulty + 1]) /* NOLINT: never set, and past the end */
        was_signalled = 0;
    memory = NULL;
}

int main(int count, char **arguments)
{
    is_faulty = count > 1 && *arguments[1];
    pthread_t first = start_thread_with(worker, NULL);
    pthread_t second = start_thread_with(worker, NULL);

    pthread_join(first, NULL);
    pthread_join(second, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    CHECK(was_signalled && dlclose(dlopen("libresolv.so.2", RTLD_NOW)) == 0);
    CHECK(system("echo from a child") == 0);
    for (int i = 0; i < 10 && is_faulty; i++)
        commit_faults();
    return 0;
}
