/* The function table that Go's runtime keeps for its own stack traces (Go 1.18 and later). It
 * survives stripping, and gives names and frame sizes. */
#pragma once

#include "binary/image.h"

struct go_table {
    uint64_t function_count; /* zero if the image has no table */
    uint64_t text_start;
    unsigned instruction_size; /* the unit of lengths of code */
    size_t flags_offset;       /* in a function's header */
    struct bytes names;
    struct bytes values; /* lists of what changes along a function, such as its frame's size */
    struct bytes functions;
};

/* What the table says of one address. */
struct go_place {
    struct address_range range; /* of its function */
    const char *function;
    int32_t frame_size;  /* bytes of stack that the function has taken so far; -1 if unknown */
    bool is_outermost;   /* the function is where a goroutine or a thread begins */
    bool switches_stack; /* it sets sp, so its caller's frames are elsewhere */
};

void go_table_init(struct go_table *table, const struct image *image);
bool go_table_find(const struct go_table *table, uint64_t link_address, struct go_place *place);
