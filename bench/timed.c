/* timed FILE COMMAND...: runs a command, and writes to FILE the CPU seconds that it and this
 * wrapper used, and the times at which it ended and began. A profiler's own cost is then the rest
 * of its process tree's. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double cpu_seconds(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static double seconds_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
    double start = seconds_now();
    int status = 0;

    /* A helper that outlives the command, such as Open MPI's daemon, is no cost of a profiler. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = count > 2 ? fork() : -1;
    if (child == 0) {
        execvp(arguments[2], arguments + 2);
        _exit(127);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return 2;
    while (wait(NULL) > 0)
        continue;
    double end = seconds_now();
    FILE *file = fopen(arguments[1], "w");
    if (!file)
        return 2;
    fprintf(file, "%f %f %f\n", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN), end,
            start);
    fclose(file);
    return status != 0;
}
