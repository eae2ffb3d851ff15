/* The part of the library that --memory adds. Wrappers pass each call on to the next definition,
 * pick a few of the blocks (picking.c), and tell the recorder when those come and go (blocks.c).
 * Everything here leaves errno alone. */
#pragma once

#include "preload/library.h"

#define SMALL_BLOCK 1024
#define FILTER_SIZE ((size_t)1 << 17)
#define COUNTS_IN_A_BYTE 4
#define FULL_COUNT 3
#define CALLER() ((uintptr_t)__builtin_return_address(0))
#define HIDDEN __attribute__((visibility("hidden")))

struct heap_thread {
    int64_t countdown; /* small allocations until the next candidate */
    uint32_t stride;   /* one call of so many was made that candidate; zero before the first */
    uint32_t rest;     /* the calls of its group that come after it */
    uint32_t visits;   /* to the picking, so that only some read the clock */
    bool is_busy;      /* with our own work, so a call from a handler or from libc is let by */
    uint64_t random;
};

extern HIDDEN _Thread_local struct heap_thread heap_thread
    __attribute__((tls_model("initial-exec")));

/* Two bits for each hash, which count the picked blocks that have it, and stay at FULL_COUNT once
 * they get there. Every free reads this, so it is small enough to stay in the cache. */
extern HIDDEN _Atomic uint8_t heap_filter[FILTER_SIZE / COUNTS_IN_A_BYTE];

/* Neighbouring blocks get neighbouring numbers, and those far apart do not line up. */
static inline size_t block_hash(const void *block)
{
    uintptr_t unit = (uintptr_t)block >> 4;

    return unit + (unit >> 17) * 0x9e37;
}

static inline _Atomic uint8_t *filter_byte(const void *block)
{
    return &heap_filter[block_hash(block) % FILTER_SIZE / COUNTS_IN_A_BYTE];
}

static inline unsigned filter_shift(const void *block)
{
    return block_hash(block) % COUNTS_IN_A_BYTE * 2;
}

/* The two tests that nearly every call ends at. */

static inline bool is_passed_over(size_t size)
{
    return __builtin_expect(size < SMALL_BLOCK && --heap_thread.countdown > 0, true);
}

static inline bool may_be_picked(const void *block)
{
    unsigned counts = atomic_load_explicit(filter_byte(block), memory_order_relaxed);

    return __builtin_expect((counts >> filter_shift(block) & FULL_COUNT) != 0, false);
}

/* allocator.c */

/* The definitions that come after ours. Until they are known, the first four look them up. */
struct allocator {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
    void *(*mmap)(void *address, size_t size, int protection, int flags, int file, off_t offset);
    int (*munmap)(void *address, size_t size);
    void *(*mremap)(void *address, size_t old_size, size_t size, int flags, ...);
};

extern HIDDEN struct allocator next_allocator;

/* False in a call that the search itself makes. */
bool find_allocator(void);
/* Whether code is that of a replacement for libc's allocator, whose mappings hold its blocks. */
bool is_allocators_code(uintptr_t address);
/* Whether the recorder wants to hear of the heap. The first call from outside libc starts the
 * library, so that other libraries' constructors are seen. */
bool is_heap_recorded(uintptr_t caller);

/* picking.c */

struct picks {
    uint32_t sample_weight;
    uint32_t pilot_weight;
};

/* For a call that was not passed over. */
struct picks pick(size_t size);
/* Slows the pace as far as the sample that is about to be sent calls for. */
void pay_for_sample(size_t size);
/* Whether the recorder has fallen so far behind that a pool is nearly full. */
bool is_crowded(enum pool pool);

/* blocks.c */

/* For a call that was not passed over, whether it failed or not. Gives `block`. */
void *note_allocation(void *block, size_t size, uintptr_t caller);
void note_mapping(void *start, size_t size, uintptr_t caller);
/* Before the block is freed. */
void note_free(void *block);

/* For any call that has just been made. */
static inline void *count_allocation(void *block, size_t size, uintptr_t caller)
{
    return is_passed_over(size) ? block : note_allocation(block, size, caller);
}

/* A call that frees memory only if it succeeds. */
struct release {
    void *start;
    uint64_t began_ns; /* zero if there is nothing to tell */
};

struct release begin_reallocation(void *block);
void end_reallocation(struct release release, bool was_freed);
struct release begin_unmapping(void *start);
/* Only if it succeeded. */
void end_unmapping(struct release release, size_t size);
/* The same for mremap. The new mapping is picked if the old one was, with its weights. */
void end_remapping(struct release release, size_t old_size, void *start, size_t size);
/* Whether so many picked blocks are live that no more should be, for their table's sake. */
bool are_blocks_many(void);

/* wrap_extensions.c */

struct link_map;

/* Puts wrappers on the other ways into an allocator that replaces libc's. False as for rebind. */
bool wrap_extensions(const struct link_map *allocator);

/* rebind.c */

struct rebinding {
    const char *name;
    void *wrapper;
    void **original; /* is set before the wrapper can be called */
};

/* Sends the calls of a library's functions to wrappers, from the files that are loaded and from
 * those to come. Names that it does not define are left alone. False if that is not allowed. */
bool rebind(const struct link_map *library, const struct rebinding *rebindings, size_t count);
