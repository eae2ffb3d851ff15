/* The layout of a .sonde file and of each table in it, as data that the writer, the reader and its
 * checks all follow. docs/format.md specifies the same in prose. */
#pragma once

#include "profile/limits.h"

#define FILE_MAGIC "\x89SONDE\r\n"
#define FILE_VERSION 1
#define MAX_CHUNK_SIZE (64 * MIB)
#define MAX_COLUMNS 32
#define MAX_CHUNK_ROWS 65536
#define MAX_TABLE_ROWS ((size_t)1 << 30)

struct file_header {
    char magic[8];
    uint32_t version;
};

struct chunk_header {
    uint32_t table_number;
    uint32_t size;
    uint32_t payload_checksum;
    uint32_t header_checksum; /* of the fields above */
};

/* How a column's values become the small, repetitive numbers that compress well. */
enum coding {
    CODING_PLAIN,    /* the value itself */
    CODING_DELTA,    /* the signed difference from the value before */
    CODING_NEW,      /* odd: a step past the greatest value so far; even: a value up to it */
    CODING_BACKWARD, /* the distance back from this row, or zero for none */
};

struct column {
    uint16_t offset;
    uint8_t size;
    uint8_t coding;    /* enum coding */
    uint8_t refers_to; /* enum table */
    uint8_t limit;     /* if not zero, the field is an enum with this many cases */
    uint8_t other;     /* the case that stands for those of a later release */
};

struct table_schema {
    const char *name;
    size_t vector_offset;
    size_t row_size;
    uint32_t number; /* in files; it never changes, and is never used again */
    bool has_none_row;
    const struct column *columns;
    size_t column_count;
};

extern const struct table_schema schema[TABLE_COUNT];

/* TABLE_NONE for a number that this release does not know. */
enum table table_numbered(uint32_t number);

static inline struct any_vector *table_rows(const struct profile *profile, enum table table)
{
    return (struct any_vector *)((const char *)profile + schema[table].vector_offset);
}

static inline uint64_t column_get(const struct column *column, const char *row)
{
    const void *field = row + column->offset;

    return column->size == sizeof(uint64_t) ? *(const uint64_t *)field : *(const uint32_t *)field;
}

static inline void column_set(const struct column *column, char *row, uint64_t value)
{
    void *field = row + column->offset;

    if (column->size == sizeof(uint64_t))
        *(uint64_t *)field = value;
    else
        *(uint32_t *)field = (uint32_t)value;
}

/* `state` starts at zero for each column of each chunk. */
static inline uint64_t column_encode(enum coding coding, uint64_t value, uint64_t row,
                                     uint64_t *state)
{
    uint64_t step = value - *state;

    switch (coding) {
    case CODING_DELTA:
        *state = value;
        return step << 1 ^ -(step >> 63);
    case CODING_NEW:
        if (value <= *state)
            return value << 1;
        *state = value;
        return (step << 1) - 1;
    case CODING_BACKWARD:
        return value ? row - value : 0;
    default:
        return value;
    }
}

static inline uint64_t column_decode(enum coding coding, uint64_t code, uint64_t row,
                                     uint64_t *state)
{
    switch (coding) {
    case CODING_DELTA:
        return *state += code >> 1 ^ -(code & 1);
    case CODING_NEW:
        return code & 1 ? (*state += (code >> 1) + 1) : code >> 1;
    case CODING_BACKWARD:
        return code ? row - code : 0;
    default:
        return code;
    }
}

uint32_t chunk_checksum(const void *data, size_t size);
struct chunk_header chunk_header_for(uint32_t table_number, const void *payload, size_t size);
