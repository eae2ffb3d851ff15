/* Registers and stack bytes in; frames and a reason for stopping out. The unwinder does no I/O.
 *
 * Most steps need only pc, sp and fp, and take a cached rule. When a step needs another register,
 * the walk so far is replayed with whole rows to recover it. Every return address must lie in known
 * code, just after a call; if one does not, the walk stops before it. */
#pragma once

#include "base/vector.h"
#include "unwind/module.h"

#define MAX_FRAMES 1000000

/* An executable mapping. */
struct code_range {
    uint64_t start;
    uint64_t end;
    uint64_t bias;                /* run-time address less link address */
    struct unwind_module *module; /* NULL stops a walk, so that the caller can load it and retry */
    uint64_t file_offset;
    uint32_t owner; /* the unwinder ignores this, `mark` and `file_offset`: they are its caller's */
    uint32_t mark;
};

/* Sorted and disjoint. */
typedef VECTOR(struct code_range) code_map;

struct unwound_frame {
    struct code_range *range; /* in the map that was given */
    uint64_t link_address;
    uint64_t sp;
    uint32_t site; /* the same for the same module, address and `is_return` */
    bool is_return;
    bool is_planted;       /* a return address with no call before it, such as a signal handler's */
    bool may_skip_callers; /* the next frame is an ancestor of this one, but maybe not its caller */
};

struct unwinder {
    VECTOR(struct unwound_frame) frames; /* of the last walk, innermost first */
    enum stop stop;
    bool is_inferred; /* some step was worked out from instructions, for want of a table */
    struct code_range *unloaded; /* where the walk stopped for want of a module, or NULL */
    uint32_t last_site;          /* the highest site number given out */
};

/* A copy fresh from another CPU is in no cache, and each read of a walk waits for the one before.
 * The frames of the last walk show where most of the next one's will be. */
void unwinder_prefetch(const struct unwinder *unwinder, const struct stack_copy *stack);

/* `registers` must hold pc and sp. */
void unwind(struct unwinder *unwinder, code_map *map, const struct registers *registers,
            struct stack_memory *memory);
/* The same from the return addresses that the kernel found by frame pointers, innermost first.
 * With `is_of_calls` they are the calls themselves, as the CPU's last branch records give them. */
void unwind_from_chain(struct unwinder *unwinder, code_map *map, const void *addresses,
                       size_t count, bool is_of_calls);

void unwinder_deinit(struct unwinder *unwinder);

static inline struct frame_address address_of_frame(const struct unwound_frame *frame)
{
    return (struct frame_address){.link_address = frame->link_address,
                                  .is_return = frame->is_return};
}
