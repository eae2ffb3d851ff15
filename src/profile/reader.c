#include "profile/reader.h"

#include "profile/meaning.h"
#include "profile/schema.h"
#include "profile/sums.h"

#include <sys/param.h>
#include <zstd.h>

#define BLOCK_ROWS 256
#define MAX_TOTAL_WEIGHT ((uint64_t)1 << 62)

struct chunk {
    struct chunk_header header;
    const uint8_t *payload;
};

struct reader {
    struct profile *profile;
    bool wants_only_runs;
    VECTOR(struct chunk) unread_strings;
    ZSTD_DCtx *decompressor;
    byte_vector chunk;
    id_vector revised;
    struct sample_sums sums;
    size_t memory_left;
    uint64_t total_weight;
};

static void reader_deinit(struct reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    vector_deinit(&reader->chunk);
    vector_deinit(&reader->unread_strings);
    vector_deinit(&reader->revised);
    sample_sums_deinit(&reader->sums);
}

bool is_sonde_file(struct bytes start)
{
    return start.size >= strlen(FILE_MAGIC) && !memcmp(start.data, FILE_MAGIC, strlen(FILE_MAGIC));
}

static bool spend_memory(struct reader *reader, size_t size, struct error *error)
{
    if (size > reader->memory_left)
        return fail(error, "it expands to over " EXPANSION_WORDS);
    reader->memory_left -= size;
    return true;
}

static bool read_strings(struct reader *reader, struct cursor chunk, struct error *error)
{
    while (chunk.left) {
        const char *text = cursor_text(&chunk);
        size_t length = strlen(text);
        if (chunk.failed)
            return fail(error, "a string has no end");
        if (!spend_memory(reader, 2 * sizeof text, error))
            return false;
        interner_append(&reader->profile->strings, text, length);
    }
    return true;
}

static bool read_revised_rows(struct reader *reader, enum table table, struct cursor ids,
                              size_t count)
{
    reader->revised.count = 0;
    while (ids.left && reader->revised.count < count) {
        uint64_t row = cursor_uleb(&ids);
        if (row < schema[table].has_none_row || row >= table_rows(reader->profile, table)->count)
            return false;
        vector_push(&reader->revised, row);
    }
    return !ids.failed && !ids.left &&
           (!reader->revised.count || (reader->revised.count == count && table != TABLE_SAMPLES));
}

static uint64_t greatest_value(const struct profile *profile, const struct column *column)
{
    if (column->refers_to)
        return table_rows(profile, column->refers_to)->count - 1;
    if (column->limit)
        return UINT64_MAX;
    return column->size == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
}

/* Rows of one chunk, few enough to stay in the nearest cache while each column is filled in. */
struct block {
    enum table table;
    size_t count;
    size_t first;            /* the first row's index, unless the rows are revised */
    const uint32_t *revised; /* their indexes */
};

struct column_reader {
    struct cursor codes;
    uint64_t state;
    bool is_absent; /* the file's writer did not have the column, so it is all zeroes */
};

static void read_codes(struct cursor *from, uint64_t *codes, size_t count)
{
    struct cursor cursor = *from;

    for (size_t i = 0; i < count; i++)
        codes[i] = cursor_uleb(&cursor);
    *from = cursor;
}

/* Inlined for each coding, so that no value waits for a choice that the column has made. */
static inline __attribute__((always_inline)) uint64_t
decode_values(enum coding coding, uint64_t *values, size_t count, uint64_t *shared_state)
{
    uint64_t state = *shared_state;
    uint64_t greatest = 0;

    for (size_t i = 0; i < count; i++) {
        values[i] = column_decode(coding, values[i], 0, &state);
        greatest = MAX(greatest, values[i]);
    }
    *shared_state = state;
    return greatest;
}

static size_t row_in(const struct block *block, size_t i)
{
    return block->revised ? block->revised[i] : block->first + i;
}

/* Nearly all rows are appended, and their loop has no index to look up. */
static void store_values(const struct profile *profile, const struct block *block,
                         const struct column column, const uint64_t *values)
{
    char *rows = table_rows(profile, block->table)->items;
    size_t row_size = schema[block->table].row_size;

    if (block->revised) {
        for (size_t i = 0; i < block->count; i++)
            column_set(&column, rows + block->revised[i] * row_size, values[i]);
        return;
    }
    for (size_t i = 0; i < block->count; i++)
        column_set(&column, rows + (block->first + i) * row_size, values[i]);
}

