/* Programs that a profiler which lives inside them tends to break. Each checks itself, and exits 0
 * only if it ran as it would unprofiled. */
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

SPINNER(spin)

static atomic_bool should_stop;
static atomic_int handled;
static const char *plugin;

static int count_library(struct dl_phdr_info *info, size_t size, void *count)
{
    *(size_t *)count += size + info->dlpi_phnum;
    return 0;
}

KEPT void *take_locks(void *which)
{
    void *addresses[32];
    size_t count = 0;

    while (!should_stop) {
        if (*(char *)which == 'o') {
            void *library = dlopen(plugin, RTLD_NOW);
            CHECK(library && ((long (*)(void))dlsym(library, "innocent_export"))() > 0 &&
                  dlclose(library) == 0);
        } else if (*(char *)which == 'i') {
            dl_iterate_phdr(count_library, &count);
        } else if (*(char *)which == 'b') {
            CHECK(backtrace(addresses, 32) > 1);
        } else {
            void *volatile memory = malloc(++count % 100000 + 1);
            free(memory);
        }
    }
    return NULL;
}

SCENARIO(locks)
{
    static char kinds[] = "oibm";
    pthread_t threads[4];

    plugin = arguments[0];
    for (int i = 0; i < 4; i++)
        threads[i] = start_thread_with(take_locks, &kinds[i]);
    for (double end = milliseconds_on(CLOCK_MONOTONIC) + 40;
         milliseconds_on(CLOCK_MONOTONIC) < end;) {
        if (fork() == 0)
            _exit(0);
        CHECK(wait(NULL) > 0);
    }
    should_stop = 1;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

KEPT void *wait_200_milliseconds(void *which)
{
    struct timespec deadline;
    sigset_t nothing;
    sem_t semaphore;
    int result;

    sigemptyset(&nothing);
    sem_init(&semaphore, 0, 0);
    spin(20);
    double start = milliseconds_on(CLOCK_MONOTONIC);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline = (struct timespec){deadline.tv_sec + (deadline.tv_nsec >= 800000000),
                                 (deadline.tv_nsec + 200000000) % 1000000000};
    if (*(char *)which == 'p')
        result = poll(NULL, 0, 200);
    else if (*(char *)which == 'P')
        result = ppoll(NULL, 0, &(struct timespec){0, 200000000}, &nothing);
    else if (*(char *)which == 's')
        result = select(0, NULL, NULL, NULL, &(struct timeval){0, 200000});
    else if (*(char *)which == 'e')
        result = epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 200);
    else if (*(char *)which == 'n')
        result = nanosleep(&(struct timespec){0, 200000000}, NULL);
    else
        result = sem_timedwait(&semaphore, &deadline) == 0 || errno != ETIMEDOUT;
    double length = milliseconds_on(CLOCK_MONOTONIC) - start;
    CHECK(result == 0 && length >= 199.9 && length < 390);
    return NULL;
}

SCENARIO(waits)
{
    static char kinds[] = "pPsent";
    pthread_t threads[6];
    sigset_t every;
    sigset_t nothing;

    sigfillset(&every);
    sigemptyset(&nothing);
    pthread_sigmask(SIG_BLOCK, &every, NULL);
    for (int i = 0; i < 6; i++)
        threads[i] = start_thread_with(wait_200_milliseconds, &kinds[i]);
    FOR_MILLISECONDS(100)
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, &nothing) == 0);
    for (int i = 0; i < 6; i++)
        pthread_join(threads[i], NULL);
}

SCENARIO(execs)
{
    long left = strtol(arguments[0], NULL, 10);
    char next[32];

    BURN(300000);
    snprintf(next, sizeof next, "%ld", left - 1);
    if (left)
        CHECK(execl("/proc/self/exe", "harm", "execs", next, NULL) == 0);
}

SCENARIO(failed_exec)
{
    CHECK(execlp("/no/such/program", "program", NULL) == -1 && errno == ENOENT);
    spin(200);
}

/* Its one argument is how many variables it should have. */
SCENARIO(counts_environment)
{
    long count = 0;

    while (environ[count])
        count++;
    CHECK(count == strtol(arguments[0], NULL, 10));
    CHECK(!count || strcmp(environ[0], "LD_PRELOAD=libm.so.6") == 0);
    spin(150);
}

SCENARIO(own_environments)
{
    char *spawned[] = {"harm", "counts_environment", "1", NULL};
    pid_t child;
    int status = -1;

    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, spawned,
                      (char *[]){"LD_PRELOAD=libm.so.6", NULL}) == 0);
    CHECK(wait(&status) == child && status == 0);
    CHECK(execle("/proc/self/exe", "harm", "counts_environment", "0", NULL, (char *[]){NULL}) == 0);
}

