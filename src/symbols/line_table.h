/* Decodes one unit's line table (DWARF 2 to 5). libdw cannot list a unit's files without also
 * decoding, keeping and sorting every row, which costs more than all the rest of a lookup. */
#pragma once

#include "symbols/dwarf_file.h"

struct line_file {
    const char *name;
    uint64_t folder;
};

struct line_table {
    const char *compilation_folder;
    text_vector folders;
    VECTOR(char *) resolved_folders; /* their whole paths, made on first use */
    VECTOR(struct line_file) files;
    struct cursor program;
    const uint8_t *operand_counts;
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t first_special;
};

#define NO_LINE_FILE UINT32_MAX

/* Code from `address` up to the next row comes from this line. */
struct line_row {
    uint64_t address;
    uint32_t file; /* NO_LINE_FILE where a stretch of code ends */
    uint32_t line;
};

typedef VECTOR(struct line_row) line_rows;

/* Reads the header. A malformed table is left with fewer files and no rows. */
void line_table_init(struct line_table *table, const struct dwarf_file *file, uint64_t offset,
                     const char *compilation_folder);
void line_table_deinit(struct line_table *table);

/* Replaces `path` with a file's whole path, or with "". */
void line_table_path(struct line_table *table, uint64_t file, char_vector *path);

/* Appends the rows, sorted by address. */
void line_table_rows(const struct line_table *table, line_rows *rows);
