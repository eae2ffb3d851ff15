/* Prints its process ID, and then each signal that it gets, until its stdin closes.
 * With an argument, it first moves to a process group of its own. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void log_signal(int number, siginfo_t *signal, void *context)
{
    char line[32];
    int value = signal->si_code == SI_QUEUE ? signal->si_value.sival_int : 0;
    int length = snprintf(line, sizeof line, "%d %d\n", number, value);

    (void)context;
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        _exit(1);
}

int main(int count, char **arguments)
{
    struct sigaction action = {.sa_sigaction = log_signal, .sa_flags = SA_SIGINFO | SA_RESTART};

    (void)arguments;
    if (count > 1)
        setpgid(0, 0);
    sigfillset(&action.sa_mask);
    for (int number = 1; number <= SIGRTMIN + 2; number++)
        sigaction(number, &action, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
