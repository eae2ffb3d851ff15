/* The interpreter of call frame information. */
#pragma once

#include "binary/frame_table.h"
#include "unwind/row.h"

/* The row in force at an address that the entry covers. Its expressions point into the entry's
 * table. False if the program is malformed. */
bool cfi_row_at(const struct frame_entry *entry, uint64_t link_address, struct row *row);
