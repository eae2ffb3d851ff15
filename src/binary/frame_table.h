/* Finds the frame description entry (FDE) that covers an address, in .eh_frame or .debug_frame.
 * With an .eh_frame_hdr the search runs in the file itself, so opening a table costs nothing; other
 * files are indexed on first use. A table belongs to one thread and must not outlive its image. */
#pragma once

#include "binary/image.h"

/* What the entries that share a CIE have in common. */
struct frame_common {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cursor program;
};

struct frame_entry {
    struct address_range range;
    struct frame_common common;
    struct cursor program;
};

struct frame_index_item {
    uint64_t start;
    uint64_t offset;
};

struct frame_section {
    struct bytes bytes;
    uint64_t link_address;
    bool is_eh_frame;
    bool is_indexed;
    VECTOR(struct frame_index_item) index;
    uint64_t last_common_offset;
    bool has_last_common;
    struct frame_common last_common;
};

struct frame_table {
    const struct image *image;
    struct bytes sorted_pairs; /* .eh_frame_hdr's table */
    uint64_t header_address;
    struct frame_section eh_frame;
    struct frame_section debug_frame;
    byte_vector inflated;
};

void frame_table_init(struct frame_table *table, const struct image *image);
void frame_table_deinit(struct frame_table *table);

/* If no entry covers the address, `entry->range` is the gap between the entries around it. */
bool frame_table_find(struct frame_table *table, uint64_t link_address, struct frame_entry *entry);
