/* Reads and writes known amounts, in every way that --io sees and in one that it does not. */
#include "common.h"

#include <signal.h>
#include <sonde.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <wchar.h>

static char buffer[1 << 20];
/* Its size is not known to the compiler, which makes a fortified build use the _chk functions. */
static volatile size_t unit = 1000;

static int create(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);

    CHECK(file >= 0);
    return file;
}

/* A function that moves so many units in one call. */
#define MOVES(name, units, call)                                                                   \
    KEPT void by_##name(__attribute__((unused)) int file, __attribute__((unused)) int other)       \
    {                                                                                              \
        size_t size = unit * (units);                                                              \
        __attribute__((unused)) struct iovec part = {.iov_base = buffer, .iov_len = size};         \
        __attribute__((unused)) struct mmsghdr many = {                                            \
            .msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};                                       \
        CHECK((call) == (ssize_t)size);                                                            \
    }

MOVES(write, 101, write(file, buffer, size))
MOVES(pwrite, 2, pwrite(file, buffer, size, 0))
MOVES(writev, 3, writev(file, &part, 1))
MOVES(pwritev, 4, pwritev(file, &part, 1, 0))
MOVES(pwritev2, 5, pwritev2(file, &part, 1, 0, 0))
MOVES(write_number, 6, syscall(SYS_write, file, buffer, size))
MOVES(read, 7, read(file, buffer, size))
MOVES(pread, 8, pread(file, buffer, size, 0))
MOVES(readv, 9, readv(file, &part, 1))
MOVES(preadv, 10, preadv(file, &part, 1, 0))
MOVES(preadv2, 11, preadv2(file, &part, 1, 0, 0))
MOVES(sendfile, 12, sendfile(other, file, NULL, size))
MOVES(copy_file_range, 13, copy_file_range(file, NULL, other, NULL, size, 0))
MOVES(send, 1, send(file, buffer, size, 0))
MOVES(sendto, 2, sendto(file, buffer, size, 0, NULL, 0))
MOVES(sendmsg, 3, sendmsg(file, &many.msg_hdr, 0))
MOVES(sendmmsg, 4, sendmmsg(file, &many, 1, 0) == 1 ? (ssize_t)many.msg_len : 0)
MOVES(peeking, 1, recv(file, buffer, size, MSG_PEEK))
MOVES(recv, 1, recv(file, buffer, size, 0))
MOVES(recvfrom, 2, recvfrom(file, buffer, size, 0, NULL, NULL))
MOVES(recvmsg, 3, recvmsg(file, &many.msg_hdr, 0))
MOVES(recvmmsg, 4, recvmmsg(file, &many, 1, 0, NULL) == 1 ? (ssize_t)many.msg_len : 0)

typedef void mover(int file, int other);

static void each_of(mover *const *movers, int file, int other)
{
    for (; *movers; movers++)
        (*movers)(file, other);
}

SCENARIO(system_calls)
{
    int file = create("data");
    int copy = create("copy");
    int ends[2];

    each_of(
        (mover *[]){by_write, by_pwrite, by_writev, by_pwritev, by_pwritev2, by_write_number, NULL},
        file, copy);
    lseek(file, 0, SEEK_SET);
    each_of((mover *[]){by_read, by_pread, by_readv, by_preadv, by_preadv2, by_sendfile,
                        by_copy_file_range, NULL},
            file, copy);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    each_of((mover *[]){by_send, by_sendto, by_sendmsg, by_sendmmsg, NULL}, ends[0], 0);
    each_of((mover *[]){by_peeking, by_recv, by_recvfrom, by_recvmsg, by_recvmmsg, NULL}, ends[1],
            0);
}

KEPT void by_putc(FILE *stream)
{
    for (int i = 0; i < 50000; i++)
        putc_unlocked('x', stream);
    fflush(stream);
}

KEPT void by_fprintf(FILE *stream)
{
    for (int i = 0; i < 3000; i++)
        fprintf(stream, "%9d\n", i);
    fflush(stream);
}

KEPT void by_fwprintf(FILE *stream)
{
    fwprintf(stream, L"%700d", 1);
    fclose(stream);
}

KEPT void by_fgets(FILE *stream)
{
    while (fgets(buffer, 100, stream))
        continue;
}

/* What it prints is written only by exit. */
SCENARIO(streams)
{
    FILE *stream = fopen("text", "w+");

    by_putc(stream);
    by_fprintf(stream);
    rewind(stream);
    by_fgets(stream);
    by_fwprintf(fopen("wide", "w"));
    printf("%123d", 0);
}

