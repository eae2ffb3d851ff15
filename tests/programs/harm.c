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
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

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

static char *volatile frame_of_main;

KEPT void roomy_handler(int number, siginfo_t *info, void *context)
{
    volatile char room[2 << 20];
    volatile double changes_registers = number;

    for (size_t i = sizeof room; i > 0; i -= 1024)
        room[i - 1] = 1;
    CHECK(info->si_signo == number && context && changes_registers * 0.5 > 0);
    CHECK((size_t)(frame_of_main - room) < sizeof room + (1 << 16));
    handled += room[sizeof room - 1];
}

KEPT void spinning_handler(int number)
{
    spin(number ? 100 : 0);
    STAY();
}

/* With no signal stack, a handler runs on the thread's own, whether it asks for one or not. */
SCENARIO(handlers_on_own_stack)
{
    const struct sigaction roomy = {.sa_sigaction = roomy_handler,
                                    .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction old;
    double sum = 0;
    long rounds = 0;

    frame_of_main = __builtin_frame_address(0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = spinning_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &old);
    CHECK(old.sa_handler == spinning_handler && !(old.sa_flags & SA_SIGINFO));
    CHECK(signal(SIGUSR1, SIG_DFL) == spinning_handler);
    sigaction(SIGURG, &(struct sigaction){.sa_sigaction = roomy_handler, .sa_flags = SA_SIGINFO},
              NULL);
    raise(SIGURG);
    sigaction(SIGALRM, &roomy, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    for (; handled < 10; rounds++)
        sum += 0.5;
    signal(SIGALRM, SIG_IGN);
    CHECK(sum * 2 == (double)rounds);
}

static int is_blocked(int number)
{
    sigset_t mask;

    sigprocmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, number);
}

static void block_everything(int unused)
{
    sigset_t every;

    sigfillset(&every);
    sigprocmask(SIG_BLOCK, &every, NULL);
    CHECK(unused >= 0 && is_blocked(SIGURG));
}

SCENARIO(restores_masks)
{
    static sigjmp_buf open_point;
    static sigjmp_buf closed_point;
    sigset_t nothing;

    sigemptyset(&nothing);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = block_everything}, NULL);
    raise(SIGUSR1);
    CHECK(!is_blocked(SIGURG));
    if (!sigsetjmp(open_point, 1)) {
        block_everything(0);
        siglongjmp(open_point, 1);
    }
    CHECK(!is_blocked(SIGURG) && !is_blocked(SIGRTMAX - 3));
    block_everything(0);
    if (!sigsetjmp(closed_point, 1)) {
        sigprocmask(SIG_SETMASK, &nothing, NULL);
        siglongjmp(closed_point, 1);
    }
    CHECK(is_blocked(SIGURG) && is_blocked(SIGRTMAX - 3));
    spin(200);
}

/* Each wait lets in every signal that became pending while the kernel had them all blocked. */
SCENARIO(waits_with_open_masks)
{
    const struct timespec brief = {0, 100000};
    int waiter = epoll_create1(0);
    sigset_t nothing;
    sigset_t every;

    sigemptyset(&nothing);
    sigfillset(&every);
    signal(SIGALRM, count_signal);
    for (int round = 0; round < 12; round++) {
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &every, NULL, 8);
        spin(20);
        handled = 0;
        if (round % 4 == 0)
            CHECK(ppoll(NULL, 0, &brief, &nothing) == 0);
        else if (round % 4 == 1)
            CHECK(pselect(0, NULL, NULL, NULL, &brief, &nothing) == 0);
        else if (round % 4 == 2)
            CHECK(epoll_pwait(waiter, &(struct epoll_event){0}, 1, 1, &nothing) == 0);
        else
            CHECK(ualarm(1000, 0) == 0 && sigsuspend(&nothing) == -1 && handled == 1);
        CHECK(is_blocked(SIGURG));
    }
}

