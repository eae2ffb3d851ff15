/* Which allocations are picked, and how often.
 *
 * A block of s bytes is picked as a sample with a chance of about s in R, where the interval R
 * doubles with each level of its class's pace. The level rises when a batch of samples comes too
 * quickly, and falls when one takes too long. A weight is always the inverse of the chance that the
 * block had, so no change of pace biases a sum.
 *
 * So that most small calls only count down, one at random in each group of `stride` calls is a
 * candidate, and only candidates are drawn for. */
#include "preload/heap/heap.h"

#define MILLISECOND_NS (SECOND_NS / 1000)
/* Every call counts for so many more bytes, which gives small ones enough samples to be counted. */
#define BYTES_PER_CALL 64
#define PILOTS_PER_SAMPLE 2
#define LONGEST_STRIDE 256
#define HIGHEST_LEVEL 24

/* A recording's first samples, up to so many blocks of the channel, slow no pace. */
#define EXACT_BLOCKS 4096
/* A sample's cost is the blocks that its stack fills, and so much more. */
#define FIXED_COST 4
#define SMALL_BATCH_COST 1600
#define LARGE_BATCH_COST 800
#define BATCH_NS (384 * MILLISECOND_NS)
/* From this age on the pace falls with the age's square root, which keeps a day's profile small. */
#define YOUTH_NS (16 * SECOND_NS)
#define CROWDED_COST_FACTOR 16

#define VISITS_PER_CLOCK_READING 64
#define ALWAYS_TIMED_SIZE ((size_t)256 << 10)

_Thread_local struct heap_thread heap_thread __attribute__((tls_model("initial-exec")));

/* The wyrand generator. */
static uint64_t next_random(void)
{
    uint64_t state = heap_thread.random += 0xa0761d6478bd642fU;
    __uint128_t product = (__uint128_t)state * (state ^ 0xe7037ed1a0b428dbU);

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static uint64_t scale_random(uint64_t random, uint64_t limit)
{
    return (uint64_t)((__uint128_t)random * limit >> 64);
}

static unsigned class_of(size_t size)
{
    unsigned bits = size < SMALL_BLOCK ? 0 : 64 - (unsigned)__builtin_clzl(size / SMALL_BLOCK);
    unsigned class = (bits + 1) / 2;

    return class < HEAP_SIZE_CLASSES ? class : HEAP_SIZE_CLASSES - 1;
}

static struct heap_pace *pace_of(unsigned class)
{
    return &process.channel->heap.paces[class];
}

/* At level 0 it is no more than any block of the class counts for. */
static uint64_t interval_of(unsigned class)
{
    uint64_t least = class ? (uint64_t)SMALL_BLOCK << 2 * (class - 1) : BYTES_PER_CALL;
    unsigned level = atomic_load_explicit(&pace_of(class)->level, memory_order_relaxed);

    return least << (level < HIGHEST_LEVEL ? level : HIGHEST_LEVEL);
}

static uint64_t batch_length_ns(uint64_t time_ns)
{
    uint64_t began_ns = 0;
    uint64_t length_ns = BATCH_NS;

    if (atomic_compare_exchange_strong(&process.channel->heap.began_ns, &began_ns, time_ns))
        return length_ns;
    for (uint64_t age_ns = time_ns > began_ns ? time_ns - began_ns : 0; age_ns > YOUTH_NS;
         age_ns /= 4)
        length_ns *= 2;
    return length_ns;
}

/* Ends the batch if it is full or overdue. Of several threads that see that, one does it. */
static void review_pace(struct heap_pace *pace, bool is_full)
{
    uint64_t began_ns = pace->batch_began_ns;
    uint64_t time_ns = read_clock_ns(CLOCK_MONOTONIC);
    uint64_t lengths = (time_ns > began_ns ? time_ns - began_ns : 0) / batch_length_ns(time_ns);

    if ((!is_full && lengths < 2) ||
        !atomic_compare_exchange_strong(&pace->batch_began_ns, &began_ns, time_ns))
        return;
    unsigned level = pace->level;
    pace->batch_cost = 0;
    if (!lengths || (is_full && are_blocks_many()))
        pace->level = level + (level < HIGHEST_LEVEL);
    else if (!are_blocks_many())
        pace->level = level > lengths / 2 ? level - lengths / 2 : 0;
}

bool is_crowded(enum pool pool)
{
    uint32_t count = pool_shapes[pool].block_count;
    uint32_t ahead = (process.channel->pools[pool].next_block + count / 8) % count;

    /* Blocks are claimed in order, round the pool. */
    return owners_of(process.channel, pool)[ahead] != 0;
}

static uint32_t blocks_of_stack(void)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    /* As much as is copied of a stack whose end is not known. */
    size_t size = span_contains(self.stack, sp) ? self.stack.high - sp : (size_t)128 << 10;

    /* The header, the registers and our own frames come on top. */
    return (size + 2048) / pool_shapes[POOL_SAMPLES].block_size + 1;
}

