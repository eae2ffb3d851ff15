/* The general registers, numbered as DWARF numbers them, with the program counter last. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

enum cpu {
    CPU_X86_64 = 1,
    CPU_AARCH64,
};

#if defined(__x86_64__)
#define HOST_CPU ((unsigned)CPU_X86_64)
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_RETURN = REGISTER_PC, /* the CFI column of the return address */
    REGISTER_COUNT,
};
#elif defined(__aarch64__)
#define HOST_CPU ((unsigned)CPU_AARCH64)
enum {
    REGISTER_FP = 29,
    REGISTER_RETURN = 30,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT,
};
#else
#error "Sonde runs on x86-64 and AArch64"
#endif

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint64_t known; /* a bit for each value */
};

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
    return number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= (uint64_t)1 << number;
}

/* Where a register is among the general registers of a signal's context. */
static inline unsigned signal_context_slot(unsigned number)
{
#if defined(__x86_64__)
    static const uint8_t slots[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };

    return slots[number];
#else
    return number;
#endif
}