/* As PostgreSQL does. */
SCENARIO(reads_sigurg_from_descriptor)
{
    struct signalfd_siginfo taken;
    sigset_t urgent;

    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    int file = signalfd(-1, &urgent, SFD_NONBLOCK);
    for (int round = 0; round < 10; round++) {
        kill(getpid(), SIGURG);
        spin(20);
        CHECK(read(file, &taken, sizeof taken) > 0 && taken.ssi_code == SI_USER);
        CHECK(read(file, &taken, sizeof taken) < 0);
    }
}

/* Of a file in /proc that has no size. */
static long count_in_file(const char *path, int letter)
{
    FILE *file = fopen(path, "r");
    long count = 0;

    for (int next; (next = getc(file)) != EOF;)
        count += next == letter;
    fclose(file);
    return count;
}

static void *wait_at(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

/* A process may have 65,530 mappings, and libc makes two for a thread. */
SCENARIO(counts_mappings_of_threads)
{
    enum {
        THREADS = 1000
    };
    static pthread_barrier_t barrier;
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&thread, &attributes, wait_at, &barrier) == 0);
    CHECK(count_in_file("/proc/self/maps", '\n') < THREADS * 2 + THREADS / 5);
    wait_at(&barrier);
}

static long bytes_read(void)
{
    char text[64] = "";
    int file = open("/proc/self/io", O_RDONLY);

    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtol(text + strlen("rchar:"), NULL, 10);
}

/* A hundred unloadings read less than one list of the process's mappings. */
SCENARIO(unloads_among_many_mappings)
{
    const int mappings = 10000;

    for (int i = 0; i < mappings; i++)
        CHECK(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
              MAP_FAILED);
    long before = bytes_read();
    for (int i = 0; i < 100; i++)
        CHECK(dlclose(dlopen(arguments[0], RTLD_NOW)) == 0);
    CHECK(bytes_read() - before < mappings * 40);
}

#ifdef __x86_64__
__typeof__(posix_spawn) first_posix_spawn;
__asm__(".symver first_posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

/* Only the first version of posix_spawn gives a file that is no program to the shell. */
SCENARIO(spawns_plain_text)
{
    char *words[] = {"./text", NULL};
    int file = open("text", O_WRONLY | O_CREAT, 0700);
    pid_t child;

    CHECK(dprintf(file, "exit 7\n") > 0 && close(file) == 0);
    CHECK(posix_spawn(&child, "./text", NULL, NULL, words, environ) == ENOEXEC);
    CHECK(posix_spawnp(&child, "./text", NULL, NULL, words, environ) == ENOEXEC);
#ifdef __x86_64__
    int status = 0;
    CHECK(first_posix_spawn(&child, "./text", NULL, NULL, words, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
#endif
}

static int received[NSIG];

static void note_signal(int number)
{
    received[number]++;
}

/* Catches every signal, works, runs a command if it is given one, and prints what it received. */
SCENARIO(watches)
{
    int status = 0;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART},
                  NULL);
    spin(20);
    pid_t child = fork();
    if (child == 0)
        _exit(arguments[0] ? execvp(arguments[0], arguments) : 0);
    CHECK(waitpid(child, &status, 0) == child);
    printf("wait status %#x\n", (unsigned)status);
    for (int number = 1; number < NSIG; number++) {
        if (received[number])
            printf("signal %d came %d times\n", number, received[number]);
    }
}

MAIN(ENTRY(locks), ENTRY(waits), ENTRY(execs), ENTRY(failed_exec), ENTRY(counts_environment),
     ENTRY(own_environments), ENTRY(resets_handlers), ENTRY(own_timer), ENTRY(uses_every_signal),
     ENTRY(small_alternate_stack), ENTRY(full_stack), ENTRY(blocks_signals),
     ENTRY(reuses_descriptors), ENTRY(waits_for_all), ENTRY(handlers_on_own_stack),
     ENTRY(restores_masks), ENTRY(waits_with_open_masks), ENTRY(reads_sigurg_from_descriptor),
     ENTRY(counts_mappings_of_threads), ENTRY(unloads_among_many_mappings),
     ENTRY(spawns_plain_text), ENTRY(watches))
