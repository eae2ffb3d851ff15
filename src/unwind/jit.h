/* Frames of code that a JIT compiler wrote, which has neither tables nor known bounds. Most of it
 * links each frame to its caller's through the frame pointer. HotSpot's compiled methods do that
 * only under -XX:+PreserveFramePointer, and otherwise the chain of frame pointers passes them by.
 * Their frames never change size, though, so the nearest prologue before an address describes them.
 */
#pragma once

#include "base/frame_address.h"
#include "unwind/infer.h"

/* What has been seen of one process's JIT code. All zeroes is ready for use. */
struct jit_habits {
    bool has_unlinked_frames; /* some of it leaves the frame pointer pointing at a caller's frame */
};

enum jit_frame {
    JIT_FRAME_KNOWN,    /* the row leads to the caller */
    JIT_FRAME_UNLINKED, /* so it does, but from sp: see jit_caller_sp() */
    JIT_FRAME_DOUBTFUL, /* the row follows the frame pointer, which may be an outer frame's */
};

enum jit_frame jit_find_row(const struct code_reader *code, struct jit_habits *habits,
                            struct frame_address address, struct row *row);

/* Whether HotSpot's interpreter resumes at this code. It pushes such an address by hand and then
 * jumps to the callee, so no call comes before it. */
bool jit_resumes_interpreter(struct bytes code);

/* The stack pointer of an unlinked frame, given the CFA of a linked one that it called. They differ
 * if the callee is interpreted, since its arguments and locals were put in between. */
uint64_t jit_caller_sp(struct stack_memory *memory, uint64_t callee_cfa);

/* Changes when the answers above may have changed for an address. Zero if its code cannot be read.
 */
uint32_t jit_fingerprint(const struct code_reader *code, const struct jit_habits *habits,
                         uint64_t address);
