/* Laying out one of a database's files in memory. Records are first reserved, as zeroes, and filled
 * in once the offsets that they hold are known. */
#pragma once

#include "base/vector.h"
#include "formats/hpctoolkit/layout.h"

void output_begin(byte_vector *file, enum db_file_kind kind);
void output_end(byte_vector *file, enum db_file_kind kind);

/* Each of these gives the offset of what it adds. Only text is not aligned. */
uint64_t output_reserve(byte_vector *file, size_t count, size_t size);
uint64_t output_records(byte_vector *file, const void *records, size_t count, size_t size);
uint64_t output_text(byte_vector *file, const char *text);

/* Says that everything from `at` to the present end is a section. */
void output_section(byte_vector *file, enum db_section_number number, uint64_t at);

/* Reserves a section whose head begins with a db_list, and gives the offset of the list's records.
 */
uint64_t output_list(byte_vector *file, enum db_section_number number, size_t head_size,
                     size_t count, size_t record_size);

#define output_vector(file, v) output_records(file, (v)->items, (v)->count, sizeof *(v)->items)

/* One record of a reserved array. The pointer holds until more is added. Fields are set one by one,
 * so that the gaps between them stay zero. */
#define output_at(file, type, at, index) ((type *)(void *)((file)->items + (at)) + (index))
