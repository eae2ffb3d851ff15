/* Keeps what was costly to work out about a module, under XDG_CACHE_HOME. Each cache file is a log
 * of checksummed entries. Any number of processes, on any nodes that share it, read it freely and
 * take turns by its lock to add what it lacks. Every failure is silent, since the entries can be
 * made again. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

#include <stdbool.h>

struct cache_entry {
    uint64_t key;
    uint64_t size;
    uint64_t checksum;
    uint64_t offset;
    bool is_damaged;
};

/* All zeroes is a cache that keeps nothing. */
struct cache {
    char *path;
    VECTOR(struct cache_entry) entries;
    struct map by_key;
    uint64_t inode;       /* of the file that the entries are in */
    uint64_t indexed_end; /* the offset after the last of them */
    byte_vector unwritten;
    bool has_grown;
    bool has_begun_file;
};

/* `identity` must change whenever what is cached would. */
void cache_init(struct cache *cache, const char *identity);
/* Flushes, and if the cache has grown, removes the least recently used files until all fit the size
 * cap. */
void cache_deinit(struct cache *cache);

bool cache_get(struct cache *cache, uint64_t key, byte_vector *value);
void cache_put(struct cache *cache, uint64_t key, const byte_vector *value);
/* Writes what has been put. True if this cache began the file, which holds for one process only. */
bool cache_flush(struct cache *cache);
