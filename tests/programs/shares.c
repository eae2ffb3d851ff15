/* Programs whose division of time is known. */
#include "common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <threads.h>

SPINNER(spin)
SPINNER(three_quarters)
SPINNER(one_quarter)

KEPT void heavy(double milliseconds)
{
    three_quarters(milliseconds * 0.75);
    STAY();
}

SCENARIO(split)
{
    double milliseconds = arguments[0] ? strtod(arguments[0], NULL) : 400;

    heavy(milliseconds);
    one_quarter(milliseconds * 0.25);
    STAY();
}

KEPT void ping(int depth);

KEPT void pong(int depth)
{
    ping(depth - 1);
    STAY();
}

KEPT void ping(int depth)
{
    if (depth)
        pong(depth);
    else
        spin(200);
    STAY();
}

SCENARIO(recursion)
{
    ping(10);
    one_quarter(200);
    STAY();
}

KEPT void *worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    spin(strcmp(name, "busy") ? 100 : 300);
    return NULL;
}

SCENARIO(threads)
{
    pthread_t busy = start_thread_with(worker, "busy");

    pthread_join(start_thread_with(worker, "calm"), NULL);
    pthread_join(busy, NULL);
}

KEPT void parse(void)
{
    spin(300);
    STAY();
}

KEPT void read_zeroes(double milliseconds);

KEPT void *pool_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "parse");
    parse();
    pthread_setname_np(pthread_self(), "load");
    read_zeroes(100);
    pthread_setname_np(pthread_self(), "idle");
    usleep(100000);
    return unused;
}

/* One thread that takes its name from the job in hand. */
SCENARIO(renames)
{
    pthread_join(start_thread_with(pool_thread, NULL), NULL);
}

KEPT void *only_reads(void *unused)
{
    pthread_setname_np(pthread_self(), "reads");
    read_zeroes(400);
    return unused;
}

KEPT void *reads_and_spins(void *unused)
{
    pthread_setname_np(pthread_self(), "mixed");
    FOR_MILLISECONDS(200)
    {
        read_zeroes(1);
        spin(1);
    }
    return unused;
}

KEPT void *only_naps(void *unused)
{
    pthread_setname_np(pthread_self(), "naps");
    usleep(300000);
    return unused;
}

SCENARIO(threads_in_the_kernel)
{
    pthread_t threads[] = {start_thread_with(only_reads, NULL),
                           start_thread_with(reads_and_spins, NULL),
                           start_thread_with(only_naps, NULL)};

    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
}

KEPT void *spins_then_execs(void *unused)
{
    spin(200);
    execl("/proc/self/exe", "shares", "split", "200", NULL);
    return unused;
}

SCENARIO(a_thread_execs)
{
    pthread_join(start_thread_with(spins_then_execs, NULL), NULL);
}

static void work_for_ever(void (*work)(double))
{
    for (;;)
        work(10);
}

/* A server whose work is all in a child and a grandchild. It ends at the end of its input, and they
 * end with it. */
SCENARIO(has_workers)
{
    int ready[2];
    char byte;

    CHECK(pipe(ready) == 0);
    if (fork() == 0) {
        bool is_grandchild = fork() == 0;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ready[1]);
        work_for_ever(is_grandchild ? one_quarter : three_quarters);
    }
    close(ready[1]);
    CHECK(read(ready[0], &byte, 1) == 0);
    puts("ready");
    fflush(stdout);
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
}

SCENARIO(main_leaves_first)
{
    start_thread_with(worker, "busy");
    pthread_exit(NULL);
}

KEPT void *short_work(void *unused)
{
    BURN(1200000);
    return unused;
}

KEPT void long_work(int times)
{
    while (times--)
        BURN(1200000);
}

/* The same work in one thread and then across many. */
SCENARIO(short_threads)
{
    long_work(2000);
    for (int i = 0; i < 2000; i++)
        pthread_join(start_thread_with(short_work, NULL), NULL);
}

SCENARIO(short_children)
{
    for (int i = 0; i < 2000; i++) {
        if (fork() == 0) {
            spin(2);
            _exit(0);
        }
        if (i % 2)
            CHECK(wait(NULL) > 0 && wait(NULL) > 0);
    }
}

SCENARIO(never_waits)
{
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 4; i++) {
        if (fork() == 0) {
            spin(100);
            note_own_clock();
            _exit(0);
        }
    }
    CHECK(wait(NULL) < 0);
}

static int c11_worker(void *unused)
{
    spin(200);
    return unused ? 0 : -7;
}

SCENARIO(c11_thread)
{
    thrd_t thread;
    int result = 0;

    CHECK(thrd_create(&thread, c11_worker, NULL) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
}

static void spin_and_exit(union sigval unused)
{
    (void)unused;
    spin(300);
    _exit(0);
}

SCENARIO(libcs_own_thread)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = spin_and_exit};
    timer_t timer;

    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
    sleep(60);
}

