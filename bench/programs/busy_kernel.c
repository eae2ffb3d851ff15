/* busy_kernel switches|threads|processes: does one of the things that profilers make dearer. */
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUND_TRIPS 300000
#define THREADS 20000
#define PROCESSES 1000

/* Two processes on one CPU hand a byte back and forth. */
static bool switch_often(void)
{
    cpu_set_t one_cpu;
    int there[2];
    int back[2];
    char byte = 0;

    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    if (sched_setaffinity(0, sizeof one_cpu, &one_cpu) || pipe(there) || pipe(back))
        return false;
    bool echoes = fork() == 0;
    for (int i = 0; i < ROUND_TRIPS; i++) {
        bool passed = echoes ? read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1
                             : write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1;
        if (!passed)
            return false;
    }
    return echoes || wait(NULL) > 0;
}

static void *do_nothing(void *unused)
{
    return unused;
}

static bool start_threads(void)
{
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
            return false;
    }
    return true;
}

static bool start_processes(void)
{
    char *arguments[] = {"/bin/true", NULL};

    for (int i = 0; i < PROCESSES; i++) {
        pid_t child;
        if (posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) || wait(NULL) < 0)
            return false;
    }
    return true;
}

int main(int count, char **arguments)
{
    if (count != 2)
        return 2;
    if (strcmp(arguments[1], "switches") == 0)
        return !switch_often();
    return strcmp(arguments[1], "threads") == 0 ? !start_threads() : !start_processes();
}
