/* forger SEED PATH...: fills the preload engine's channel with messages that the library would
 * never send. They name the paths as mapped files, and as threads this process, ones that cannot
 * exist, and the one in $BYSTANDER. */
#include "channel/channel.h"
#include "common.h"

#define FIRST_IMPOSSIBLE_PID (1U << 23)
#define ROUNDS 40
#define MESSAGES_A_ROUND 200
#define FORGED_SIZE 4096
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

static void forge_payload(struct message *message, const char *path)
{
    char *payload = (char *)message_payload(message);

    if (message->kind == MESSAGE_SAMPLE) {
        message->part_sizes[0] = sizeof(saved_registers);
        message->part_sizes[1] = (uint32_t)(below(8) ? below(2000) : odd_number());
        message->sample.event = (uint32_t)below(2);
    } else if (message->kind == MESSAGE_MAPS || message->kind == MESSAGE_PROGRAM) {
        message->part_sizes[0] = (uint32_t)(below(8) ? below(1000) : odd_number());
        message->part_sizes[1] = (uint32_t)sprintf(
            payload + message->part_sizes[0] % 1000, "%x-%llx r-xp %llx 00:00 0 %s\n", FORGED_CODE,
            (unsigned long long)(below(2) ? FORGED_CODE + 4096 : odd_number()),
            (unsigned long long)odd_number(), path);
    } else {
        message->part_sizes[0] = (uint32_t)sprintf(payload, "%s", path);
    }
}

static void forge(struct message *message, size_t block_size, const char *path)
{
    uint64_t *words = (uint64_t *)message;

    for (size_t i = 0; i < FORGED_SIZE / sizeof *words; i++)
        words[i] = below(3) ? FORGED_CODE + below(4096) : odd_number();
    message->kind = (uint8_t)below(MESSAGE_KIND_COUNT + 1);
    message->block_count = (uint16_t)(below(8) ? FORGED_SIZE / block_size : odd_number());
    message->pid = some_task();
    message->tid = some_task();
    if (message->kind != MESSAGE_LOADED && message->kind != MESSAGE_UNLOADED) {
        message->parent.pid = some_task(); /* which is an exec's pid too */
        message->parent.tid = some_task();
    }
    message->is_paused = !below(8);
    message->time_ns = below(2) ? odd_number() : (uint64_t)(milliseconds_on(CLOCK_MONOTONIC) * 1e6);
    memset(message->part_sizes, 0, sizeof message->part_sizes);
    forge_payload(message, path);
}

/* The library has mapped it. */
static struct channel *find_channel(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];

    while (maps && fgets(line, sizeof line, maps)) {
        if (strstr(line, "/memfd:sonde"))
            return (struct channel *)strtoul(line, NULL, 16);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    struct channel *channel = find_channel();

    CHECK(count > 2 && channel);
    seed = (unsigned)strtoul(arguments[1], NULL, 10);
    /* As a server would, once it has started. */
    CHECK(getuid() != 0 || setuid(65534) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < MESSAGES_A_ROUND; i++) {
            enum pool pool = below(POOL_COUNT);
            const struct pool_shape *shape = &pool_shapes[pool];
            uint32_t step = FORGED_SIZE / shape->block_size;
            uint32_t block = shape->block_count - step * (1 + below(shape->block_count / step / 2));
            forge(message_at(channel, pool, block), shape->block_size,
                  arguments[2 + below(count - 2)]);
            owners_of(channel, pool)[block] = some_task() | (below(16) ? BLOCK_READY : 0);
            channel->pools[pool].blocks_ever_used = UINT32_MAX;
        }
        channel->lost[below(TOPIC_COUNT)] = (unsigned)odd_number();
        memset(&channel->root_has_ended, round, sizeof channel->root_has_ended);
        usleep(20000);
    }
    puts("ended");
    return 0;
}
