#include "base/map.h"

#include "base/vector.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_CAPACITY 16

static struct map_entry *find_entry(const struct map *map, uint64_t key)
{
    for (size_t at = hash_integer(key);; at++) {
        struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->value || entry->key == key)
            return entry;
    }
}

static __attribute__((noinline)) void grow(struct map *map)
{
    struct map old = *map;

    map->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    map->entries = allocate_touched(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].value)
            *find_entry(map, old.entries[i].key) = old.entries[i];
    }
    free(old.entries);
}

static inline struct map_entry *claim_entry(struct map *map, uint64_t key, uint32_t value)
{
    if (map->count * 4 >= map->capacity * 3)
        grow(map);
    struct map_entry *entry = find_entry(map, key);
    if (!entry->value) {
        *entry = (struct map_entry){.key = key, .value = value};
        map->count++;
    }
    return entry;
}

uint32_t map_get_or_put(struct map *map, uint64_t key, uint32_t value)
{
    return claim_entry(map, key, value)->value;
}

void map_put(struct map *map, uint64_t key, uint32_t value)
{
    claim_entry(map, key, value)->value = value;
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(find_entry(map, key) - map->entries);

    /* Move back each follower whose probe sequence crosses the hole. */
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t home = hash_integer(map->entries[at].key) & mask;
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

static uint32_t find_or_claim_row(struct row_index *index, const struct any_vector *rows,
                                  const void *row, size_t size, uint32_t new_id)
{
    for (uint64_t hash = XXH3_64bits(row, size);; hash++) {
        uint32_t id = map_get_or_put(&index->by_hash, hash, new_id + 1) - 1;
        if (id == new_id || memcmp(rows->items + id * size, row, size) == 0)
            return id;
    }
}

uint32_t any_row_intern(struct row_index *index, void *vector, const void *row, size_t size)
{
    struct any_vector *rows = vector;

    for (; index->hashed < rows->count; index->hashed++)
        find_or_claim_row(index, rows, rows->items + index->hashed * size, size, index->hashed);
    /* Rows that were added together tend to be asked for together. */
    if (index->next < rows->count && memcmp(rows->items + index->next * size, row, size) == 0)
        return index->next++;
    uint32_t id = find_or_claim_row(index, rows, row, size, rows->count);
    if (id == rows->count) {
        any_vector_splice(rows, id, 0, row, 1, size);
        index->hashed++;
    }
    index->next = id + 1;
    return id;
}

void row_index_deinit(struct row_index *index)
{
    map_deinit(&index->by_hash);
}
