/* The sending end of the channel. */
#include "preload/library.h"

#include <string.h>
#include <sys/prctl.h>

#define CLAIM_ATTEMPTS 32
#define FIRST_MAPS_ROOM ((size_t)16 << 10)
#define LARGEST_MAPS_ROOM ((size_t)4 << 20)
#define LONGEST_ARGUMENTS ((size_t)64 << 10)
#define LAST_ERROR_NUMBER 4095

uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec time = {0};

    system_call(SYS_clock_gettime, clock, &time);
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

void *map_memory(size_t size, int protection, int flags, int descriptor)
{
    long address = system_call(SYS_mmap, NULL, size, protection, flags, descriptor, 0);

    return address < 0 && address >= -LAST_ERROR_NUMBER ? NULL : (void *)address;
}

static int open_own(const char *path)
{
    return (int)system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static size_t read_some(int file, void *buffer, size_t room)
{
    long size = system_call(SYS_read, file, buffer, room);

    return size > 0 ? (size_t)size : 0;
}

size_t read_small_file(const char *path, void *buffer, size_t room)
{
    int file = open_own(path);

    if (file < 0)
        return 0;
    size_t size = read_some(file, buffer, room);
    system_call(SYS_close, file);
    return size;
}

uint64_t parse_decimal(const char *text)
{
    uint64_t number = 0;

    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint64_t)(*text - '0');
    return number;
}

static enum pool pool_for(enum message_kind kind)
{
    if (kind == MESSAGE_SAMPLE || kind == MESSAGE_CALL || kind == MESSAGE_PYTHON_CODE)
        return POOL_SAMPLES;
    if (kind == MESSAGE_CALL_NOTE)
        return POOL_CALLS;
    return kind == MESSAGE_PROGRAM || kind == MESSAGE_MAPS ? POOL_MAPS : POOL_EVENTS;
}

static enum topic topic_of(enum message_kind kind)
{
    if (kind == MESSAGE_SAMPLE)
        return TOPIC_SAMPLES;
    if (kind == MESSAGE_CALL_NOTE)
        return TOPIC_CALLS;
    return pool_for(kind) == POOL_MAPS || kind == MESSAGE_LOADED || kind == MESSAGE_UNLOADED
               ? TOPIC_MAPPINGS
               : TOPIC_TASKS;
}

static uint32_t blocks_for(enum pool pool, size_t payload_size)
{
    size_t block_size = pool_shapes[pool].block_size;

    return (sizeof(struct message) + payload_size + block_size - 1) / block_size;
}

static void free_blocks(atomic_uint *owners, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        atomic_store_explicit(&owners[i], 0, memory_order_release);
}

static bool claim_run(atomic_uint *owners, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        unsigned nobody = 0;
        if (!atomic_compare_exchange_strong(&owners[i], &nobody, process.pid)) {
            free_blocks(owners, i);
            return false;
        }
    }
    return true;
}

static struct message *claim(enum pool pool, uint32_t count)
{
    struct pool_state *state = &process.channel->pools[pool];
    uint32_t limit = pool_shapes[pool].block_count;

    for (int attempt = 0; attempt < CLAIM_ATTEMPTS && count <= limit; attempt++) {
        uint32_t hint = state->next_block;
        uint32_t first = hint <= limit - count ? hint : 0;
        if (!atomic_compare_exchange_strong(&state->next_block, &hint, first + count))
            continue;
        if (!claim_run(owners_of(process.channel, pool) + first, count)) {
            /* Unread messages lie here. Ever longer steps get past them, and round the pool. */
            atomic_fetch_add(&state->next_block,
                             limit * attempt / (CLAIM_ATTEMPTS * CLAIM_ATTEMPTS / 4));
            continue;
        }
        raise_to(&state->blocks_ever_used, first + count);
        return message_at(process.channel, pool, first);
    }
    return NULL;
}

static bool is_told_by_perf(enum message_kind kind)
{
    return topic_of(kind) == TOPIC_MAPPINGS || kind == MESSAGE_BIRTH || kind == MESSAGE_NAME ||
           kind == MESSAGE_THREAD_END || kind == MESSAGE_PROCESS_END || kind == MESSAGE_SWITCH;
}

struct message *message_begin(enum message_kind kind, size_t payload_size)
{
    uint32_t block_count = blocks_for(pool_for(kind), payload_size);

