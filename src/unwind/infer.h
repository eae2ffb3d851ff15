/* Rows for code that no table describes, found by following its instructions. Registers hold
 * symbolic values (a register at the start plus an offset, or what memory held there), so a row
 * depends on the code alone and can be cached like any other. */
#pragma once

#include "binary/image.h"
#include "binary/instruction.h"
#include "unwind/row.h"

struct code_reader {
    /* The bytes at an address, copied to `buffer` if need be; fewer than `size` where code ends. */
    struct bytes (*read)(void *context, uint64_t address, uint8_t *buffer, size_t size);
    /* Optional: whether another function is known to start at an address. */
    bool (*starts_function)(void *context, uint64_t address);
    void *context;
};

bool code_reader_decode(const struct code_reader *code, uint64_t address,
                        struct instruction *result);

/* Follows the code from `address` to a return. */
bool infer_from_epilogue(const struct code_reader *code, uint64_t address, bool is_return_address,
                         struct row *row);

/* Follows the code from the start of `function` to `address`. The row is based on the frame pointer
 * if the function sets one up, unless `without_frame_pointer`. */
bool infer_from_prologue(const struct code_reader *code, struct address_range function,
                         uint64_t address, bool is_return_address, bool without_frame_pointer,
                         struct row *row);

/* Whether every way on from `address` ends in a computed jump, with no way left to return. */
bool is_bound_to_jump_away(const struct code_reader *code, struct address_range function,
                           uint64_t address);

/* The rest serve JIT code, whose bounds are not known. Each reads only a few instructions. */

/* From a place close ahead where there is no frame: a return, a tail call or a prologue. */
bool infer_from_nearby_exit(const struct code_reader *code, uint64_t address,
                            bool is_return_address, struct row *row);

/* From the prologue at `start` alone, as if the frame kept its size from there to `address`. The
 * row is based on the frame pointer if the prologue links it into the chain of frame records. */
bool infer_from_fixed_frame(const struct code_reader *code, uint64_t start, uint64_t address,
                            struct row *row);

/* Whether a computed jump that may leave the function is close ahead, with no call before it. */
bool is_near_computed_jump(const struct code_reader *code, uint64_t address);

/* The frame pointer addresses two words: the caller's frame pointer, then the return address. */
void row_from_frame_record(struct row *row);
