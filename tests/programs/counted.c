/* Programs whose counts of events are known. */
#include "common.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#define CROWD 600
#define LATECOMERS 200

volatile long watched;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

SCENARIO(writes)
{
    for (int i = 0; i < 1234; i++)
        watched = i;
}

KEPT void touch_pages(size_t count)
{
    size_t size = count * (size_t)getpagesize();
    volatile char *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    madvise((void *)pages, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += (size_t)getpagesize())
        pages[at] = 1;
    munmap((void *)pages, size);
}

SCENARIO(fault)
{
    touch_pages(strtoul(arguments[0], NULL, 10));
}

KEPT void *fault_as_named(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int i = 0; i < 100; i++) {
        touch_pages(strtoul(name, NULL, 10) / 100);
        usleep(100);
    }
    return NULL;
}

SCENARIO(fault_in_threads)
{
    pthread_t first = start_thread_with(fault_as_named, "1000");

    pthread_join(start_thread_with(fault_as_named, "3000"), NULL);
    pthread_join(first, NULL);
}

/* They take turns, so that their faults come no faster than a recorder can take them. */
KEPT void *member(void *unused)
{
    pthread_rwlock_wrlock(&gate);
    touch_pages(100);
    usleep(1000);
    pthread_rwlock_unlock(&gate);
    return unused;
}

SCENARIO(crowd)
{
    static pthread_t threads[CROWD + LATECOMERS];
    sigset_t go;
    int received;

    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go, NULL);
    pthread_rwlock_wrlock(&gate);
    for (int i = 0; i < CROWD + LATECOMERS; i++) {
        threads[i] = start_thread_with(member, NULL);
        if (i == CROWD)
            CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
        if (i >= CROWD)
            usleep(1000);
    }
    sigwait(&go, &received);
    pthread_rwlock_unlock(&gate);
    for (int i = 0; i < CROWD + LATECOMERS; i++)
        pthread_join(threads[i], NULL);
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    pause();
}

static volatile sig_atomic_t is_told;

static void note_signal(int number)
{
    is_told = number;
}

KEPT void *rests(void *unused)
{
    usleep(2000);
    return unused;
}

/* Starts threads without pause until it is told to fault. They share its CPU, where the kernel
 * trades their events for its own, and the sleepers draw the attaching out. */
SCENARIO(breeds)
{
    cpu_set_t one_cpu = {0};

    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    pthread_rwlock_wrlock(&gate);
    for (int i = 0; i < 100; i++)
        start_thread_with(member, NULL);
    signal(SIGUSR1, note_signal);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (!is_told) {
        pthread_detach(start_thread_with(rests, NULL));
        sched_yield();
    }
    touch_pages(1000);
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    pause();
}

/* Exactly two instructions a round. */
#ifdef __x86_64__
#define LOOP(rounds) __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc")
#else
#define LOOP(rounds) __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc")
#endif

KEPT void longer(long rounds)
{
    LOOP(rounds);
}

KEPT void shorter(long rounds)
{
    LOOP(rounds);
    STAY();
}

/* The argument is the number of instructions. */
SCENARIO(loops)
{
    long rounds = strtol(arguments[0], NULL, 10) / 2;

    longer(rounds / 4 * 3);
    shorter(rounds / 4);
}

MAIN(ENTRY(writes), ENTRY(fault), ENTRY(fault_in_threads), ENTRY(crowd), ENTRY(breeds),
     ENTRY(loops))
