/* What unwinding needs to know of a CPU's calling convention and of Linux's signal frames on it.
 * There is one implementation for each CPU. */
#pragma once

#include "unwind/row.h"

/* Enough code to recognize any of the sequences below. */
#define LANDMARK_SIZE 16

struct cpu_conventions {
    bool has_link_register;
    uint64_t callee_saved; /* a bit for each register */
    uint64_t red_zone;     /* bytes below the stack pointer that signals leave alone */
    int64_t call_push;     /* bytes that a call takes from the stack */
};

extern const struct cpu_conventions cpu;

/* Removes any signature from a return address. */
static inline uint64_t cpu_code_address(uint64_t return_address)
{
    return HOST_CPU == CPU_AARCH64 ? return_address & (((uint64_t)1 << 48) - 1) : return_address;
}

/* Whether this code is where signal handlers return to. */
bool cpu_is_signal_return(struct bytes code);
void cpu_signal_row(struct row *row);

/* Whether this code is where the function of a makecontext fiber returns to. */
bool cpu_is_fiber_return(struct bytes code);

/* The row of a Go function that has taken `frame_size` bytes of stack so far. */
void cpu_go_row(int32_t frame_size, struct row *row);