void pay_for_sample(size_t size)
{
    atomic_uint *exact_blocks_used = &process.channel->heap.exact_blocks_used;
    struct heap_pace *pace = pace_of(class_of(size));
    uint32_t blocks = blocks_of_stack();

    if (*exact_blocks_used < EXACT_BLOCKS) {
        *exact_blocks_used += blocks;
        return;
    }
    uint32_t cost = (FIXED_COST + blocks) * (is_crowded(POOL_SAMPLES) ? CROWDED_COST_FACTOR : 1);
    if (!pace->batch_began_ns)
        review_pace(pace, false);
    if (atomic_fetch_add(&pace->batch_cost, cost) + cost >=
        (size < SMALL_BLOCK ? SMALL_BATCH_COST : LARGE_BATCH_COST))
        review_pace(pace, true);
}

/* Short enough that a candidate of any size is a sample at most one time in four. */
static void choose_next_candidate(void)
{
    uint64_t stride = interval_of(0) / (SMALL_BLOCK + BYTES_PER_CALL) / 4;

    stride = stride < 1 ? 1 : stride < LONGEST_STRIDE ? stride : LONGEST_STRIDE;
    uint32_t place = scale_random(next_random(), stride);
    heap_thread.countdown = heap_thread.rest + place + 1;
    heap_thread.rest = stride - 1 - place;
    heap_thread.stride = stride;
}

/* Being a candidate is common to both draws, so then they exclude each other in place of being
 * independent: one takes the low end of a random number and the other the high end. */
static struct picks draw(uint64_t size, uint64_t interval, uint32_t stride)
{
    uint64_t worth = (size + BYTES_PER_CALL) * stride;
    uint64_t sample_odds = interval > worth ? interval / worth : 1;
    uint64_t pilot_odds = sample_odds > PILOTS_PER_SAMPLE ? sample_odds / PILOTS_PER_SAMPLE : 1;
    uint64_t random = next_random();
    bool is_sample = !scale_random(random, sample_odds);
    bool is_pilot = !scale_random(stride > 1 ? ~random : next_random(), pilot_odds);

    return (struct picks){.sample_weight = is_sample ? sample_odds * stride : 0,
                          .pilot_weight = is_pilot ? pilot_odds * stride : 0};
}

struct picks pick(size_t size)
{
    unsigned class = class_of(size);
    uint32_t stride = 1;

    if (!heap_thread.random && begin_system_calls()) {
        heap_thread.random = read_clock_ns(CLOCK_MONOTONIC) ^ (uint64_t)own_tid() << 40;
        heap_thread.random = next_random();
        end_system_calls();
    }
    if (!class && !heap_thread.stride) {
        choose_next_candidate();
        if (--heap_thread.countdown)
            return (struct picks){0};
    }
    if (!class) {
        stride = heap_thread.stride;
        choose_next_candidate();
    }
    bool is_timed =
        size >= ALWAYS_TIMED_SIZE || ++heap_thread.visits % VISITS_PER_CLOCK_READING == 0;
    if (is_timed && pace_of(class)->level && begin_system_calls()) {
        review_pace(pace_of(class), false);
        end_system_calls();
    }
    return draw(size, interval_of(class), stride);
}
