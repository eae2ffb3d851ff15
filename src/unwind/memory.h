/* The unwinder's only view of a program's stack: the copies that were made when the sample was
 * taken. The stack itself has long since changed. */
#pragma once

#include "base/cursor.h"

struct stack_copy {
    uint64_t address;
    struct bytes bytes;
};

struct stack_memory {
    struct stack_copy near; /* where the sample's stack pointer is */
    struct stack_copy far;  /* the thread's own stack, if the sample was on another */
    /* Optional: supplies a copy that holds an address which neither of the above does. */
    bool (*fetch)(void *context, uint64_t address, struct stack_copy *copy);
    void *context;
};

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - copy->address;

    if (offset >= copy->bytes.size || copy->bytes.size - offset < sizeof *value)
        return false;
    memcpy(value, copy->bytes.data + offset, sizeof *value);
    return true;
}

static inline bool stack_read(struct stack_memory *memory, uint64_t address, uint64_t *value)
{
    if (__builtin_expect(stack_copy_read(&memory->near, address, value), true))
        return true;
    if (stack_copy_read(&memory->far, address, value))
        return true;
    return memory->fetch && memory->fetch(memory->context, address, &memory->far) &&
           stack_copy_read(&memory->far, address, value);
}
