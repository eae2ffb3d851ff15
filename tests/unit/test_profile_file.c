#include "base/file.h"
#include "profile/meaning.h"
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
    /* Weights that add up to too much are refused. */
    if (table == TABLE_HEAP_BLOCKS)
        return value >> 44;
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
    complete_all_rows(profile);
}

static void write_to_memory(struct profile *profile, char_vector *file)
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
    struct chunk_header header = chunk_header_for(
        kind, payload, ZSTD_compress(payload, ZSTD_compressBound(size), contents, size, 1));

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

#define ACCEPTS(table, literal) accepts_chunk(schema[table].number, literal, sizeof(literal) - 1)

TEST(unknown_chunks_and_columns_are_skipped)
{
    assert_true(accepts_chunk(999, "anything", 8));
    assert_true(ACCEPTS(TABLE_NODES, "\1\0\1\1\1\2\1\x7f"));
    assert_true(ACCEPTS(TABLE_NODES, "\1\0\1\1"));
}

/* Reads a file with one more row, in which the column after `skipped` empty ones holds 99. */
static void read_with_unknown_case(struct profile *read, enum table table, size_t skipped)
{
    char chunk[MAX_COLUMNS] = {1};
    struct error error;

    chunk[2 + skipped] = 1;
    chunk[3 + skipped] = 99;
    assert_true(reads_with_chunk(schema[table].number, chunk, 4 + skipped, 1, read, &error));
}

TEST(cases_of_a_later_release_read_as_other)
{
    struct profile read[4];

    read_with_unknown_case(&read[0], TABLE_MODULES, 2);
    assert_int_equal(vector_last(&read[0].modules)->kind, MODULE_OTHER);
    read_with_unknown_case(&read[1], TABLE_LOCATIONS, 1);
    assert_int_equal(vector_last(&read[1].locations)->kind, LOCATION_NAME);
    read_with_unknown_case(&read[2], TABLE_SAMPLES, 5);
    assert_int_equal(vector_last(&read[2].samples)->quality, QUALITY_IMPORTED);
    read_with_unknown_case(&read[3], TABLE_FUNCTIONS, 5);
    assert_int_equal(vector_last(&read[3].functions)->kind, FUNCTION_ORDINARY);
    for (size_t i = 0; i < COUNT_OF(read); i++)
        profile_deinit(&read[i]);
}

TEST(tables_have_numbers_of_their_own_and_follow_what_they_refer_to)
{
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        assert_int_equal(table_numbered(schema[table].number), table);
        for (size_t c = 0; c < schema[table].column_count; c++)
            assert_true(schema[table].columns[c].refers_to <= table);
    }
}

TEST(rows_that_change_after_a_flush_are_written_again)
{
    CLEANUP(profile_deinit) struct profile written;
    CLEANUP(profile_deinit) struct profile read;
    AUTO_CLOSE int descriptor = memfd_create("profile", 0);
    AUTO_VECTOR char_vector file = {0};
    struct error error;

    profile_init(&written);
    add_random_rows(&written, &(uint64_t){4});
    struct profile_writer *writer = profile_writer_create(descriptor, &written);
    assert_true(profile_writer_flush(writer, &error));
    written.samples.count = 0;
    profile_edit_metric(&written, 2)->period = 7;
    profile_edit_module(&written, 3)->size = 7;
    profile_label_location(&written, 5, "late");
    profile_set_loop(&written, 0, 0);
    profile_set_loop(&written, 6, profile_loop(&written, (struct loop){.address = 7}));
    assert_true(profile_writer_finish(writer, &error));
    profile_writer_destroy(writer);
    lseek(descriptor, 0, SEEK_SET);
    assert_true(read_rest(descriptor, SIZE_MAX, &file));
    assert_true(read_from_memory(&read, &file, file.count, &error));
    read.samples.count = 0;
    assert_same_tables(&written, &read);
}

TEST(a_module_has_one_role_whatever_its_libc_is_called)
{
    assert_int_equal(module_role_of(MODULE_FILE, "/usr/lib/libc.so.6"), ROLE_LIBC);
    assert_int_equal(module_role_of(MODULE_FILE, "/lib64/libc-2.28.so"), ROLE_LIBC);
    assert_int_equal(module_role_of(MODULE_FILE, "/lib/ld-musl-x86_64.so.1"), ROLE_LIBC);
    assert_int_equal(module_role_of(MODULE_FILE, "/lib/libc-client.so.2"), ROLE_SYSTEM_LIBRARY);
    assert_int_equal(module_role_of(MODULE_FILE, "/usr/lib/gcc/cc1"), ROLE_APPLICATION);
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

    assert_false(reads_with_chunk(schema[TABLE_STRINGS].number, zeroes, size, 20, &read, &error));
    assert_non_null(strstr(error.message, "expands"));
}

RUN_TESTS(CASE(random_profiles_come_back_as_they_were),
          CASE(a_file_cut_anywhere_is_never_finished_and_loses_only_its_end),
          CASE(every_flipped_byte_is_noticed), CASE(unknown_chunks_and_columns_are_skipped),
          CASE(cases_of_a_later_release_read_as_other),
          CASE(tables_have_numbers_of_their_own_and_follow_what_they_refer_to),
          CASE(rows_that_change_after_a_flush_are_written_again),
          CASE(a_module_has_one_role_whatever_its_libc_is_called),
          CASE(references_that_lead_nowhere_or_in_a_circle_are_refused),
          CASE(a_compression_bomb_is_refused))