SCENARIO(leaves_a_daemon)
{
    int done[2];

    CHECK(pipe(done) == 0);
    pid_t daemon = fork();
    if (daemon == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        spin(200);
        note_own_clock();
        close(done[1]);
        sleep(60);
        _exit(0);
    }
    printf("%d\n", daemon);
    one_quarter(300);
    close(done[1]);
    CHECK(read(done[0], &daemon, 1) == 0);
}

KEPT void read_zeroes(double milliseconds)
{
    static char buffer[1 << 20];
    int zeroes = open("/dev/zero", O_RDONLY);

    FOR_MILLISECONDS(milliseconds)
    CHECK(read(zeroes, buffer, sizeof buffer) > 0);
    close(zeroes);
}

SCENARIO(half_in_the_kernel)
{
    for (int i = 0; i < 10; i++) {
        spin(37);
        read_zeroes(37);
    }
}

#define WAIT_UNTIL(time)                                                                           \
    while (milliseconds_on(CLOCK_MONOTONIC) < (time))                                              \
    BURN(300)

KEPT void tenth(double until)
{
    WAIT_UNTIL(until);
}

KEPT void nine_tenths(double until)
{
    WAIT_UNTIL(until);
    STAY();
}

SCENARIO(locked_to_the_clock)
{
    double cycle = strtod(arguments[0], NULL);
    double start = (double)(long)milliseconds_on(CLOCK_MONOTONIC);

    for (int i = 0; i * cycle < 2000; i++) {
        tenth(start + (i + 0.1) * cycle);
        nine_tenths(start + (i + 1) * cycle);
    }
}

KEPT void run_plugin(const char *path, const char *function, double milliseconds)
{
    void *library = dlopen(path, RTLD_NOW);

    CHECK(library);
    ((void (*)(double))dlsym(library, function))(milliseconds);
    dlclose(library);
}

SCENARIO(two_plugins)
{
    for (int i = 0; i < 40; i++) {
        run_plugin(arguments[0], "plugin_a", 14.1);
        run_plugin(arguments[1], "plugin_b", 4.7);
    }
}

static void change_cpu(void)
{
    cpu_set_t others;

    memset(&others, 0xff, sizeof others);
    CPU_CLR(sched_getcpu(), &others);
    sched_setaffinity(0, sizeof others, &others);
}

SCENARIO(hopping_plugin)
{
    change_cpu();
    void *library = dlopen(arguments[0], RTLD_NOW);
    CHECK(library);
    change_cpu();
    ((void (*)(double))dlsym(library, "plugin_a"))(6);
}

SCENARIO(hopping)
{
    for (int i = 0; i < 40; i++) {
        change_cpu();
        if (fork() == 0) {
            change_cpu();
            execl("/proc/self/exe", "hopper", "hopping_plugin", arguments[0], NULL);
        }
        wait(NULL);
    }
}

KEPT void *nothing(void *unused)
{
    return unused;
}

KEPT void *late_plugin(void *path)
{
    run_plugin(path, "plugin_a", 700);
    return NULL;
}

/* Stops the recorder, which is the parent, until both of its rings have overflowed. */
SCENARIO(stops_the_recorder)
{
    spin(50);
    stop_parent();
    for (int i = 0; i < 12000; i++)
        pthread_join(start_thread_with(nothing, NULL), NULL);
    pthread_t late = start_thread_with(late_plugin, arguments[0]);
    spin(300);
    kill(getppid(), SIGCONT);
    pthread_join(late, NULL);
}

KEPT void touch_pages(size_t count)
{
    size_t size = count * 4096;
    volatile char *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    madvise((void *)pages, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096)
        pages[at] = 1;
    munmap((void *)pages, size);
}

KEPT void many_faults(void)
{
    touch_pages(3000);
    STAY();
}

KEPT void few_faults(void)
{
    touch_pages(1000);
    STAY();
}

SCENARIO(faults)
{
    for (int i = 0; i < 25; i++) {
        many_faults();
        few_faults();
        spin(8);
    }
}

/* Says that it has begun, spins, and ends as it is told to. */
SCENARIO(ends_by)
{
    puts("begun");
    fflush(stdout);
    spin(strtod(arguments[1], NULL));
    note_own_clock();
    if (strcmp(arguments[0], "_exit") == 0)
        _exit(7);
    if (strcmp(arguments[0], "abort") == 0)
        abort();
    if (strcmp(arguments[0], "return") != 0)
        raise((int)strtol(arguments[0], NULL, 10));
    puts("ended");
}

MAIN(ENTRY(split), ENTRY(recursion), ENTRY(threads), ENTRY(main_leaves_first), ENTRY(short_threads),
     ENTRY(short_children), ENTRY(never_waits), ENTRY(c11_thread), ENTRY(libcs_own_thread),
     ENTRY(leaves_a_daemon), ENTRY(half_in_the_kernel), ENTRY(locked_to_the_clock),
     ENTRY(two_plugins), ENTRY(hopping), ENTRY(hopping_plugin), ENTRY(stops_the_recorder),
     ENTRY(renames), ENTRY(threads_in_the_kernel), ENTRY(a_thread_execs), ENTRY(has_workers),
     ENTRY(faults), ENTRY(ends_by))
