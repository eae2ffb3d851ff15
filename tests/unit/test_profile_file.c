#include "base/file.h"
#include "profile/reader.h"
#include "profile/writer.h"
#include "test.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

static uint64_t random_value(const struct profile *profile, enum table table,
                             const struct column *column, uint64_t *seed)
{
    uint64_t value = next_random(seed) >> next_random(seed) % 64;

    if (column->refers_to)
        return value %
               (table_rows(profile, column->refers_to)->count - (column->refers_to == table));
    if (column->limit)
        return value % column->limit;
    return table == TABLE_SAMPLES ? value >> 24 : value;
}

static void add_random_rows(struct profile *profile, uint64_t *seed)
{
    for (int i = 0; i < 9; i++) {
        AUTO_FREE char *text = format_text("name %llx", (unsigned long long)next_random(seed));
        profile_string(profile, text);
    }
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        struct any_vector *rows = table_rows(profile, table);
        for (int i = 0; i < 12; i++) {
            any_vector_resize(rows, rows->count + 1, schema[table].row_size);
            for (size_t c = 0; c < schema[table].column_count; c++)
                column_set(&schema[table].columns[c],
                           rows->items + (rows->count - 1) * schema[table].row_size,
                           random_value(profile, table, &schema[table].columns[c], seed));
        }
    }
    vector_each (run, &profile->runs)
        run->flags |= RUN_FINISHED;
}

static void write_to_memory(const struct profile *profile, char_vector *file)
{
    AUTO_CLOSE int descriptor = memfd_create("profile", 0);
    struct error error;

    assert_true(profile_write(descriptor, profile, &error));
    lseek(descriptor, 0, SEEK_SET);
    assert_true(read_rest(descriptor, SIZE_MAX, file));
}

static bool read_from_memory(struct profile *profile, const char_vector *file, size_t size,
                             struct error *error)
{
    AUTO_FREE uint8_t *exact = copy_bytes(file->items, size);

    profile_init(profile);
    return profile_read(profile, (struct bytes){exact, size}, error);
}

static void assert_same_tables(const struct profile *a, const struct profile *b)
{
    assert_int_equal(a->strings.texts.count, b->strings.texts.count);
    for (uint32_t i = 0; i < a->strings.texts.count; i++)
        assert_string_equal(profile_text(a, i), profile_text(b, i));
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        assert_int_equal(table_rows(a, table)->count, table_rows(b, table)->count);
        for (size_t row = 0; row < table_rows(a, table)->count; row++) {
            for (size_t c = 0; c < schema[table].column_count; c++) {
                size_t at = row * schema[table].row_size;
                assert_int_equal(
                    column_get(&schema[table].columns[c], table_rows(a, table)->items + at),
                    column_get(&schema[table].columns[c], table_rows(b, table)->items + at));
            }
        }
    }
}

static void make_file(uint64_t seed, struct profile *profile, char_vector *file)
{
    profile_init(profile);
    add_random_rows(profile, &seed);
    write_to_memory(profile, file);
}

TEST(random_profiles_come_back_as_they_were)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        CLEANUP(profile_deinit) struct profile written;
        CLEANUP(profile_deinit) struct profile read;
        AUTO_VECTOR char_vector file = {0};
        struct error error;
        make_file(seed, &written, &file);
        assert_true(read_from_memory(&read, &file, file.count, &error));
        assert_same_tables(&written, &read);
    }
}

TEST(a_file_cut_anywhere_is_never_finished_and_loses_only_its_end)
{
    CLEANUP(profile_deinit) struct profile written;
    AUTO_VECTOR char_vector file = {0};
    size_t most_rows = 0;

    make_file(1, &written, &file);
    for (size_t size = 1; size < file.count; size++) {
        CLEANUP(profile_deinit) struct profile read;
        struct error error;
        bool is_read = read_from_memory(&read, &file, size, &error);
        size_t rows = is_read ? read.metrics.count + read.nodes.count + read.samples.count : 0;
        assert_true(rows >= most_rows);
        assert_false(is_read && (read.runs.items[0].flags & RUN_FINISHED));
        most_rows = rows;
    }
    assert_int_equal(most_rows,
                     written.metrics.count + written.nodes.count + written.samples.count);
}

