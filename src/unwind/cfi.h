/* Interprets DWARF's call frame information (CFI). Each function has a small program that describes
 * how its frame changes from one instruction to the next; running it up to an address gives the row
 * for that address. */
#pragma once

#include "binary/frame_table.h"
#include "unwind/row.h"

/* The row in force at an address that the entry covers. Its expressions point into the entry's
 * table. False if the program is malformed. */
bool cfi_row_at(const struct frame_entry *entry, uint64_t link_address, struct row *row);
