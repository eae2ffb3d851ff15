#include "base/order.h"

#include "base/memory.h"

#include <stdbool.h>

#define DIGIT_BITS 8
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

static void distribute(const char *from, char *to, size_t count, size_t item_size, unsigned shift)
{
    size_t starts[DIGIT_MASK + 2] = {0};

    for (size_t i = 0; i < count; i++)
        starts[(leading_u64(from, i, item_size) >> shift & DIGIT_MASK) + 1]++;
    for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[leading_u64(from, i, item_size) >> shift & DIGIT_MASK]++;
        memcpy(to + place * item_size, from + i * item_size, item_size);
    }
}

void sort_by_key(void *items, size_t count, size_t item_size)
{
    uint64_t varying_bits = 0;
    bool sorted = true;

    for (size_t i = 1; i < count; i++) {
        uint64_t key = leading_u64(items, i, item_size);
        uint64_t previous = leading_u64(items, i - 1, item_size);
        varying_bits |= key ^ previous;
        sorted &= previous <= key;
    }
    if (sorted)
        return;

    AUTO_FREE char *scratch = reallocate(NULL, count, item_size);
    char *from = items;
    char *to = scratch;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!(varying_bits >> shift & DIGIT_MASK))
            continue;
        distribute(from, to, count, item_size, shift);
        char *emptied = from;
        from = to;
        to = emptied;
    }
    if (from != items)
        memcpy(items, from, count * item_size);
}
