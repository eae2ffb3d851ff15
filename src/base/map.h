/* Hash tables. `struct map` goes from a 64-bit key to a non-zero 32-bit value, usually an index
 * into a vector. `struct row_index` finds an equal item in a vector. All zeroes is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    uint32_t value;
} __attribute__((packed, aligned(4)));

struct map {
    struct map_entry *entries;
    size_t count;
    size_t capacity;
};

static inline uint64_t pair_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline size_t hash_integer(uint64_t key)
{
    __uint128_t product = (__uint128_t)key * 0x9e3779b97f4a7c15U;

    return (size_t)(product >> 64) ^ (size_t)product >> 32;
}

/* Zero if the key is absent. */
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    if (!map->capacity)
        return 0;
    for (size_t at = hash_integer(key);; at++) {
        const struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->value || entry->key == key)
            return entry->value;
    }
}

/* The key's value; if it has none, it takes `value`. */
uint32_t map_get_or_put(struct map *map, uint64_t key, uint32_t value);
void map_put(struct map *map, uint64_t key, uint32_t value);
void map_remove(struct map *map, uint64_t key);
void map_deinit(struct map *map);

struct row_index {
    struct map by_hash;
    size_t hashed; /* items before this one are in by_hash */
    uint32_t next; /* the item after the last one found */
};

/* The index of the item that equals `row` byte for byte, so the type must have no padding. It is
 * appended if there is none. */
uint32_t any_row_intern(struct row_index *index, void *vector, const void *row, size_t size);
void row_index_deinit(struct row_index *index);

#define row_intern(index, v, ...)                                                                  \
    ({                                                                                             \
        __typeof__(*(v)->items) row_ = __VA_ARGS__;                                                \
        any_row_intern(index, v, &row_, sizeof row_);                                              \
    })
