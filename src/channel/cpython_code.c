/* What a code object's contents say: which code it is, and the line of each instruction. */
#include "channel/cpython.h"

#define XXH_INLINE_ALL /* the library links nothing but libc */
#include <xxhash.h>

#define CODE_UNIT 2
#define NO_LINE_IN_3_10 (-128)

/* The kinds of entry in a line table from 3.11 on. Lower ones keep the line. */
enum {
    ENTRY_SAME_LINE = 10, /* the next two move on by one line and by two */
    ENTRY_WITHOUT_COLUMNS = 13,
    ENTRY_LONG = 14,
    ENTRY_WITHOUT_LINE = 15,
};

static uint64_t add_to_hash(uint64_t hash, struct cpython_text text)
{
    return XXH3_64bits_withSeed(text.data, text.size, hash + text.width);
}

uint64_t cpython_code_id(const struct cpython_code *code)
{
    uint64_t hash = (uint64_t)code->first_line << 32 | code->minor_version << 8;

    return add_to_hash(add_to_hash(add_to_hash(hash, code->name), code->file), code->line_table) |
           1;
}

/* Pairs of bytes: how far on the next line begins, and the step to it. */
static uint32_t line_in_3_9(struct cpython_text table, uint32_t line, int64_t offset)
{
    for (size_t at = 0; at + 1 < table.size && (offset -= table.data[at]) >= 0; at += 2)
        line += (uint32_t)(int8_t)table.data[at + 1];
    return line;
}

/* Pairs of bytes: a range's length, and the step to its line. */
static uint32_t line_in_3_10(struct cpython_text table, uint32_t line, int64_t offset)
{
    for (size_t at = 0; at + 1 < table.size; at += 2) {
        int8_t step = (int8_t)table.data[at + 1];
        line += step == NO_LINE_IN_3_10 ? 0 : (uint32_t)step;
        if ((offset -= table.data[at]) < 0)
            return step == NO_LINE_IN_3_10 ? 0 : line;
    }
    return 0;
}

/* Six bits in each byte, lowest first. The number's lowest bit is its sign. */
static uint32_t signed_varint(struct cpython_text table, size_t at)
{
    uint32_t value = 0;

    for (unsigned shift = 0; at < table.size && shift < 32; shift += 6) {
        value |= (uint32_t)(table.data[at] & 0x3f) << shift;
        if (!(table.data[at++] & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only an entry's first byte has the top bit. Its kind follows, and its length less one. */
static uint32_t line_from_3_11(struct cpython_text table, uint32_t line, int64_t offset)
{
    for (size_t at = 0; at < table.size; at++) {
        unsigned kind = table.data[at] >> 3 & 0xf;
        if (!(table.data[at] & 0x80))
            continue;
        if (kind == ENTRY_WITHOUT_COLUMNS || kind == ENTRY_LONG)
            line += signed_varint(table, at + 1);
        else if (kind >= ENTRY_SAME_LINE && kind != ENTRY_WITHOUT_LINE)
            line += kind - ENTRY_SAME_LINE;
        if ((offset -= (int64_t)((table.data[at] & 7) + 1) * CODE_UNIT) < 0)
            return kind == ENTRY_WITHOUT_LINE ? 0 : line;
    }
    return 0;
}

uint32_t cpython_line_at(const struct cpython_code *code, int32_t offset)
{
    if (offset < 0)
        return code->first_line;
    if (code->minor_version == 9)
        return line_in_3_9(code->line_table, code->first_line, offset);
    if (code->minor_version == 10)
        return line_in_3_10(code->line_table, code->first_line, offset);
    return line_from_3_11(code->line_table, code->first_line, offset);
}
