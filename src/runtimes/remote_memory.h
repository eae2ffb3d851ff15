/* Copies of parts of another process's memory, taken on demand. A reader mostly looks where it did
 * the last time, so those parts are fetched ahead, in one system call and at nearly one moment. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

#include <sys/types.h>

struct remote_part {
    uint64_t start;
    uint64_t size;
};

typedef VECTOR(struct remote_part) remote_parts;

struct remote_copy {
    struct remote_part part;
    uint8_t *bytes;
    size_t capacity;
    bool was_viewed;
};

/* Set `granule`, and leave the rest zero. */
struct remote_memory {
    size_t granule; /* parts are whole multiples of this, which divides a page */
    pid_t tid;
    VECTOR(struct remote_copy) copies; /* those past `used` only keep their memory */
    size_t used;
    size_t used_bytes;
    bool has_missed; /* some view was not of what was fetched ahead, so it is of a later moment */
    struct map by_part; /* an index plus one */
};

void remote_memory_deinit(struct remote_memory *memory);

/* Forgets all copies, and takes new ones of `expected`. */
void remote_memory_renew(struct remote_memory *memory, pid_t tid, const remote_parts *expected);
/* NULL if the bytes are unreadable. They stay in place until the next renewal. */
const void *remote_memory_view(struct remote_memory *memory, uint64_t address, size_t size);
/* Replaces `parts` with those that have been copied since the renewal. */
void remote_memory_list(const struct remote_memory *memory, bool only_viewed, remote_parts *parts);
