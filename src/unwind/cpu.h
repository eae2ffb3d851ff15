/* What unwinding needs to know of a CPU's calling convention and of Linux's signal frames on it.
 * There is one implementation for each CPU. */
#pragma once

#include "unwind/row.h"

/* Enough code to recognize any landmark. */
#define LANDMARK_SIZE 16

struct cpu_conventions {
    bool has_link_register;
    uint64_t callee_saved; /* a bit for each register */
    uint64_t red_zone;     /* bytes below the stack pointer that signals leave alone */
    int64_t call_push;     /* bytes that a call takes from the stack */
};

extern const struct cpu_conventions cpu;

/* The value of a register that is the same in every frame and that samples do not carry. */
bool cpu_constant_register(uint64_t number, uint64_t *value);

/* Removes any signature from a return address. */
static inline uint64_t cpu_code_address(uint64_t return_address)
{
    return HOST_CPU == CPU_AARCH64 ? return_address & (((uint64_t)1 << 48) - 1) : return_address;
}

/* Short sequences of instructions that say what the stack is like where they begin. */
enum landmark {
    LANDMARK_NONE,
    LANDMARK_SIGNAL_RETURN, /* signal handlers return here */
    LANDMARK_FIBER_RETURN,  /* a fiber's first function returns here */
    LANDMARK_THREAD_RETURN, /* a thread's first function returns here, and the thread exits */
    /* The rest are sought only in JIT code. */
    LANDMARK_PROLOGUE,      /* the frame pointer is about to be saved in a new frame */
    LANDMARK_FRAME_ACCESS,  /* a slot just below the frame pointer is read or written */
    LANDMARK_METHOD_JUMP,   /* HotSpot enters a method, as a tail call does */
    LANDMARK_BYTECODE_JUMP, /* HotSpot's interpreter goes on to its next bytecode, in the same frame
                             */
};

enum landmark cpu_landmark(struct bytes code);

/* The row at LANDMARK_SIGNAL_RETURN. */
void cpu_signal_row(struct row *row);

/* The row of a Go function that has taken `frame_size` bytes of stack so far. */
void cpu_go_row(int32_t frame_size, struct row *row);
