/* Bounds-checked reading of little-endian bytes. A read past the end yields zero and sets
 * `failed`, which stays set, so a parser checks once after a run of reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Sonde needs a little-endian CPU");

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.at = data, .left = size, .failed = false};
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor->at;

    if (size > cursor->left) {
        cursor_fail(cursor);
        return NULL;
    }
    if (size) {
        cursor->at += size;
        cursor->left -= size;
    }
    return start;
}

static inline struct cursor cursor_from(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);

    cursor_take(&cursor, offset);
    return cursor;
}

/* A cursor over the next `size` bytes alone. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor_take(cursor, size);

    return (struct cursor){.at = start, .left = start ? size : 0, .failed = cursor->failed};
}

static inline bool cursor_copy(struct cursor *cursor, void *destination, size_t size)
{
    const uint8_t *start = cursor_take(cursor, size);

    if (start)
        memcpy(destination, start, size);
    return start != NULL;
}

/* An unsigned integer of up to eight bytes. */
static inline uint64_t cursor_integer(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;

    if (size > sizeof value)
        cursor_fail(cursor);
    else
        cursor_copy(cursor, &value, size);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_integer(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_integer(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_integer(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_integer(cursor, 8);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; cursor->left && shift < 64; shift += 7) {
        uint8_t byte = *cursor->at++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            if (is_signed && (byte & 0x40) && shift + 7 < 64)
                value |= UINT64_MAX << (shift + 7);
            return value;
        }
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    if (!cursor->left || *cursor->at >= 0x80)
        return cursor_leb(cursor, false);
    cursor->left--;
    return *cursor->at++;
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/* A terminated string, or "" if there is no terminator. */
static inline const char *cursor_text(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const uint8_t *text = cursor_take(cursor, length + 1);

    return text ? (const char *)text : "";
}

/* A DWARF record: a 32- or 64-bit length and that many bytes. */
static inline struct cursor cursor_dwarf_record(struct cursor *cursor, size_t *offset_size)
{
    uint64_t length = cursor_u32(cursor);

    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_split(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length);
}
