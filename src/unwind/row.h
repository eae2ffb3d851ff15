/* How to get a caller's registers from its callee's, at one instruction: a row of DWARF's call
 * frame table. The CFA is the stack pointer as it was in the caller, before the call. */
#pragma once

#include "base/registers.h"
#include "unwind/memory.h"

/* What the caller's value of a register is. */
enum register_rule_kind {
    RULE_UNCHANGED,           /* the callee's value */
    RULE_UNDEFINED,           /* lost */
    RULE_SAVED_AT_OFFSET,     /* memory[CFA + offset] */
    RULE_IS_OFFSET,           /* CFA + offset */
    RULE_IN_REGISTER,         /* the callee's value of `other_register` */
    RULE_SAVED_AT_EXPRESSION, /* memory[expression(CFA)] */
    RULE_IS_EXPRESSION,       /* expression(CFA) */
};

struct register_rule {
    enum register_rule_kind kind;
    uint32_t expression_size;
    union {
        int64_t offset;
        uint64_t other_register;
        const uint8_t *expression;
    };
};

struct row {
    struct bytes cfa_expression; /* used if it is not empty */
    uint64_t cfa_register;
    int64_t cfa_offset;
    bool is_signal_frame; /* the "caller" was interrupted: its pc is not a return address */
    struct register_rule rules[REGISTER_COUNT];
};

/* Why a walk up the stack ended. */
enum stop {
    STOP_NOT_YET,          /* it has not: the step succeeded */
    STOP_THREAD_ENTRY,     /* it reached the code that started the thread, so the stack is whole */
    STOP_FIBER_ENTRY,      /* the same for a fiber or a goroutine, which has a stack of its own */
    STOP_STACK_CUT,        /* the rest of the stack was not copied */
    STOP_NO_RULE,          /* neither tables nor instructions describe the frame */
    STOP_UNKNOWN_CODE,     /* the code is in no known mapping, or its file is gone */
    STOP_BAD_FRAME,        /* the rule led to something that cannot be a caller */
    STOP_UNKNOWN_REGISTER, /* the rule needs a register that the sample lacks */
};

static inline struct register_rule saved_at(int64_t offset)
{
    return (struct register_rule){.kind = RULE_SAVED_AT_OFFSET, .offset = offset};
}

/* Replaces a callee's registers with its caller's. */
enum stop row_apply(const struct row *row, struct registers *registers,
                    struct stack_memory *memory);

/* Reads a register's save slot. Tables often go on naming a slot after it has been popped, when the
 * register itself is right again and the slot lies below what was copied or kept. */
bool read_saved_register(struct stack_memory *memory, uint64_t slot, uint64_t sp, uint64_t *value,
                         bool is_known);
