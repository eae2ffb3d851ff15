/* Reads, takes page faults and computes by turns, for a millisecond of CPU time each, and prints
 * the seconds that each function took by the thread's own clock. Usage: alternating SECONDS */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TURN_SECONDS 1e-3
#define BLOCK_SIZE (1 << 20)
#define AREA_SIZE (256 << 10)

static int zeroes;
static volatile double sink;

static double cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

__attribute__((noinline)) static void load_table(void)
{
    static char block[BLOCK_SIZE];

    for (double end = cpu_seconds() + TURN_SECONDS; cpu_seconds() < end;) {
        if (read(zeroes, block, sizeof block) != sizeof block)
            abort();
    }
}

__attribute__((noinline)) static void touch_pages(void)
{
    for (double end = cpu_seconds() + TURN_SECONDS; cpu_seconds() < end;) {
        volatile char *area =
            mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; at < AREA_SIZE; at += 4096)
            area[at] = 1;
        munmap((void *)area, AREA_SIZE);
    }
}

__attribute__((noinline)) static void compute(void)
{
    for (double end = cpu_seconds() + TURN_SECONDS; cpu_seconds() < end;) {
        for (int i = 0; i < 20000; i++)
            sink = sink * 0.5 + 1;
    }
}

int main(int count, char **arguments)
{
    struct {
        const char *name;
        void (*run)(void);
        double seconds;
    } turns[] = {{.name = "load_table", .run = load_table},
                 {.name = "touch_pages", .run = touch_pages},
                 {.name = "compute", .run = compute}};
    const size_t turn_count = sizeof turns / sizeof turns[0];
    double length = count > 1 ? strtod(arguments[1], NULL) : 1;

    zeroes = open("/dev/zero", O_RDONLY);
    for (size_t turn = 0; cpu_seconds() < length; turn = (turn + 1) % turn_count) {
        double start = cpu_seconds();
        turns[turn].run();
        turns[turn].seconds += cpu_seconds() - start;
    }
    for (size_t turn = 0; turn < turn_count; turn++)
        printf("%s %.6f\n", turns[turn].name, turns[turn].seconds);
    return 0;
}
