/* A call stack on its way into the profile. It is unwound (stack_walker.h), has the frames spliced
 * in that unwinding cannot give, and is interned as a node. */
#pragma once

#include "record/locations.h"

#define MAX_OUTER_FRAMES 4

/* The outermost frames of a thread, outermost first. */
struct outer_frames {
    struct code_location frames[MAX_OUTER_FRAMES];
    size_t depth;
};

struct stack {
    id_vector locations; /* outermost first; that is [truncated] if the root was not reached */
    enum quality quality;
    struct outer_frames outer; /* none unless unwinding reached the thread's entry */
};

struct path_step {
    uint32_t location;
    uint32_t node;
};

/* The nodes of the last stack that a thread interned, from the root. Its next stack mostly begins
 * the same way. */
typedef VECTOR(struct path_step) stack_path;

static inline void stack_deinit(struct stack *stack)
{
    vector_deinit(&stack->locations);
}

uint32_t stack_intern(struct profile *profile, stack_path *path, const struct stack *stack);
