/* Programs whose waiting is known. */
#include "common.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#define IDLE_THREADS 200

SPINNER(spin)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double unit;
static sem_t never;

static struct timespec span(double milliseconds)
{
    long nanoseconds = (long)(milliseconds * 1e6);

    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

KEPT void does_spin(void)
{
    for (double end = milliseconds_on(CLOCK_MONOTONIC) + 3 * unit;
         milliseconds_on(CLOCK_MONOTONIC) < end;)
        BURN(1000);
}

KEPT void does_sleep(void)
{
    struct timespec length = span(3 * unit);

    CHECK(nanosleep(&length, NULL) == 0);
}

KEPT void does_lock(void)
{
    struct timespec deadline = span(milliseconds_on(CLOCK_MONOTONIC) + 4 * unit);

    CHECK(pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &deadline) != 0);
}

KEPT void *idle(void *unused)
{
    struct rusage before;
    struct rusage after;

    getrusage(RUSAGE_THREAD, &before);
    CHECK(sem_wait(&never) == 0);
    getrusage(RUSAGE_THREAD, &after);
    CHECK(after.ru_nvcsw - before.ru_nvcsw <= 2);
    return unused;
}

/* How long this thread has waited for a CPU, by the scheduler's count. */
static double milliseconds_runnable(void)
{
    char text[96] = "";
    char *rest;
    int file = open("/proc/thread-self/schedstat", O_RDONLY);

    CHECK(read(file, text, sizeof text - 1) > 0);
    close(file);
    strtod(text, &rest);
    return strtod(rest, NULL) / 1e6;
}

/* Prints the milliseconds that each of the three really took, then how many of those it was on a
 * CPU, then how many the thread waited for one. */
KEPT void *subject(void *unused)
{
    void (*const phases[])(void) = {does_spin, does_sleep, does_lock};
    double lengths[3] = {0};
    double on_cpu[3] = {0};

    pthread_setname_np(pthread_self(), "subject");
    prctl(PR_SET_TIMERSLACK, 1);
    while (lengths[0] + lengths[1] + lengths[2] < 1200) {
        for (int i = 0; i < 3; i++) {
            double start = milliseconds_on(CLOCK_MONOTONIC);
            double cpu_at_start = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);
            phases[i]();
            on_cpu[i] += milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_at_start;
            lengths[i] += milliseconds_on(CLOCK_MONOTONIC) - start;
        }
    }
    printf("%f %f %f\n", lengths[0], lengths[1], lengths[2]);
    printf("%f %f %f %f\n", on_cpu[0], on_cpu[1], on_cpu[2], milliseconds_runnable());
    return unused;
}

/* The argument is a tenth of a cycle, in milliseconds. */
SCENARIO(spin_sleep_lock)
{
    pthread_t idlers[IDLE_THREADS];

    unit = strtod(arguments[0], NULL);
    sem_init(&never, 0, 0);
    pthread_mutex_lock(&lock);
    for (int i = 0; i < IDLE_THREADS; i++)
        idlers[i] = start_thread_with(idle, NULL);
    usleep(100000);
    pthread_join(start_thread_with(subject, NULL), NULL);
    for (int i = 0; i < IDLE_THREADS; i++)
        sem_post(&never);
    for (int i = 0; i < IDLE_THREADS; i++)
        pthread_join(idlers[i], NULL);
}

KEPT void *slow_writer(void *end)
{
    usleep(300000);
    CHECK(write(*(int *)end, "", 1) == 1);
    usleep(300000);
    return NULL;
}

SCENARIO(reads_then_joins)
{
    int ends[2];
    char byte;

    CHECK(pipe(ends) == 0);
    pthread_t writer = start_thread_with(slow_writer, &ends[1]);
    CHECK(read(ends[0], &byte, 1) == 1);
    pthread_join(writer, NULL);
    STAY();
}

