/* System time with known callers, and threads that pass between the library and perf. */
#include "common.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BLOCK_SIZE (1 << 20)
#define AREA_SIZE (256 << 10)
#define PAGE 4096

SPINNER(before)
SPINNER(spin)
SPINNER(after)

static int zeroes;

KEPT void load_table(double milliseconds)
{
    static char block[BLOCK_SIZE];

    zeroes = zeroes ? zeroes : open("/dev/zero", O_RDONLY);
    FOR_MILLISECONDS(milliseconds)
    CHECK(read(zeroes, block, sizeof block) == sizeof block);
}

KEPT void touch_pages(double milliseconds)
{
    FOR_MILLISECONDS(milliseconds)
    {
        volatile char *area =
            mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; at < AREA_SIZE; at += PAGE)
            area[at] = 1;
        munmap((void *)area, AREA_SIZE);
    }
}

/* Reads, takes page faults and computes by turns, a millisecond each, for so many milliseconds. It
 * prints the microseconds that each function took by the thread's own clock. */
SCENARIO(alternates)
{
    struct {
        const char *name;
        void (*run)(double milliseconds);
        double milliseconds;
    } turns[] = {{.name = "load_table", .run = load_table},
                 {.name = "touch_pages", .run = touch_pages},
                 {.name = "spin", .run = spin}};
    const size_t turn_count = sizeof turns / sizeof turns[0];

    FOR_MILLISECONDS(strtod(arguments[0], NULL))
    {
        for (size_t turn = 0; turn < turn_count; turn++) {
            double start = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);
            turns[turn].run(1);
            turns[turn].milliseconds += milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
        }
    }
    for (size_t turn = 0; turn < turn_count; turn++)
        printf("%s %.0f\n", turns[turn].name, turns[turn].milliseconds * 1e3);
}

/* For so many milliseconds each. */
SCENARIO(reads_then_computes)
{
    load_table(strtod(arguments[0], NULL));
    spin(strtod(arguments[1], NULL));
}

SCENARIO(blocks_signals_directly)
{
    uint64_t all = UINT64_MAX;

    before(200);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all) == 0);
    spin(800);
    CHECK(syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &all, NULL, sizeof all) == 0);
    after(200);
}

static void never_called(int signal)
{
    _exit(signal);
}

SCENARIO(handles_sigurg)
{
    before(200);
    signal(SIGURG, never_called);
    spin(300);
    load_table(300);
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

KEPT void *spin_beyond_perfs_copy(void *unused)
{
    volatile char frame[100000];

    frame[0] = 0;
    spin(300 + frame[0]);
    return unused;
}

SCENARIO(works_in_a_crowd)
{
    for (int i = 0; i < 100; i++)
        start_thread_with(sleep_for_ever, NULL);
    pthread_join(start_thread_with(spin_beyond_perfs_copy, NULL), NULL);
}

KEPT void exchange(int from, int to, int rounds)
{
    char byte = 0;

    while (rounds--) {
        CHECK(write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1);
        BURN(10000);
    }
}

/* Two processes on one CPU wake each other, and then one computes. */
SCENARIO(switches_often)
{
    int there[2];
    int back[2];
    cpu_set_t one = {0};

    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && pipe(there) == 0 && pipe(back) == 0);
    if (fork() == 0) {
        exchange(there[0], back[1], 40000);
        _exit(0);
    }
    exchange(back[0], there[1], 40000);
    CHECK(wait(NULL) > 0);
    spin(500);
}

MAIN(ENTRY(alternates), ENTRY(reads_then_computes), ENTRY(blocks_signals_directly),
     ENTRY(handles_sigurg), ENTRY(switches_often), ENTRY(works_in_a_crowd))