static bool read_column(const struct profile *profile, const struct block *block,
                        const struct column column, struct column_reader *reader)
{
    uint64_t values[BLOCK_ROWS];
    uint64_t greatest = 0;

    if (reader->is_absent)
        memset(values, 0, sizeof values);
    else
        read_codes(&reader->codes, values, block->count);
    if (column.coding == CODING_PLAIN)
        greatest = decode_values(CODING_PLAIN, values, block->count, &reader->state);
    else if (column.coding == CODING_DELTA)
        greatest = decode_values(CODING_DELTA, values, block->count, &reader->state);
    else if (column.coding == CODING_NEW)
        greatest = decode_values(CODING_NEW, values, block->count, &reader->state);
    for (size_t i = 0; column.coding == CODING_BACKWARD && i < block->count; i++) {
        if (values[i] > row_in(block, i))
            return false;
        values[i] = column_decode(CODING_BACKWARD, values[i], row_in(block, i), &reader->state);
    }
    for (size_t i = 0; column.limit && greatest >= column.limit && i < block->count; i++)
        values[i] = values[i] < column.limit ? values[i] : column.other;
    store_values(profile, block, column, values);
    return !reader->codes.failed && greatest <= greatest_value(profile, &column) &&
           (!column.refers_to || table_rows(profile, column.refers_to)->count);
}

static bool add_weights(struct reader *reader, const struct sample *samples, size_t count)
{
    __uint128_t total = reader->total_weight;

    for (size_t i = 0; i < count; i++)
        total += samples[i].weight;
    reader->total_weight = (uint64_t)total;
    return total <= MAX_TOTAL_WEIGHT;
}

static bool read_columns(struct reader *reader, enum table table, struct cursor chunk, size_t count,
                         struct error *error)
{
    const struct table_schema *layout = &schema[table];
    struct column_reader columns[MAX_COLUMNS];
    size_t first = table_rows(reader->profile, table)->count - count;

    for (size_t c = 0; c < layout->column_count; c++) {
        struct cursor codes = cursor_split(&chunk, chunk.left ? cursor_uleb(&chunk) : 0);
        columns[c] = (struct column_reader){.codes = codes, .is_absent = !codes.left};
    }
    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        struct block block = {.table = table,
                              .count = MIN(count - done, BLOCK_ROWS),
                              .first = first + done,
                              .revised =
                                  reader->revised.count ? reader->revised.items + done : NULL};
        for (size_t c = 0; c < layout->column_count; c++) {
            if (!read_column(reader->profile, &block, layout->columns[c], &columns[c]) ||
                (done + block.count == count && columns[c].codes.left))
                return fail(error, "column %zu of its %s is out of range", c + 1, layout->name);
        }
        if (table == TABLE_SAMPLES &&
            !add_weights(reader, reader->profile->samples.items + block.first, block.count))
            return fail(error, "its weights overflow");
    }
    return true;
}

/* Adds up the samples from `first` on, but for those that a metric is to be inferred from. */
static void sum_samples(struct reader *reader, size_t first)
{
    struct profile *profile = reader->profile;
    struct sample *samples = profile->samples.items;
    size_t kept = first;

    if (profile_has_inferred_metric(profile)) {
        for (size_t id = first; id < profile->samples.count; id++) {
            struct sample sample = samples[id];
            if (profile->metrics.items[sample.metric].combining == COMBINING_SPAN) {
                samples[id] = samples[kept];
                samples[kept++] = sample;
            }
        }
    }
    sample_sums_add(&reader->sums, &(sample_list){.items = samples + kept,
                                                  .count = profile->samples.count - kept});
    profile->samples.count = kept;
}

static bool read_rows(struct reader *reader, enum table table, struct cursor chunk,
                      struct error *error)
{
    const struct table_schema *layout = &schema[table];
    struct any_vector *rows = table_rows(reader->profile, table);
    uint64_t count = cursor_uleb(&chunk);
    struct cursor ids = cursor_split(&chunk, cursor_uleb(&chunk));

    if (!count || count > MAX_CHUNK_ROWS || !read_revised_rows(reader, table, ids, count))
        return fail(error, "a chunk of %s names rows that cannot be", layout->name);
    if (!spend_memory(reader, count * layout->row_size, error))
        return false;
    if (!reader->revised.count) {
        size_t limit = table == TABLE_METRICS ? MAX_METRICS : MAX_TABLE_ROWS;
        if (rows->count + count > limit)
            return fail(error, "it has more than %zu %s", limit, layout->name);
        any_vector_reserve(rows, rows->count + count, layout->row_size);
        rows->count += count;
    }
    if (!read_columns(reader, table, chunk, count, error))
        return false;
    if (table == TABLE_SAMPLES && reader->profile->may_sum && profile_costs_fit(reader->profile) &&
        !profile_has_openmp(reader->profile))
        sum_samples(reader, rows->count - count);
    return true;
}

static bool read_chunk(struct reader *reader, const struct chunk *chunk, struct error *error)
{
    const struct chunk_header *header = &chunk->header;
    const uint8_t *payload = chunk->payload;
    enum table table = table_numbered(header->table_number);

    if (chunk_checksum(payload, header->size) != header->payload_checksum)
        return fail(error, "a checksum does not match");
    if (table == TABLE_NONE)
        return true;

    unsigned long long size = ZSTD_getFrameContentSize(payload, header->size);
    if (size > MAX_CHUNK_SIZE)
        return fail(error, "a chunk is not zstd data of at most %zu MiB", MAX_CHUNK_SIZE / MIB);
    if (!spend_memory(reader, size, error))
        return false;
    vector_reserve(&reader->chunk, size);
    uint8_t *bytes = reader->chunk.items;
    if (ZSTD_decompressDCtx(reader->decompressor, bytes, size, payload, header->size) != size)
        return fail(error, "a chunk does not decompress");
    if (table == TABLE_STRINGS)
        return read_strings(reader, cursor_over(bytes, size), error);
    return read_rows(reader, table, cursor_over(bytes, size), error);
}

