/* One of the kernel's ring buffers. Records are read where they lie, unless they wrap round its
 * end. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#include <linux/perf_event.h>

struct perf_ring {
    struct perf_event_mmap_page *control;
    size_t size;
    uint64_t head; /* how far the kernel had written at the last refresh */
    uint64_t tail;
    byte_vector unwrapped;
    struct bytes next; /* the oldest unread record; empty if there is none */
};

/* `size` is a power of two. Leaves errno set on failure. */
bool perf_ring_init(struct perf_ring *ring, int descriptor, size_t size);
void perf_ring_deinit(struct perf_ring *ring);

/* Catches up with what the kernel has written, and returns how many bytes are unread. */
size_t perf_ring_refresh(struct perf_ring *ring);
/* Gives the room of `next` back to the kernel. */
void perf_ring_advance(struct perf_ring *ring);
