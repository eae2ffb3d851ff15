/* What the library tells of the heap (CALLS_HEAP), and how its processes agree on a pace.
 *
 * An allocation is picked with a chance of one in n, and then stands for n like it. It is picked
 * twice over, independently: as a sample, with its stack, and as a pilot, without. Pilots find the
 * moment of the peak and samples measure it, since the largest value of one noisy estimate would be
 * too high. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum heap_call_kind {
    HEAP_ALLOCATE, /* the allocator gave a block */
    HEAP_FREE,     /* the block at the address was freed */
    HEAP_MAP,      /* the program mapped anonymous memory */
    HEAP_UNMAP,    /* whatever was mapped in the range has gone */
    HEAP_REMAP,    /* likewise, and has taken another place or size */
    HEAP_BYPASSED, /* the program does not call our malloc; the name of the file whose it calls
                      follows */
};

struct heap_call {
    uint64_t address;
    uint64_t size;
    union {
        struct {
            uint32_t sample_weight; /* each is n, or zero if it was not picked as that */
            uint32_t pilot_weight;
        };
        /* When a freeing call began. Another thread may have been given the address since. */
        uint64_t began_ns;
    };
    uint64_t new_address;
    uint64_t new_size;
    uint32_t kind;
};

/* Sizes below 1 KiB, and then each factor of four. Each class has its own pace, so rare large
 * blocks are all picked however many small ones there are. */
#define HEAP_SIZE_CLASSES 16

struct heap_pace {
    atomic_uint level;      /* zero to pick every call; each one more halves the chance */
    atomic_uint batch_cost; /* of the samples since the batch began */
    _Atomic uint64_t batch_began_ns;
};

/* One for a whole recording, so that its cost to the recorder is bounded. */
struct heap_sampling {
    _Atomic uint64_t began_ns;
    atomic_uint exact_blocks_used; /* of the channel, by samples that cost nothing */
    struct heap_pace paces[HEAP_SIZE_CLASSES];
};
