/* Writing unsigned LEB128, which cursor.h reads. */
#pragma once

#include "base/vector.h"

#define MAX_VARINT_SIZE 10

static inline void append_varint(byte_vector *bytes, uint64_t value)
{
    if (bytes->count + MAX_VARINT_SIZE > bytes->capacity)
        vector_reserve(bytes, bytes->count + MAX_VARINT_SIZE);
    for (; value >= 0x80; value >>= 7)
        bytes->items[bytes->count++] = (uint8_t)(value | 0x80);
    bytes->items[bytes->count++] = (uint8_t)value;
}
