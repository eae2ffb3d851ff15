/* Tells the recorder when picked blocks come and go. To know them again when they are freed, it
 * keeps their addresses in a table that takes no lock, behind a filter of counts. A fork's child
 * keeps its parent's, which the recorder does not know in that process and ignores. */
#include "preload/heap/heap.h"

#include <unistd.h>

#define SET_BITS 16
#define WAYS 8
#define SETS_FOR_A_BLOCK 4
#define MANY_BLOCKS ((WAYS << SET_BITS) / 4)
#define LONGEST_WAIT_MS 200

_Atomic uint8_t heap_filter[FILTER_SIZE / COUNTS_IN_A_BYTE];

static _Atomic uintptr_t table[1 << SET_BITS][WAYS];
static atomic_uint block_count;
static atomic_uint displaced_count; /* of the blocks that are not in their first set */
static atomic_bool has_picked_mapping;

static void count_in_filter(const void *block, int change)
{
    unsigned shift = filter_shift(block);
    uint8_t counts = *filter_byte(block);

    while (
        (counts >> shift & FULL_COUNT) != FULL_COUNT &&
        !atomic_compare_exchange_weak(filter_byte(block), &counts, counts + change * (1 << shift)))
        continue;
    atomic_fetch_add(&block_count, change);
}

/* The first choice keeps neighbours together, so that a small heap touches little of the table. */
static _Atomic uintptr_t *set_for(const void *block, unsigned choice)
{
    size_t scattered = ((uintptr_t)block + choice) * 0x9e3779b97f4a7c15U >> (64 - SET_BITS);

    return table[choice ? scattered : block_hash(block) / WAYS % COUNT_OF(table)];
}

static bool replace_entry(const void *block, uintptr_t from, uintptr_t to)
{
    for (unsigned choice = 0; choice < SETS_FOR_A_BLOCK; choice++) {
        _Atomic uintptr_t *set = set_for(block, choice);
        for (size_t way = 0; way < WAYS; way++) {
            uintptr_t expected = from;
            if (set[way] != from || !atomic_compare_exchange_strong(&set[way], &expected, to))
                continue;
            if (choice)
                atomic_fetch_add(&displaced_count, to ? 1 : -1);
            return true;
        }
        /* Most searches are for a block that only shares its count, and each set is a cache miss.
         */
        if (!to && !displaced_count)
            break;
    }
    return false;
}

/* False if it was not there. */
static bool forget(const void *block)
{
    if (!block || !may_be_picked(block) || !replace_entry(block, (uintptr_t)block, 0))
        return false;
    count_in_filter(block, -1);
    return true;
}

static void remember(const void *block)
{
    /* It is there still if it was freed in a way that no wrapper sees. */
    forget(block);
    if (!replace_entry(block, 0, (uintptr_t)block)) {
        process.channel->lost[TOPIC_CALLS]++;
        return;
    }
    count_in_filter(block, 1);
}

bool are_blocks_many(void)
{
    return block_count > MANY_BLOCKS;
}

/* A lost free would look like a leak, so a program that frees a great heap at once is held to the
 * recorder's speed. It waits only once for a recorder that has stopped. */
static void wait_for_room(void)
{
    static atomic_bool has_given_up;
    const struct timespec millisecond = {.tv_nsec = SECOND_NS / 1000};

    for (int waited_ms = 0; is_crowded(POOL_CALLS); waited_ms++) {
        if (has_given_up || waited_ms == LONGEST_WAIT_MS) {
            has_given_up = true;
            return;
        }
        system_call(SYS_nanosleep, &millisecond, NULL);
    }
    if (has_given_up)
        has_given_up = false;
}

static bool send_heap_call(struct heap_call call, bool is_sample)
{
    if (!begin_system_calls())
        return false;
    heap_thread.is_busy = true;
    if (is_sample)
        pay_for_sample(call.size);
    else
        wait_for_room();
    bool was_sent = (is_sample ? send_call : send_call_note)(CALLS_HEAP, &call, sizeof call);
    heap_thread.is_busy = false;
    end_system_calls();
    return was_sent;
}

static bool send_if_picked(enum heap_call_kind kind, void *start, size_t size, uintptr_t caller)
{
    if (!is_heap_recorded(caller))
        return false;
    struct picks picks = pick(size);
    /* What an allocator asks for itself is, or holds, the blocks that it gives. */
    if ((!picks.sample_weight && !picks.pilot_weight) || !start || process.is_paused ||
        self.is_in_own_work || is_allocators_code(caller))
        return false;
    return send_heap_call((struct heap_call){.kind = kind,
                                             .address = (uintptr_t)start,
                                             .size = size,
                                             .sample_weight = picks.sample_weight,
                                             .pilot_weight = picks.pilot_weight},
                          picks.sample_weight != 0);
}

void *note_allocation(void *block, size_t size, uintptr_t caller)
{
    if (send_if_picked(HEAP_ALLOCATE, block, size, caller))
        remember(block);
    return block;
}

static size_t in_whole_pages(size_t size)
{
    size_t page_size = (size_t)getpagesize();

    return (size + page_size - 1) / page_size * page_size;
}

void note_mapping(void *start, size_t size, uintptr_t caller)
{
    if (!is_allocators_code(caller) && send_if_picked(HEAP_MAP, start, in_whole_pages(size), 0))
        has_picked_mapping = true;
}

void note_free(void *block)
{
    if (forget(block) && is_heap_recorded(0))
        send_heap_call((struct heap_call){.kind = HEAP_FREE,
                                          .address = (uintptr_t)block,
                                          .began_ns = UINT64_MAX},
                       false);
}

static struct release begin_release(void *start, bool is_of_interest)
{
    struct release release = {.start = start};

    if (is_of_interest && is_heap_recorded(0) && begin_system_calls()) {
        release.began_ns = read_clock_ns(CLOCK_MONOTONIC);
        end_system_calls();
    }
    return release;
}

static void send_release(enum heap_call_kind kind, struct release release, size_t size)
{
    if (release.began_ns)
        send_heap_call((struct heap_call){.kind = kind,
                                          .address = (uintptr_t)release.start,
                                          .size = size,
                                          .began_ns = release.began_ns},
                       false);
}

struct release begin_reallocation(void *block)
{
    return begin_release(block, forget(block));
}

void end_reallocation(struct release release, bool was_freed)
{
    if (was_freed)
        send_release(HEAP_FREE, release, 0);
    else if (release.began_ns)
        remember(release.start);
}

struct release begin_unmapping(void *start)
{
    return begin_release(start, has_picked_mapping);
}

void end_unmapping(struct release release, size_t size)
{
    send_release(HEAP_UNMAP, release, in_whole_pages(size));
}

void end_remapping(struct release release, size_t old_size, void *start, size_t size)
{
    if (release.began_ns)
        send_heap_call((struct heap_call){.kind = HEAP_REMAP,
                                          .address = (uintptr_t)release.start,
                                          .size = in_whole_pages(old_size),
                                          .began_ns = release.began_ns,
                                          .new_address = (uintptr_t)start,
                                          .new_size = in_whole_pages(size)},
                       true);
}
