/* Comparing numbers; sorting and searching arrays whose items begin with a uint64_t key, such as an
 * address. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* a - b, or zero if b is greater. */
static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* An index into some other array, with the key to sort it by. */
struct ranked {
    uint64_t key;
    uint32_t index;
};

/* Stable, in linear time. */
void sort_by_key(void *items, size_t count, size_t item_size);

/* The number that an array's item begins with, which need not be aligned. */
static inline uint64_t leading_u64(const void *items, size_t index, size_t item_size)
{
    uint64_t key;

    memcpy(&key, (const char *)items + index * item_size, sizeof key);
    return key;
}

/* How many items of a sorted array have a key of at most `key`. */
static inline size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
    size_t low = 0;

    while (count) {
        size_t half = count / 2;
        if (leading_u64(items, low + half, item_size) <= key) {
            low += half + 1;
            count -= half + 1;
        } else {
            count = half;
        }
    }
    return low;
}

#define vector_sort_by_key(v) sort_by_key((v)->items, (v)->count, sizeof *(v)->items)
#define vector_count_up_to(v, key) count_up_to((v)->items, (v)->count, sizeof *(v)->items, key)

/* The last item whose key is at most `key`, or NULL. */
#define vector_floor(v, key)                                                                       \
    ({                                                                                             \
        size_t floor_ = vector_count_up_to(v, key);                                                \
        floor_ ? &(v)->items[floor_ - 1] : NULL;                                                   \
    })
