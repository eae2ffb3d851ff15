#include "runtimes/remote_memory.h"

#include "target/procfs.h"

#include <sys/uio.h>

#define MOST_FETCHED_AHEAD 512
#define MOST_BYTES (64 * MIB)

void remote_memory_deinit(struct remote_memory *memory)
{
    vector_each (copy, &memory->copies)
        free(copy->bytes);
    vector_deinit(&memory->copies);
    map_deinit(&memory->by_part);
}

static uint64_t key_of(struct remote_part part)
{
    return part.start ^ hash_integer(part.size);
}

static struct remote_copy *prepare_copy(struct remote_memory *memory, size_t index,
                                        struct remote_part part)
{
    struct remote_copy *copy = vector_slot(&memory->copies, index);

    if (copy->capacity < part.size) {
        free(copy->bytes);
        copy->bytes = allocate(part.size, 1);
        copy->capacity = part.size;
    }
    copy->part = part;
    copy->was_viewed = false;
    return copy;
}

static void keep_next_copy(struct remote_memory *memory)
{
    struct remote_part part = memory->copies.items[memory->used++].part;

    memory->used_bytes += part.size;
    map_put(&memory->by_part, key_of(part), memory->used);
}

void remote_memory_renew(struct remote_memory *memory, pid_t tid, const remote_parts *expected)
{
    struct iovec local[MOST_FETCHED_AHEAD];
    struct iovec remote[MOST_FETCHED_AHEAD];
    size_t count = 0;

    for (size_t i = 0; i < memory->used; i++)
        map_remove(&memory->by_part, key_of(memory->copies.items[i].part));
    memory->tid = tid;
    memory->used = 0;
    memory->used_bytes = 0;
    memory->has_missed = false;
    for (; count < expected->count && count < MOST_FETCHED_AHEAD; count++) {
        struct remote_part part = expected->items[count];
        local[count] = (struct iovec){prepare_copy(memory, count, part)->bytes, part.size};
        remote[count] = (struct iovec){(void *)part.start, part.size};
    }
    /* The call stops at the first part that has been unmapped. */
    ssize_t copied = count ? process_vm_readv(tid, local, count, remote, count, 0) : 0;
    while (memory->used < count &&
           (ssize_t)(memory->used_bytes + expected->items[memory->used].size) <= copied)
        keep_next_copy(memory);
}

static struct remote_copy *fetch(struct remote_memory *memory, struct remote_part part)
{
    memory->has_missed = true;
    if (part.size > MOST_BYTES - memory->used_bytes)
        return NULL;
    struct remote_copy *copy = prepare_copy(memory, memory->used, part);
    if (process_read(memory->tid, part.start, copy->bytes, part.size) != part.size)
        return NULL;
    keep_next_copy(memory);
    return copy;
}

const void *remote_memory_view(struct remote_memory *memory, uint64_t address, size_t size)
{
    uint64_t start = address & -memory->granule;
    uint64_t end = (address + size + memory->granule - 1) & -memory->granule;

    if (!start || end <= start)
        return NULL;
    struct remote_part part = {.start = start, .size = end - start};
    uint32_t number = map_get(&memory->by_part, key_of(part));
    struct remote_copy *copy = number ? &memory->copies.items[number - 1] : NULL;
    if (!copy || copy->part.start != start || copy->part.size != part.size)
        copy = fetch(memory, part);
    if (!copy)
        return NULL;
    copy->was_viewed = true;
    return copy->bytes + (address - start);
}

void remote_memory_list(const struct remote_memory *memory, bool only_viewed, remote_parts *parts)
{
    parts->count = 0;
    for (size_t i = 0; i < memory->used; i++) {
        if (memory->copies.items[i].was_viewed || !only_viewed)
            vector_push(parts, memory->copies.items[i].part);
    }
}
