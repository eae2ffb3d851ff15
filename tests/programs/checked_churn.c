/* checked_churn SECONDS PLUGIN_A PLUGIN_B: churns threads, processes, libraries, signals, the heap
 * and a pipe, and checks the outcome of each. It begins at the first line or the end of its input,
 * appends what it has used to the file "totals", and exits with CHURN_STATUS. */
#include "../../include/sonde.h"
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/time.h>
#include <sys/wait.h>

#define THREADS_A_ROUND 8
#define BLOCKS_A_THREAD 32
#define BLOCK_SIZE 4096
#define ROUNDS_A_PHASE 16

static atomic_long allocated_bytes;
static atomic_long signal_sum;
static atomic_long alarms;
static long written_bytes;
static sem_t signalled;

SPINNER(brief_work)

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    BURN(5000);
    if (number == SIGRTMIN) {
        signal_sum += info->si_value.sival_int;
        sem_post(&signalled);
    }
    alarms += number == SIGALRM;
}

static void *allocate_and_free(void *seed)
{
    char *blocks[BLOCKS_A_THREAD];

    for (int i = 0; i < BLOCKS_A_THREAD; i++) {
        blocks[i] = malloc(BLOCK_SIZE);
        CHECK(blocks[i]);
        memset(blocks[i], i, BLOCK_SIZE);
    }
    errno = EDOM;
    BURN(200000);
    STAY();
    CHECK(errno == EDOM);
    for (int i = 0; i < BLOCKS_A_THREAD; i++) {
        CHECK(blocks[i][BLOCK_SIZE - 1] == i);
        free(blocks[i]);
    }
    allocated_bytes += (long)BLOCKS_A_THREAD * BLOCK_SIZE;
    return seed;
}

/* Queued signals come while threads begin and end, and each must be handled once. */
KEPT void churn_threads_and_signals(void)
{
    pthread_t threads[THREADS_A_ROUND];
    void *result;

    signal_sum = 0;
    for (int i = 0; i < THREADS_A_ROUND; i++) {
        threads[i] = start_thread_with(allocate_and_free, &threads[i]);
        CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = 1 << i}) == 0);
        pthread_kill(threads[i], SIGUSR1);
    }
    for (int i = 0; i < THREADS_A_ROUND; i++) {
        CHECK(pthread_join(threads[i], &result) == 0 && result == &threads[i]);
        while (sem_wait(&signalled) != 0)
            CHECK(errno == EINTR);
    }
    CHECK(signal_sum == (1 << THREADS_A_ROUND) - 1);
}

KEPT void churn_masks(void)
{
    sigset_t all;
    sigset_t before;
    sigset_t pending;

    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, &all, &before) == 0 && sigisemptyset(&before));
    raise(SIGUSR1);
    brief_work(0.2);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    CHECK(!sigismember(&pending, SIGURG) && !sigismember(&pending, SIGPROF));
    CHECK(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
}

static int status_of(pid_t child)
{
    int status;

    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

KEPT void churn_processes(void)
{
    pid_t spawned;
    pid_t exiting = fork();

    if (!exiting) {
        brief_work(0.3);
        _exit(3);
    }
    pid_t killed = fork();
    if (!killed) {
        brief_work(60000);
        _exit(0);
    }
    CHECK(exiting > 0 && killed > 0);
    char *const words[] = {"sh", "-c", "exec /bin/false", NULL};
    CHECK(posix_spawn(&spawned, "/bin/sh", NULL, NULL, words, environ) == 0);
    CHECK(status_of(exiting) == W_EXITCODE(3, 0));
    CHECK(kill(killed, SIGKILL) == 0 && status_of(killed) == W_EXITCODE(0, SIGKILL));
    CHECK(status_of(spawned) == W_EXITCODE(1, 0));
}

/* The two libraries take turns at one address. */
KEPT void churn_library(const char *path, const char *function)
{
    void *library = dlopen(path, RTLD_NOW);

    CHECK(library);
    ((void (*)(double))dlsym(library, function))(0.5);
    CHECK(((long (*)(void))dlsym(library, "innocent_export"))() == 2);
    CHECK(dlclose(library) == 0);
}

KEPT void churn_pipe(void)
{
    char sent[BLOCK_SIZE];
    char received[BLOCK_SIZE];
    int ends[2];

    memset(sent, (int)(written_bytes / BLOCK_SIZE), sizeof sent);
    CHECK(pipe(ends) == 0 && write(ends[1], sent, sizeof sent) == sizeof sent);
    CHECK(read(ends[0], received, sizeof received) == sizeof received);
    CHECK(memcmp(sent, received, sizeof sent) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
    written_bytes += BLOCK_SIZE;
}

static double cpu_microseconds(void)
{
    struct rusage children;

    getrusage(RUSAGE_CHILDREN, &children);
    return milliseconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e3 +
           (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1e6 +
           (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec);
}

/* Gives the microseconds of CPU time that it took. */
KEPT double churn_for_a_phase(char **plugins)
{
    double before = cpu_microseconds();

    for (int round = 0; round < ROUNDS_A_PHASE; round++) {
        churn_threads_and_signals();
        churn_masks();
        churn_processes();
        churn_pipe();
    }
    /* Apart from the rest, since starting a task can begin the starter's sampling period anew. */
    for (int round = 0; round < ROUNDS_A_PHASE; round++) {
        churn_library(plugins[0], "plugin_a");
        churn_library(plugins[1], "plugin_b");
    }
    return cpu_microseconds() - before;
}

static void start_signals(void)
{
    const struct sigaction action = {.sa_sigaction = on_signal,
                                     .sa_flags = SA_SIGINFO | SA_RESTART};
    const struct timeval interval = {.tv_usec = 1700};

    sem_init(&signalled, 0, 0);
    sigaction(SIGRTMIN, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGCHLD, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL);
}

int main(int count, char **arguments)
{
    bool starts_paused = getenv("SONDE_SAMPLING") && !sonde_is_active();
    double paused_us = 0;

    CHECK(count == 4);
    getchar();
    double start_ms = milliseconds_on(CLOCK_MONOTONIC);
    start_signals();
    while (milliseconds_on(CLOCK_MONOTONIC) < start_ms + 1000 * strtod(arguments[1], NULL)) {
        if (starts_paused) {
            sonde_stop();
            paused_us += churn_for_a_phase(arguments + 2);
            sonde_start();
        }
        churn_for_a_phase(arguments + 2);
    }
    CHECK(alarms > 0);
    FILE *totals = fopen("totals", "a");
    CHECK(totals);
    fprintf(totals,
            "{\"cpu-time\": %.0f, \"elapsed\": %.0f, \"allocated-bytes\": %ld, "
            "\"written-bytes\": %ld}\n",
            cpu_microseconds() - paused_us, (milliseconds_on(CLOCK_MONOTONIC) - start_ms) * 1e3,
            (long)allocated_bytes, written_bytes);
    fclose(totals);
    puts("every check held");
    return getenv("CHURN_STATUS") ? (int)strtol(getenv("CHURN_STATUS"), NULL, 10) : 0;
}