KEPT void *competitor(void *unused)
{
    spin(200);
    return unused;
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

SCENARIO(three_on_one_cpu)
{
    pthread_t threads[3];

    keep_to_one_cpu();
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread_with(competitor, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

KEPT void *rival(void *unused)
{
    for (;;)
        BURN(1000);
    return unused;
}

KEPT void computes(void)
{
    spin(30);
    STAY();
}

KEPT void reads(void)
{
    static char buffer[4 << 20];
    int zeroes = open("/dev/zero", O_RDONLY);

    FOR_MILLISECONDS(300)
    CHECK(read(zeroes, buffer, sizeof buffer) > 0);
}

/* Prints the milliseconds that each phase waited for the CPU. The second is all system time. */
SCENARIO(shares_its_cpu)
{
    keep_to_one_cpu();
    start_thread_with(rival, NULL);
    double before = milliseconds_runnable();
    computes();
    double between = milliseconds_runnable();
    reads();
    printf("%f %f\n", between - before, milliseconds_runnable() - between);
}

KEPT void naps(void)
{
    usleep(5000);
    STAY();
}

KEPT void dozes(void)
{
    usleep(45000);
    STAY();
}

struct sleeper {
    pthread_t thread;
    double lengths[2];
    double runnable;
};

KEPT void *alternates(void *context)
{
    struct sleeper *sleeper = context;

    for (int round = 0; round < 30; round++) {
        double start = milliseconds_on(CLOCK_MONOTONIC);
        naps();
        double middle = milliseconds_on(CLOCK_MONOTONIC);
        dozes();
        sleeper->lengths[0] += middle - start;
        sleeper->lengths[1] += milliseconds_on(CLOCK_MONOTONIC) - middle;
    }
    sleeper->runnable = milliseconds_runnable();
    return NULL;
}

KEPT void *sleeps_once(void *context)
{
    struct sleeper *sleeper = context;
    double start = milliseconds_on(CLOCK_MONOTONIC);

    usleep(1500000);
    sleeper->lengths[0] = milliseconds_on(CLOCK_MONOTONIC) - start;
    return NULL;
}

/* Prints the sums of what the threads measured. */
static void run_sleepers(void *(*function)(void *), long count)
{
    struct sleeper *sleepers = calloc(count, sizeof *sleepers);
    struct sleeper sum = {0};

    for (long i = 0; i < count; i++)
        sleepers[i].thread = start_thread_with(function, &sleepers[i]);
    for (long i = 0; i < count; i++) {
        pthread_join(sleepers[i].thread, NULL);
        sum.lengths[0] += sleepers[i].lengths[0];
        sum.lengths[1] += sleepers[i].lengths[1];
        sum.runnable += sleepers[i].runnable;
    }
    printf("%f %f %f\n", sum.lengths[0], sum.lengths[1], sum.runnable);
    free(sleepers);
}

/* More sleeps than can be polled, by threads that move in step. */
SCENARIO(a_herd)
{
    run_sleepers(alternates, 400);
}

SCENARIO(a_crowd)
{
    run_sleepers(sleeps_once, 1000);
}

KEPT void *wants_the_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    return unused;
}

SCENARIO(holds_a_lock)
{
    pthread_mutex_lock(&lock);
    pthread_t other = start_thread_with(wants_the_lock, NULL);
    usleep(200000);
    pthread_mutex_unlock(&lock);
    pthread_join(other, NULL);
}

/* A disk may sync in microseconds, so a commit also waits 2 ms for a replica, which a timer plays.
 */
static int replica;

KEPT void commit(int log)
{
    uint64_t answer;

    pthread_mutex_lock(&lock);
    CHECK(write(log, "entry\n", 6) == 6 && fdatasync(log) == 0);
    timerfd_settime(replica, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
    CHECK(read(replica, &answer, sizeof answer) == sizeof answer);
    pthread_mutex_unlock(&lock);
    STAY();
}

KEPT void *client(void *log)
{
    for (double end = milliseconds_on(CLOCK_MONOTONIC) + 1000;
         milliseconds_on(CLOCK_MONOTONIC) < end;) {
        BURN(20000);
        commit(*(int *)log);
    }
    return NULL;
}

SCENARIO(syncs_under_a_lock)
{
    int log = open("log", O_WRONLY | O_CREAT, 0600);
    pthread_t clients[4];

    replica = timerfd_create(CLOCK_MONOTONIC, 0);
    for (int i = 0; i < 4; i++)
        clients[i] = start_thread_with(client, &log);
    for (int i = 0; i < 4; i++)
        pthread_join(clients[i], NULL);
}

MAIN(ENTRY(spin_sleep_lock), ENTRY(reads_then_joins), ENTRY(three_on_one_cpu), ENTRY(holds_a_lock),
     ENTRY(syncs_under_a_lock), ENTRY(shares_its_cpu), ENTRY(a_herd), ENTRY(a_crowd))
