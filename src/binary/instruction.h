/* Machine instructions in terms that every CPU shares: where control goes, and what happens to the
 * general registers and the stack. There is one implementation for each CPU. */
#pragma once

#include "base/cursor.h"
#include "base/registers.h"

#define MAX_INSTRUCTION_SIZE 15
#define MAX_EFFECTS 4

/* Where control goes after an instruction. */
enum flow {
    FLOW_NEXT,    /* to the next instruction */
    FLOW_PADDING, /* the same, from a no-op, which may also fill the space between functions */
    FLOW_BRANCH,  /* to `target` or to the next instruction */
    FLOW_JUMP,    /* to `target` */
    FLOW_JUMP_VIA_SLOT, /* to the address stored at `target`: a tail call through the GOT */
    FLOW_JUMP_COMPUTED, /* to an address that is known only at run time, as in a switch */
    FLOW_CALL,          /* to a function, and perhaps back; `target` is zero unless it is direct */
    FLOW_RETURN,        /* to the caller */
    FLOW_TRAP,          /* nowhere: the instruction faults */
};

static inline bool flow_falls_through(enum flow flow)
{
    return flow == FLOW_NEXT || flow == FLOW_PADDING || flow == FLOW_BRANCH || flow == FLOW_CALL;
}

enum effect_kind {
    EFFECT_MOVE,  /* value = base + offset */
    EFFECT_LOAD,  /* value = memory[base + offset] */
    EFFECT_STORE, /* memory[base + offset] = value */
};

/* In a store, stands for something other than a whole general register. */
#define NO_REGISTER UINT8_MAX

struct effect {
    enum effect_kind kind;
    uint8_t value;
    uint8_t base;
    int64_t offset;
};

struct instruction {
    size_t size;
    enum flow flow;
    uint64_t target;
    struct effect effects[MAX_EFFECTS]; /* in order; a call's and a return's own are left out */
    size_t effect_count;
    uint64_t clobbered; /* a bit for each register that it changes in some other way */
};

/* As most functions begin by doing. */
static inline bool instruction_pushes_register(const struct instruction *instruction)
{
    const struct effect *first = &instruction->effects[0];

    return instruction->effect_count && first->kind == EFFECT_STORE &&
           first->value != NO_REGISTER && first->base == REGISTER_SP && first->offset < 0;
}

bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction);

/* The same for only the size, flow and target, which is several times faster. */
bool instruction_decode_flow(struct bytes code, uint64_t address, struct instruction *instruction);

/* Whether these bytes, which end at a return address, end with a call. */
bool ends_with_call(struct bytes code);

/* The GOT slot that the PLT stub around an address jumps through, or zero. */
uint64_t plt_slot(struct bytes plt, uint64_t plt_address, uint64_t stub_size, uint64_t address);

/* An instruction in the CPU's usual syntax. A direct jump or call is just its mnemonic, since the
 * caller knows a better name for the target. */
void instruction_format(struct bytes code, uint64_t address, char *text, size_t size);
