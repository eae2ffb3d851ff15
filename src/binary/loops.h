/* Finds the loops of one machine function from its control flow, with no debug info. The function
 * is cut into basic blocks, and each block is given the innermost loop that it belongs to. */
#pragma once

#include "binary/image.h"

#define NO_LOOP UINT32_MAX

struct code_block {
    uint64_t start;
    uint64_t last;            /* the address of its last instruction */
    uint32_t loop;            /* the innermost that it is in */
    bool ends_in_loop_branch; /* which repeats that loop or leaves it */
};

struct code_loop {
    uint64_t header; /* where the loop is entered */
    uint32_t parent;
};

struct function_loops {
    VECTOR(struct code_block) blocks;
    VECTOR(struct code_loop) loops;
};

/* Falling out of a call to exit() or the like would close loops that are not there. */
struct noreturn_test {
    bool (*never_returns)(void *context, uint64_t target);
    void *context;
};

void function_loops_init(struct function_loops *found, const struct image *image,
                         struct address_range function, struct noreturn_test callees);
void function_loops_deinit(struct function_loops *found);

/* The innermost loop around an address of the function. */
uint32_t loop_at(const struct function_loops *found, uint64_t link_address);

/* Whether `inner` is `outer` or is nested in it. */
bool loop_is_within(const struct function_loops *found, uint32_t inner, uint32_t outer);