/* The same call writes to one descriptor, which is another file each time. */
SCENARIO(reused_descriptor)
{
    FILE *stream = NULL;
    int file = create("0");

    for (int way = 1; way <= 7; way++) {
        char name[] = {(char)('0' + way), 0};
        for (int i = 0; i < 1000 * way; i++)
            CHECK(write(file, buffer, 10) == 10);
        if (way == 1)
            CHECK(close(file) == 0 && create(name) == file);
        else if (way == 2)
            CHECK(syscall(SYS_close, file) == 0 && create(name) == file);
        else if (way == 3)
            CHECK(dup2(create(name), file) == file);
        else if (way == 4)
            CHECK(dup3(create(name), file, 0) == file);
        else if (way == 5)
            CHECK((stream = freopen(name, "w", fdopen(file, "w"))) && fileno(stream) == file);
        else if (way == 6)
            CHECK(fclose(stream) == 0 && create(name) == file);
    }
}

KEPT void put(int file, size_t size)
{
    CHECK(write(file, buffer, size) == (ssize_t)size);
}

#define PUTTER(name, size)                                                                         \
    KEPT void name(int file)                                                                       \
    {                                                                                              \
        put(file, size);                                                                           \
        STAY();                                                                                    \
    }

/* All reach `write` with one return address and depth. */
PUTTER(often, 8)
PUTTER(seldom, 8)
PUTTER(header, 1)
PUTTER(body, 4000)

SCENARIO(many_calls)
{
    int file = open("/dev/null", O_WRONLY);

    for (int i = 0; i < 400000; i++) {
        often(file);
        often(file);
        often(file);
        seldom(file);
        header(file);
        body(file);
    }
}

/* Opens a file for each call: a new one, and then an old one again and again. */
SCENARIO(many_files)
{
    for (int i = 0; i < 6000; i++) {
        snprintf(buffer, sizeof buffer, "%d", i);
        int file = create(buffer);
        put(file, 100);
        CHECK(close(file) == 0 && unlink(buffer) == 0);
    }
    for (int i = 0; i < 50000; i++) {
        int file = open("/bin/sh", O_RDONLY);
        by_read(file, 0);
        close(file);
    }
}

KEPT void put_many(int count)
{
    int file = open("/dev/null", O_WRONLY);

    for (int i = 0; i < count; i++)
        put(file, 100);
}

KEPT void *in_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "writer");
    put_many(20000);
    return unused;
}

SCENARIO(after_exec)
{
    put_many(40000);
}

KEPT void in_child(void)
{
    put_many(30000);
    _exit(0);
}

SCENARIO(tasks)
{
    put_many(10000);
    pthread_join(start_thread_with(in_thread, NULL), NULL);
    if (fork() == 0)
        in_child();
    wait(NULL);
    execl("/proc/self/exe", "transfers", "after_exec", NULL);
}

SCENARIO(killed)
{
    put_many(100000);
    raise(SIGKILL);
}

SCENARIO(paused)
{
    put_many(1000);
    sonde_start();
    put_many(20);
    sonde_stop();
    put_many(1000);
}

static void write_behind_libc(int file, size_t size)
{
#if defined(__x86_64__)
    long number = SYS_write;
    __asm__ volatile("syscall" : "+a"(number) : "D"(file), "S"(buffer), "d"(size) : "rcx", "r11");
#else
    register long number __asm__("x8") = SYS_write;
    register long first __asm__("x0") = file;
    register char *second __asm__("x1") = buffer;
    register size_t third __asm__("x2") = size;
    __asm__ volatile("svc 0" : "+r"(first) : "r"(number), "r"(second), "r"(third));
#endif
}

/* Ends by copying its /proc/self/io into a file's name, which writes nothing. */
SCENARIO(unseen)
{
    unsigned long read_bytes = 0;
    unsigned long written_bytes = 0;
    int file = open("/dev/zero", O_RDWR);

    by_read(file, 0);
    by_write(file, 0);
    write_behind_libc(file, 555000);
    CHECK(read(open("/proc/self/io", O_RDONLY), buffer, 1000) > 0);
    sscanf(buffer, "rchar: %lu wchar: %lu", &read_bytes, &written_bytes);
    snprintf(buffer, sizeof buffer, "counts %lu %lu", read_bytes, written_bytes);
    create(buffer);
}

MAIN(ENTRY(system_calls), ENTRY(streams), ENTRY(reused_descriptor), ENTRY(many_calls), ENTRY(tasks),
     ENTRY(after_exec), ENTRY(killed), ENTRY(paused), ENTRY(unseen), ENTRY(many_files))