static bool is_all_zeroes(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Strings are most of the rest of a file, so they are read only once a run is found to need them.
 */
static bool read_chunk_for_runs(struct reader *reader, const struct chunk *chunk,
                                struct error *error)
{
    enum table table = table_numbered(chunk->header.table_number);
    size_t known_runs = reader->profile->runs.count;

    if (table == TABLE_STRINGS)
        vector_push(&reader->unread_strings, *chunk);
    if (table != TABLE_RUNS || read_chunk(reader, chunk, error))
        return true;
    reader->profile->runs.count = known_runs;
    vector_each (strings, &reader->unread_strings) {
        if (!read_chunk(reader, strings, error))
            return false;
    }
    reader->unread_strings.count = 0;
    return read_chunk(reader, chunk, error);
}

static bool has_all_it_wants(const struct reader *reader)
{
    const struct profile *profile = reader->profile;

    return reader->wants_only_runs && profile->runs.count && profile->runs.items[0].identity &&
           !is_merged(profile);
}

static bool read_chunks(struct reader *reader, struct bytes file, struct error *error)
{
    struct cursor cursor = cursor_from(file, sizeof(struct file_header));
    struct chunk chunk;

    while (!has_all_it_wants(reader)) {
        size_t at = file.size - cursor.left;
        size_t checked = offsetof(struct chunk_header, header_checksum);
        if (!cursor_copy(&cursor, &chunk.header, sizeof chunk.header))
            break;
        if (chunk_checksum(&chunk.header, checked) != chunk.header.header_checksum) {
            /* A power cut can leave a file's last blocks unwritten. */
            return is_all_zeroes(file.data + at, file.size - at) ||
                   fail(error, "is damaged at byte %zu: a checksum does not match", at);
        }
        chunk.payload = cursor_take(&cursor, chunk.header.size);
        if (chunk.payload &&
            !(reader->wants_only_runs ? read_chunk_for_runs : read_chunk)(reader, &chunk, error))
            return fail(error, "is damaged at byte %zu: %s", at, error->message);
    }
    return true;
}

static bool read_tables(struct reader *reader, struct bytes file, struct error *error)
{
    struct cursor cursor = cursor_from(file, 0);
    struct file_header header = {0};

    if (!is_sonde_file(file))
        return fail(error, "is not a Sonde profile");
    if (cursor_copy(&cursor, &header, sizeof header) && header.version != FILE_VERSION)
        return fail(error, "has format version %u and this Sonde reads version %d; upgrade Sonde",
                    header.version, FILE_VERSION);
    reader->decompressor = ZSTD_createDCtx();
    reader->memory_left = expansion_limit(file.size);
    return read_chunks(reader, file, error);
}

bool profile_read_runs(struct profile *profile, struct bytes file)
{
    CLEANUP(reader_deinit) struct reader reader = {.profile = profile, .wants_only_runs = true};
    struct error unneeded;

    return read_tables(&reader, file, &unneeded) && profile->runs.count;
}

/* The samples of OpenMP were kept whole, and follow the sums of those before them. */
static void restore_sums(struct reader *reader)
{
    struct profile *profile = reader->profile;
    AUTO_VECTOR sample_list kept = profile->samples;

    profile->samples = (sample_list){0};
    sample_sums_restore(&reader->sums, profile);
    vector_append(&profile->samples, kept.items, kept.count);
}

/* Each block becomes a sample of a few metrics. */
static bool add_heap_weights(struct reader *reader)
{
    __uint128_t total = reader->total_weight;

    vector_each (block, &reader->profile->heap_blocks)
        total +=
            ((__uint128_t)block->size + 1) * MAX(block->sample_weight, block->pilot_weight) * 4;
    return total <= MAX_TOTAL_WEIGHT;
}

bool profile_read(struct profile *profile, struct bytes file, struct error *error)
{
    CLEANUP(reader_deinit) struct reader reader = {.profile = profile};

    if (!read_tables(&reader, file, error))
        return false;
    if (profile->may_sum)
        restore_sums(&reader);
    if (!profile->runs.count || !profile->metrics.count)
        return fail(error, "is damaged: it ends before its first recording begins");
    if (profile->location_frames.count > profile->locations.count ||
        profile->location_loops.count > profile->locations.count)
        return fail(error, "is damaged: it names locations that it does not have");
    if (!add_heap_weights(&reader))
        return fail(error, "is damaged: its weights overflow");
    complete_all_rows(profile);
    return true;
}
