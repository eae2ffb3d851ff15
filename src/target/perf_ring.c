#include "target/perf_ring.h"

#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64
#define PREFETCHED_LINES 5

bool perf_ring_init(struct perf_ring *ring, int descriptor, size_t size)
{
    void *memory =
        mmap(NULL, size + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

    *ring = (struct perf_ring){.control = memory == MAP_FAILED ? NULL : memory, .size = size};
    return ring->control != NULL;
}

void perf_ring_deinit(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, ring->size + getpagesize());
    vector_deinit(&ring->unwrapped);
    *ring = (struct perf_ring){0};
}

static void find_next(struct perf_ring *ring)
{
    const uint8_t *data = (const uint8_t *)ring->control + ring->control->data_offset;
    size_t offset = ring->tail & (ring->size - 1);
    size_t until_end = ring->size - offset;

    ring->next = (struct bytes){0};
    if (ring->tail == ring->head)
        return;
    size_t size = ((const struct perf_event_header *)(data + offset))->size;
    ring->next = (struct bytes){.data = data + offset, .size = size};
    /* A sample says at its very end how much of its stack is filled; the next record starts there.
     */
    for (size_t line = 0; line < PREFETCHED_LINES; line++)
        __builtin_prefetch(
            data + ((offset + size - sizeof(uint64_t) + line * CACHE_LINE) & (ring->size - 1)));
    if (size > until_end) {
        ring->unwrapped.count = 0;
        vector_append(&ring->unwrapped, data + offset, until_end);
        vector_append(&ring->unwrapped, data, size - until_end);
        ring->next.data = ring->unwrapped.items;
    }
}

size_t perf_ring_refresh(struct perf_ring *ring)
{
    if (!ring->control)
        return 0;
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    if (!ring->next.size)
        find_next(ring);
    return ring->head - ring->tail;
}

void perf_ring_advance(struct perf_ring *ring)
{
    ring->tail += ring->next.size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    find_next(ring);
}
