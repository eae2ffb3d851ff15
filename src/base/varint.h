/* Unsigned LEB128, which cursor_uleb reads. */
#pragma once

#include "base/vector.h"

#define LONGEST_VARINT 10

/* Gives the end of what it wrote. */
static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)value | 0x80;
    *at++ = (uint8_t)value;
    return at;
}

static inline void append_varint(byte_vector *bytes, uint64_t value)
{
    if (bytes->count + LONGEST_VARINT > bytes->capacity)
        vector_reserve(bytes, bytes->count + LONGEST_VARINT);
    bytes->count = (size_t)(put_varint(bytes->items + bytes->count, value) - bytes->items);
}