TEST(every_flipped_byte_is_noticed)
{
    CLEANUP(profile_deinit) struct profile written;
    AUTO_VECTOR char_vector file = {0};

    make_file(2, &written, &file);
    for (size_t at = 0; at < file.count; at++) {
        CLEANUP(profile_deinit) struct profile read;
        struct error error;
        file.items[at] ^= 0x10;
        assert_false(read_from_memory(&read, &file, file.count, &error));
        assert_true(at < sizeof(struct file_header) || strstr(error.message, "damaged"));
        file.items[at] ^= 0x10;
    }
}

static void append_chunk(char_vector *file, uint32_t kind, const void *contents, size_t size)
{
    AUTO_FREE char *payload = allocate(ZSTD_compressBound(size), 1);
    struct chunk_header header = {
        kind, ZSTD_compress(payload, ZSTD_compressBound(size), contents, size, 1), 0, 0};

    header.payload_checksum = chunk_checksum(payload, header.size);
    header.header_checksum =
        chunk_checksum(&header, offsetof(struct chunk_header, header_checksum));
    vector_append(file, &header, sizeof header);
    vector_append(file, payload, header.size);
}

static bool reads_with_chunk(uint32_t kind, const void *contents, size_t size, int copies,
                             struct profile *read, struct error *error)
{
    CLEANUP(profile_deinit) struct profile written;
    AUTO_VECTOR char_vector file = {0};

    make_file(3, &written, &file);
    while (copies--)
        append_chunk(&file, kind, contents, size);
    return read_from_memory(read, &file, file.count, error);
}

static bool accepts_chunk(uint32_t kind, const char *contents, size_t size)
{
    CLEANUP(profile_deinit) struct profile read;
    struct error error;

    return reads_with_chunk(kind, contents, size, 1, &read, &error);
}

#define ACCEPTS(kind, literal) accepts_chunk(kind, literal, sizeof(literal) - 1)

TEST(unknown_chunks_and_columns_are_skipped)
{
    assert_true(ACCEPTS(999, "anything"));
    assert_true(ACCEPTS(TABLE_NODES, "\1\0\1\1\1\2\1\x7f"));
    assert_true(ACCEPTS(TABLE_NODES, "\1\0\1\1"));
}

TEST(references_that_lead_nowhere_or_in_a_circle_are_refused)
{
    assert_false(ACCEPTS(TABLE_NODES, "\1\0\1\1\1\x7e")); /* location 63 */
    assert_false(ACCEPTS(TABLE_NODES, "\1\0\1\x7f\1\2")); /* a parent before the first row */
    assert_false(ACCEPTS(TABLE_NODES, "\1\1\0\1\0\1\2")); /* a change to the root */
    assert_false(ACCEPTS(TABLE_NODES, "\2\0\1\1\1\2"));   /* two rows with one value */
    assert_false(ACCEPTS(TABLE_STRINGS, "no terminator"));
}

TEST(a_compression_bomb_is_refused)
{
    const size_t size = 32 * MIB;
    AUTO_FREE char *zeroes = allocate(size, 1);
    CLEANUP(profile_deinit) struct profile read;
    struct error error;

    assert_false(reads_with_chunk(TABLE_STRINGS, zeroes, size, 20, &read, &error));
    assert_non_null(strstr(error.message, "expands"));
}

RUN_TESTS(CASE(random_profiles_come_back_as_they_were),
          CASE(a_file_cut_anywhere_is_never_finished_and_loses_only_its_end),
          CASE(every_flipped_byte_is_noticed), CASE(unknown_chunks_and_columns_are_skipped),
          CASE(references_that_lead_nowhere_or_in_a_circle_are_refused),
          CASE(a_compression_bomb_is_refused))