    if (process.channel->is_closed || (is_beside_perf() && is_told_by_perf(kind)))
        return NULL;
    struct message *message = claim(pool_for(kind), block_count);
    if (!message) {
        /* A call whose stack finds no room is sent without it, and code with a later
         * sample. */
        if (kind != MESSAGE_CALL && kind != MESSAGE_PYTHON_CODE)
            atomic_fetch_add(&process.channel->lost[topic_of(kind)], 1);
        return NULL;
    }
    *message = (struct message){.kind = kind,
                                .block_count = block_count,
                                .pid = process.pid,
                                .tid = self.tid ? self.tid : own_tid(),
                                .time_ns = read_clock_ns(CLOCK_MONOTONIC),
                                .is_paused = process.is_paused};
    return message;
}

/* Gives back a message's blocks but for the first `kept`, and returns the number of its first. */
static uint32_t shorten(struct message *message, uint32_t kept)
{
    enum pool pool = pool_for(message->kind);
    size_t offset = (char *)message - (char *)message_at(process.channel, pool, 0);
    uint32_t first = offset / pool_shapes[pool].block_size;
    uint32_t end = first + message->block_count;

    if (first + kept < end) {
        message->block_count = kept;
        free_blocks(owners_of(process.channel, pool) + first + kept, end - first - kept);
        atomic_compare_exchange_strong(&process.channel->pools[pool].next_block, &end,
                                       first + kept);
    }
    return first;
}

void message_send(struct message *message)
{
    size_t payload_size = 0;

    if (!message)
        return;
    enum pool pool = pool_for(message->kind);
    for (size_t i = 0; i < MESSAGE_PARTS; i++)
        payload_size += message->part_sizes[i];
    uint32_t first = shorten(message, blocks_for(pool, payload_size));
    atomic_store_explicit(owners_of(process.channel, pool) + first, process.pid | BLOCK_READY,
                          memory_order_release);
}

static void describe_thread(struct message *message)
{
    system_call(SYS_prctl, PR_GET_NAME, message->name);
    if (message->kind == MESSAGE_THREAD_END || message->kind == MESSAGE_PROCESS_END) {
        char times[64] = "";
        read_small_file("/proc/thread-self/schedstat", times, sizeof times - 2);
        message->runnable_ns = parse_decimal(times + strcspn(times, " ") + 1);
    }
    message->cpu_time_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

struct message *message_begin_described(enum message_kind kind)
{
    struct message *message = message_begin(kind, 0);

    if (message)
        describe_thread(message);
    return message;
}

void send_birth(pid_t parent_pid, pid_t parent_tid)
{
    struct message *message = message_begin_described(MESSAGE_BIRTH);

    if (message) {
        message->parent.pid = parent_pid;
        message->parent.tid = parent_tid;
        message_send(message);
    }
}

void send_giving_up(enum skip_cause cause)
{
    struct message *message = message_begin_described(MESSAGE_GIVING_UP);

    if (message) {
        message->exec.cause = cause;
        message_send(message);
    }
}

/* Moves the whole executable lines of text[*kept, size) to `*kept`, and returns the new size. */
static size_t keep_executable_lines(char *text, size_t *kept, size_t size)
{
    size_t line = *kept;

    for (size_t at = line; at < size; at++) {
        if (text[at] != '\n')
            continue;
        const char *permissions = strchr(text + line, ' ') + 1;
        if (permissions[2] == 'x') {
            memmove(text + *kept, text + line, at + 1 - line);
            *kept += at + 1 - line;
        }
        line = at + 1;
    }
    memmove(text + *kept, text + line, size - line);
    return *kept + size - line;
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
        system_call(SYS_close, file);
    *result = kept;
    return size < room;
}

void send_maps(enum message_kind kind)
{
    size_t arguments_room = kind == MESSAGE_PROGRAM ? LONGEST_ARGUMENTS : 0;

    for (size_t room = FIRST_MAPS_ROOM; room <= LARGEST_MAPS_ROOM; room *= 4) {
        struct message *message = message_begin(kind, arguments_room + room);
        if (!message)
            return;
        char *payload = (char *)message_payload(message);
        if (kind == MESSAGE_PROGRAM) {
            describe_thread(message);
            message->parent.pid = message->parent.tid = system_call(SYS_getppid);
            message->part_sizes[0] = read_small_file("/proc/self/cmdline", payload, arguments_room);
        }
        if (read_maps(payload + message->part_sizes[0], room, &message->part_sizes[1]) ||
            room == LARGEST_MAPS_ROOM) {
            message_send(message);
            return;
        }
        shorten(message, 0);
    }
}
