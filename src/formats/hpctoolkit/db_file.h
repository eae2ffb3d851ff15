/* Reading one of a database's files, whose offsets and counts may lie. A read that fails gives
 * zeroes and leaves the first fault in the file, so a parser checks once after a run of reads. */
#pragma once

#include "base/cursor.h"
#include "formats/hpctoolkit/layout.h"

struct db_file {
    enum db_file_kind kind;
    struct bytes contents;
    const char *fault; /* a predicate that follows the file's name, or NULL */
    /* Offsets could lead to the same bytes again and again, so each use of them is counted. */
    size_t array_bytes_left;
    size_t text_bytes_left;
};

/* Records that are known to lie within their file. */
struct db_array {
    const uint8_t *data;
    uint64_t at;
    uint64_t count;
    size_t stride;
};

/* Failure leaves its cause in errno. */
bool map_db_file(struct bytes *contents, const char *folder, enum db_file_kind kind);
void unmap_db_file(struct bytes *contents);

bool is_db_file(struct bytes contents, enum db_file_kind kind);
bool db_file_init(struct db_file *file, enum db_file_kind kind, struct bytes contents);
/* Always false. */
bool db_fail(struct db_file *file, const char *fault);

void db_copy(struct db_file *file, uint64_t at, void *record, size_t size);
/* Never NULL. Offset 0 gives "". */
const char *db_string(struct db_file *file, uint64_t at);
uint64_t db_section_at(struct db_file *file, enum db_section_number number);
/* Empty on failure. */
struct db_array db_array(struct db_file *file, uint64_t at, uint64_t count, size_t stride,
                         size_t record_size);
/* The index of the record that an offset leads to, plus one; zero for offset 0. */
uint32_t db_number_of(struct db_file *file, const struct db_array *array, uint64_t at);

/* Whether a meta.db is one of Sonde's exports. */
bool is_from_sonde(struct db_file *meta);

#define db_read(file, type, at)                                                                    \
    ({                                                                                             \
        type read_;                                                                                \
        db_copy(file, at, &read_, sizeof read_);                                                   \
        read_;                                                                                     \
    })

#define db_section(file, type, number) db_read(file, type, db_section_at(file, number))

/* The array that a db_table, db_list or db_entries describes. */
#define db_array_of(file, type, head)                                                              \
    db_array(file, (head).at, (head).count, (head).record_size, sizeof(type))

#define db_item(array, type, index)                                                                \
    ({                                                                                             \
        type item_;                                                                                \
        memcpy(&item_, (array)->data + (index) * (array)->stride, sizeof item_);                   \
        item_;                                                                                     \
    })
