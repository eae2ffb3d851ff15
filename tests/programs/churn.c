/* churn SECONDS PLUGIN: starts threads and processes, and loads and unloads a library, as fast as
 * it can. Prints the microseconds of CPU time that the kernel counted for all of it. */
#include "common.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define THREADS_A_ROUND 16

SPINNER(brief_work)

static void *run_briefly(void *unused)
{
    BURN(20000);
    return unused;
}

KEPT void churn_threads(void)
{
    pthread_t threads[THREADS_A_ROUND];

    for (int i = 0; i < THREADS_A_ROUND; i++)
        threads[i] = start_thread_with(run_briefly, NULL);
    for (int i = 0; i < THREADS_A_ROUND; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

KEPT void churn_processes(void)
{
    pid_t spawned;
    pid_t forked = fork();

    if (!forked) {
        brief_work(0.2);
        _exit(0);
    }
    CHECK(posix_spawn(&spawned, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
    CHECK(waitpid(forked, NULL, 0) == forked && waitpid(spawned, NULL, 0) == spawned);
}

KEPT void churn_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);

    CHECK(library);
    ((void (*)(double))dlsym(library, "plugin_a"))(0.5);
    CHECK(dlclose(library) == 0);
}

static long microseconds_used(int whose)
{
    struct rusage usage;

    getrusage(whose, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

int main(int count, char **arguments)
{
    CHECK(count == 3);
    double end = milliseconds_on(CLOCK_MONOTONIC) + 1000 * strtod(arguments[1], NULL);

    while (milliseconds_on(CLOCK_MONOTONIC) < end) {
        churn_threads();
        churn_processes();
        churn_library(arguments[2]);
    }
    printf("%ld\n", microseconds_used(RUSAGE_SELF) + microseconds_used(RUSAGE_CHILDREN));
    return 0;
}
