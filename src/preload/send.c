#include "preload/library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CLAIM_ATTEMPTS 32
#define FIRST_MAPS_ROOM (2 * CHANNEL_BLOCK_SIZE - sizeof(struct message))
#define LARGEST_MAPS_ROOM (256 * CHANNEL_BLOCK_SIZE)
#define LONGEST_ARGUMENTS (8 * CHANNEL_BLOCK_SIZE)

uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};

    /* A program may replace clock_gettime, as libfaketime does. */
    syscall(SYS_clock_gettime, clock, &time);
    return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

static void free_blocks(uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        atomic_store_explicit(&process.channel->owners[first + i], 0, memory_order_release);
}

static bool claim_run(uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        unsigned nobody = 0;
        if (!atomic_compare_exchange_strong(&process.channel->owners[first + i], &nobody,
                                            process.pid)) {
            free_blocks(first, i);
            return false;
        }
    }
    return true;
}

static struct message *claim(uint32_t count, uint32_t limit)
{
    struct channel *channel = process.channel;

    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        uint32_t first = channel->next_block;
        if (first > limit || count > limit - first)
            break;
        if (!atomic_compare_exchange_strong(&channel->next_block, &first, first + count) ||
            !claim_run(first, count))
            continue;
        for (unsigned used = channel->blocks_ever_used; used < first + count;)
            atomic_compare_exchange_weak(&channel->blocks_ever_used, &used, first + count);
        return (struct message *)channel->blocks[first];
    }
    return NULL;
}

static uint32_t blocks_for(size_t payload_size)
{
    return (sizeof(struct message) + payload_size + CHANNEL_BLOCK_SIZE - 1) / CHANNEL_BLOCK_SIZE;
}

static uint32_t first_block_of(const struct message *message)
{
    return ((const unsigned char *)message - process.channel->blocks[0]) / CHANNEL_BLOCK_SIZE;
}

struct message *message_begin(enum message_kind kind, size_t payload_size)
{
    struct channel *channel = process.channel;
    bool is_sample = kind == MESSAGE_SAMPLE || kind == MESSAGE_TIMES;
    uint32_t blocks = blocks_for(payload_size);

    if (channel->is_closed)
        return NULL;
    struct message *message = claim(blocks, is_sample ? CHANNEL_SAMPLE_BLOCKS : CHANNEL_BLOCKS);
    if (!message) {
        atomic_fetch_add(is_sample ? &channel->lost_samples : &channel->lost_messages, 1);
        return NULL;
    }
    *message = (struct message){.kind = kind,
                                .blocks = blocks,
                                .pid = process.pid,
                                .tid = self.tid ? self.tid : gettid(),
                                .time = read_clock(CLOCK_MONOTONIC),
                                .is_paused = process.is_paused};
    return message;
}

void message_send(struct message *message)
{
    uint32_t first = first_block_of(message);
    uint32_t used = blocks_for((size_t)message->part_sizes[0] + message->part_sizes[1]);

    free_blocks(first + used, message->blocks - used);
    message->blocks = used;
    atomic_store_explicit(&process.channel->owners[first], process.pid | BLOCK_READY,
                          memory_order_release);
}

/* Raw calls, because libc's are points at which a thread can be cancelled. */
static int open_own(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static size_t read_some(int file, void *buffer, size_t room)
{
    long size = syscall(SYS_read, file, buffer, room);

    return size > 0 ? (size_t)size : 0;
}

static size_t read_small_file(const char *path, void *buffer, size_t room)
{
    int file = open_own(path);
    size_t size = file < 0 ? 0 : read_some(file, buffer, room);

    if (file >= 0)
        syscall(SYS_close, file);
    return size;
}

static void describe_thread(struct message *message)
{
    char text[64] = "";

    syscall(SYS_prctl, PR_GET_NAME, message->name);
    message->cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (message->kind != MESSAGE_THREAD_END && message->kind != MESSAGE_PROCESS_END)
        return;
    read_small_file("/proc/thread-self/schedstat", text, sizeof text - 1);
    message->runnable_time = strtoull(text + strcspn(text, " "), NULL, 10);
}

void send_plain(enum message_kind kind, pid_t other_pid, pid_t other_tid)
{
    int saved_errno = errno;
    struct message *message = message_begin(kind, 0);

    if (message) {
        message->other_pid = other_pid;
        message->other_tid = other_tid;
        describe_thread(message);
        message_send(message);
    }
    errno = saved_errno;
}

/* Moves the whole executable lines of text[*kept, size) to `*kept`, and returns the new size. */
static size_t keep_executable_lines(char *text, size_t *kept, size_t size)
{
    char *line = text + *kept;

    for (char *end; (end = memchr(line, '\n', (size_t)(text + size - line))); line = end + 1) {
        const char *space = memchr(line, ' ', (size_t)(end - line));
        if (space && space + 3 < end && space[3] == 'x') {
            memmove(text + *kept, line, (size_t)(end + 1 - line));
            *kept += (size_t)(end + 1 - line);
        }
    }
    size_t unfinished = (size_t)(text + size - line);
    memmove(text + *kept, line, unfinished);
    return *kept + unfinished;
}

/* False if there was too little room. */
static bool read_maps(char *text, size_t room, uint32_t *result)
{
    int file = open_own("/proc/thread-self/maps");
    size_t kept = 0;
    size_t size = 0;

    for (size_t more; file >= 0 && (more = read_some(file, text + size, room - size));)
        size = keep_executable_lines(text, &kept, size + more);
    if (file >= 0)
        syscall(SYS_close, file);
    *result = kept;
    return size < room;
}

void send_maps(enum message_kind kind)
{
    int saved_errno = errno;
    size_t arguments_room = kind == MESSAGE_PROGRAM ? LONGEST_ARGUMENTS : 0;

    for (size_t room = FIRST_MAPS_ROOM; room <= LARGEST_MAPS_ROOM; room *= 4) {
        struct message *message = message_begin(kind, arguments_room + room);
        if (!message)
            break;
        char *payload = (char *)message_payload(message);
        describe_thread(message);
        if (arguments_room)
            message->part_sizes[0] = read_small_file("/proc/self/cmdline", payload, arguments_room);
        if (read_maps(payload + message->part_sizes[0], room, &message->part_sizes[1]) ||
            room * 4 > LARGEST_MAPS_ROOM) {
            message_send(message);
            break;
        }
        free_blocks(first_block_of(message), message->blocks);
    }
    errno = saved_errno;
}
