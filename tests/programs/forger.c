/* forger SEED PATH...: fills the preload engine's channel with messages that the library would
 * never send. They name the paths as mapped files, and as threads this process, ones that cannot
 * exist, and the one in $BYSTANDER. */
#include "../../src/sources/channel.h"
#include "common.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>

#define FIRST_IMPOSSIBLE_PID (1U << 23)
#define ROUNDS 40
#define MESSAGES_A_ROUND 200
#define FORGED_CODE 0x10000000

static unsigned seed;

static uint64_t below(uint64_t limit)
{
    return (uint64_t)rand_r(&seed) % limit;
}

static uint64_t odd_number(void)
{
    const uint64_t edges[] = {0, 1, below(9000), INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};

    return edges[below(sizeof edges / sizeof *edges)] - below(2);
}

static uint32_t some_task(void)
{
    const char *bystander = getenv("BYSTANDER");

    if (bystander && !below(4))
        return (uint32_t)strtoul(bystander, NULL, 10);
    return below(3) ? FIRST_IMPOSSIBLE_PID + (uint32_t)below(4) : (uint32_t)getpid();
}

static void forge(struct message *message, const char *path)
{
    uint64_t *words = (uint64_t *)message;

    for (size_t i = 0; i < CHANNEL_BLOCK_SIZE / sizeof *words; i++)
        words[i] = below(3) ? FORGED_CODE + below(4096) : odd_number();
    message->kind = (uint32_t)below(MESSAGE_EXEC_FAILED + 2);
    message->blocks = below(8) ? 1 : (uint32_t)odd_number();
    message->pid = some_task();
    message->tid = some_task();
    message->other_pid = some_task();
    message->other_tid = some_task();
    message->event = (uint32_t)below(2);
    message->is_paused = !below(8);
    message->time = below(2) ? odd_number() : (uint64_t)(milliseconds_on(CLOCK_MONOTONIC) * 1e6);
    message->part_sizes[0] = (uint32_t)(below(8) ? below(2000) : odd_number());
    message->part_sizes[1] =
        (uint32_t)sprintf((char *)message_payload(message) + message->part_sizes[0] % 2000,
                          "%x-%llx r-xp %llx 00:00 0 %s\n", FORGED_CODE,
                          (unsigned long long)(below(2) ? FORGED_CODE + 4096 : odd_number()),
                          (unsigned long long)odd_number(), path);
}

int main(int count, char **arguments)
{
    const char *path = getenv(CHANNEL_VARIABLE);

    CHECK(count > 2 && path);
    struct channel *channel =
        mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    CHECK(channel != MAP_FAILED);
    seed = (unsigned)strtoul(arguments[1], NULL, 10);
    /* As a server would, once it has started. */
    CHECK(getuid() != 0 || setuid(65534) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < MESSAGES_A_ROUND; i++) {
            uint32_t block = CHANNEL_BLOCKS / 2 + (uint32_t)below(CHANNEL_BLOCKS / 2);
            forge((struct message *)channel->blocks[block], arguments[2 + below(count - 2)]);
            channel->owners[block] = some_task() | (below(16) ? BLOCK_READY : 0);
        }
        channel->blocks_ever_used = UINT32_MAX;
        channel->lost_samples = (unsigned)odd_number();
        channel->lost_messages = (unsigned)odd_number();
        memset(&channel->root_has_ended, round, sizeof channel->root_has_ended);
        usleep(20000);
    }
    puts("ended");
    return 0;
}
