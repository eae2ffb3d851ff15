/* The loops of one machine function, from its control flow. No debug info is needed. */
#pragma once

#include "binary/image.h"

#define NO_LOOP UINT32_MAX

struct code_block {
    uint64_t start;
    uint64_t last;    /* the address of its last instruction */
    uint32_t loop;    /* the innermost that it is in */
    bool steers_loop; /* it ends by going round that loop again or by leaving it */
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
struct call_judge {
    bool (*never_returns)(void *context, uint64_t target);
    void *context;
};

void function_loops_init(struct function_loops *found, const struct image *image,
                         struct address_range function, struct call_judge judge);
void function_loops_deinit(struct function_loops *found);

/* The innermost loop around an address of the function. */
uint32_t loop_at(const struct function_loops *found, uint64_t link_address);
