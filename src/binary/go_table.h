/* The function table that Go's runtime keeps for its own stack traces (Go 1.18 and later). It
 * survives stripping, and gives names and frame sizes. */
#pragma once

#include "binary/image.h"

struct go_table {
    uint64_t function_count; /* zero if the image has no table */
    uint64_t text_start;
    unsigned instruction_size;
    size_t flags_offset;
    struct bytes names;
    struct bytes values;
    struct bytes functions;
};

struct go_place {
    struct address_range range;
    const char *function;
    int32_t frame_size;
    bool is_outermost;
    bool switches_stack;
};

void go_table_init(struct go_table *table, const struct image *image);
bool go_table_find(const struct go_table *table, uint64_t link_address, struct go_place *place);