SCENARIO(resets_handlers)
{
    const unsigned long by_default[4] = {0};

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    spin(200);
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, by_default, NULL, 8);
    spin(50);
}

static void count_signal(int number)
{
    handled += number > 0;
}

SCENARIO(own_timer)
{
    signal(SIGPROF, count_signal);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    spin(300);
    /* On a busy machine, the kernel's ticks miss much of a thread's time. */
    CHECK(handled >= 5 && handled <= 40);
}

/* Whichever signals the profiler uses, the program can use too. */
SCENARIO(uses_every_signal)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction old;
        sigset_t one;
        sigset_t mask;
        if (sigaction(number, &(struct sigaction){.sa_handler = count_signal}, &old) != 0)
            continue;
        CHECK(old.sa_handler == SIG_DFL || old.sa_handler == SIG_IGN);
        handled = 0;
        sigemptyset(&one);
        sigaddset(&one, number);
        sigprocmask(SIG_BLOCK, &one, NULL);
        raise(number);
        spin(5);
        sigprocmask(SIG_BLOCK, NULL, &mask);
        CHECK(handled == 0 && sigismember(&mask, number));
        sigprocmask(SIG_UNBLOCK, &one, NULL);
        CHECK(handled == 1);
    }
    spin(200);
    CHECK(handled == 1);
}

KEPT void small_handler(int number)
{
    stack_t now;

    CHECK(number && sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_ONSTACK &&
          now.ss_size == 8192);
    spin(100);
}

SCENARIO(small_alternate_stack)
{
    char *memory =
        mmap(NULL, 3 * (size_t)4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t old;

    mprotect(memory, 4096, PROT_NONE);
    CHECK(sigaltstack(&(stack_t){memory + 4096, 0, 8192}, &old) == 0 && old.ss_flags == SS_DISABLE);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = small_handler, .sa_flags = SA_ONSTACK},
              NULL);
    spin(100);
    raise(SIGUSR1);
}

KEPT void *fill_stack(void *unused)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t size;

    spin(0.1); /* binds what it calls, while there is room */
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &lowest, &size);
    char room[(char *)&size - (char *)lowest - 640];
    __asm__ volatile("" : : "r"(room));
    spin(200);
    STAY();
    return unused;
}

SCENARIO(full_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 18);
    CHECK(pthread_create(&thread, &attributes, fill_stack, NULL) == 0);
    pthread_join(thread, NULL);
}

KEPT void *deaf_worker(void *unused)
{
    sigset_t mask;

    spin(200);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGURG) && sigismember(&mask, SIGPROF) &&
          sigismember(&mask, SIGRTMAX - 3));
    return unused;
}

KEPT void *listener(void *every)
{
    int number = 0;

    spin(20);
    CHECK(sigwait(every, &number) == 0 && number == SIGURG);
    CHECK(sigwait(every, &number) == 0 && number == SIGUSR1);
    return NULL;
}

SCENARIO(blocks_signals)
{
    sigset_t every;

    sigfillset(&every);
    pthread_sigmask(SIG_SETMASK, &every, NULL);
    pthread_t waiting = start_thread_with(listener, &every);
    pthread_t first = start_thread_with(deaf_worker, NULL);
    pthread_join(start_thread_with(deaf_worker, NULL), NULL);
    pthread_join(first, NULL);
    kill(getpid(), SIGURG);
    usleep(100000);
    kill(getpid(), SIGUSR1);
    pthread_join(waiting, NULL);
}

SCENARIO(reuses_descriptors)
{
    struct stat status;

    CHECK(fcntl(3, F_GETFD) == -1 && close_range(3, ~0U, 0) == 0);
    for (int file = 3; file < 40; file++)
        CHECK(open("reused", O_RDWR | O_CREAT, 0600) == file);
    pthread_join(start_thread_with(wait_200_milliseconds, "n"), NULL);
    spin(200);
    for (int file = 3; file < 40; file++)
        CHECK(fstat(file, &status) == 0 && status.st_size == 0);
}

SCENARIO(waits_for_all)
{
    int children = 0;

    if (fork() == 0) {
        spin(100);
        _exit(0);
    }
    while (waitpid(-1, NULL, __WALL) > 0)
        children++;
    CHECK(children == 1);
}

MAIN(ENTRY(locks), ENTRY(waits), ENTRY(execs), ENTRY(failed_exec), ENTRY(counts_environment),
     ENTRY(own_environments), ENTRY(resets_handlers), ENTRY(own_timer), ENTRY(uses_every_signal),
     ENTRY(small_alternate_stack), ENTRY(full_stack), ENTRY(blocks_signals),
     ENTRY(reuses_descriptors), ENTRY(waits_for_all))
