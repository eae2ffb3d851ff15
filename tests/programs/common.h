/* What the programs with known profiles share. Each program runs the scenario that its first
 * argument names. */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline, used))
#else
#define KEPT __attribute__((noipa, used))
#endif

/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                        \
            _exit(99);                                                                             \
        }                                                                                          \
    } while (0)

static inline __attribute__((always_inline)) double milliseconds_on(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

/* Where a test asks for it, appends the microseconds of CPU time that this process and the children
 * that it waited for have used. A program that skips destructors calls it itself. */
__attribute__((destructor)) static inline void note_own_clock(void)
{
    const char *path = getenv("OWN_CLOCK_FILE");
    struct rusage children;

    if (!path)
        return;
    int file = open(path, O_WRONLY | O_APPEND);
    getrusage(RUSAGE_CHILDREN, &children);
    dprintf(file, "%.0f\n",
            milliseconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e3 +
                (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1e6 +
                (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec));
    close(file);
}

#define BURN(rounds)                                                                               \
    for (long left = (rounds); left > 0; left--)                                                   \
    __asm__ volatile("" : "+r"(left))

/* Runs a statement over and over for so much of the thread's CPU time. */
#define FOR_MILLISECONDS(length)                                                                   \
    for (double until = milliseconds_on(CLOCK_THREAD_CPUTIME_ID) + (length);                       \
         milliseconds_on(CLOCK_THREAD_CPUTIME_ID) < until;)

#define SPINNER(name)                                                                              \
    KEPT void name(double milliseconds)                                                            \
    {                                                                                              \
        FOR_MILLISECONDS(milliseconds)                                                             \
        BURN(200000 + __LINE__);                                                                   \
    }

static inline pthread_t start_thread_with(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

/* A process with threads runs on for a moment after SIGSTOP, so this waits until it has stopped. */
static inline void stop_parent(void)
{
    char text[256] = "";

    kill(getppid(), SIGSTOP);
    snprintf(text, sizeof text, "/proc/%d/stat", getppid());
    int file = open(text, O_RDONLY);
    do {
        usleep(1000);
        CHECK(pread(file, text, sizeof text - 1, 0) > 0);
    } while (!strstr(text, ") T "));
    close(file);
}

struct scenario {
    const char *name;
    void (*run)(char **arguments);
};

#define SCENARIO(name) KEPT void name(__attribute__((unused)) char **arguments)
#define ENTRY(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }

#define MAIN(...)                                                                                  \
    int main(int count, char **arguments)                                                          \
    {                                                                                              \
        static const struct scenario scenarios[] = {__VA_ARGS__};                                  \
        for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {           \
            if (strcmp(scenarios[i].name, arguments[1]) == 0) {                                    \
                scenarios[i].run(arguments + 2);                                                   \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 98;                                                                                 \
    }
