/* Uses known amounts of memory and I/O. Sizes are in millions of bytes. */
#include "common.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MILLION 1000000

static void pause_for(long milliseconds)
{
    usleep(milliseconds * 1000);
}

static void *hold(size_t size)
{
    void *block =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    CHECK(block != MAP_FAILED);
    return block;
}

static void move_bytes(long reads, long writes)
{
    static char buffer[MILLION / 10];
    int file = open("/dev/zero", O_RDWR);

    for (long i = 0; i < reads * 10; i++)
        CHECK(read(file, buffer, sizeof buffer) == sizeof buffer);
    for (long i = 0; i < writes * 10; i++)
        CHECK(write(file, buffer, sizeof buffer) == sizeof buffer);
    close(file);
}

/* The peak is over before anything can look, and the I/O is the last thing that it does. */
SCENARIO(brief_peak)
{
    pause_for(50);
    munmap(hold(60 * MILLION), 60 * MILLION);
    move_bytes(30, 20);
}

/* Three children hold 30 each for a while, and move 10 and 5 each. With an argument nobody waits
 * for them, so the kernel adds their counts to no other process's. */
SCENARIO(children)
{
    if (arguments[0])
        signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            hold(30 * MILLION);
            move_bytes(10, 5);
            pause_for(900);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

/* The three ranks of a job meet through files. */
static void wait_for_ranks(const char *rank)
{
    if (!rank)
        return;
    close(creat(rank, 0644));
    while (access("0", F_OK) || access("1", F_OK) || access("2", F_OK))
        pause_for(5);
}

/* Holds the size that is named, times one more than its rank, and reads as much. */
SCENARIO(plateau)
{
    const char *rank = getenv("PMI_RANK");
    long size = atol(arguments[0]) * (1 + (rank ? atol(rank) : 0));

    hold(size * MILLION);
    move_bytes(size, 0);
    wait_for_ranks(rank);
    pause_for(600);
    FOR_MILLISECONDS(20)
    BURN(100000);
}

/* Reads 40 before it says that it is ready, and 7 once it has been told to go on. */
SCENARIO(waiting)
{
    char byte;

    hold(20 * MILLION);
    move_bytes(40, 0);
    CHECK(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1);
    move_bytes(7, 0);
    CHECK(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &byte, 1) >= 0);
}

MAIN(ENTRY(brief_peak), ENTRY(children), ENTRY(plateau), ENTRY(waiting))
