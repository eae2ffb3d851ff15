#include "profile/writer.h"

#include "base/file.h"
#include "base/varint.h"

#include <errno.h>
#include <sys/param.h>
#include <zstd.h>

#define COMPRESSION_LEVEL 1
#define STRING_CHUNK_SIZE (4 * MIB)
#define LARGEST_BACKLOG (16 * MIB)

/* Copies of a table's rows that wait for the next flush. */
struct changes {
    id_vector revised; /* the index of each of the revised rows */
    struct any_vector revised_rows;
    struct any_vector added_rows;
};

struct profile_writer {
    int descriptor;
    int failure; /* an errno */
    struct profile *profile;
    struct changes changes[TABLE_COUNT];
    ZSTD_CCtx *compressor;
    byte_vector column;
    byte_vector chunk;
    byte_vector output;
};

struct profile_writer *profile_writer_create(int descriptor, struct profile *profile)
{
    struct profile_writer *writer = allocate(1, sizeof *writer);
    struct file_header header = {.version = FILE_VERSION};

    writer->descriptor = descriptor;
    writer->profile = profile;
    writer->compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        profile->saved[table].count = schema[table].has_none_row;
        profile->saved[table].changed.count = 0;
    }
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    vector_append(&writer->output, &header, sizeof header);
    return writer;
}

void profile_writer_destroy(struct profile_writer *writer)
{
    if (!writer)
        return;
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        vector_deinit(&writer->changes[table].revised);
        vector_deinit(&writer->changes[table].revised_rows);
        vector_deinit(&writer->changes[table].added_rows);
    }
    ZSTD_freeCCtx(writer->compressor);
    vector_deinit(&writer->column);
    vector_deinit(&writer->chunk);
    vector_deinit(&writer->output);
    free(writer);
}

void profile_writer_put(struct profile_writer *writer, enum table table, uint32_t id,
                        const void *row)
{
    struct changes *changes = &writer->changes[table];
    size_t saved = writer->profile->saved[table].count;
    size_t size = schema[table].row_size;

    if (id >= saved) {
        any_vector_set(&changes->added_rows, id - saved, row, size);
        return;
    }
    if (!changes->revised.count || *vector_last(&changes->revised) != id)
        vector_push(&changes->revised, id);
    any_vector_set(&changes->revised_rows, changes->revised.count - 1, row, size);
}

static void finish_chunk(struct profile_writer *writer, enum table table)
{
    byte_vector *output = &writer->output;
    struct chunk_header header;
    size_t bound = ZSTD_compressBound(writer->chunk.count);

    vector_reserve(output, output->count + sizeof header + bound);
    uint8_t *payload = output->items + output->count + sizeof header;
    size_t size = ZSTD_compress2(writer->compressor, payload, bound, writer->chunk.items,
                                 writer->chunk.count);
    writer->chunk.count = 0;
    if (ZSTD_isError(size)) {
        writer->failure = ENOMEM;
        return;
    }
    header = chunk_header_for(schema[table].number, payload, size);
    memcpy(output->items + output->count, &header, sizeof header);
    output->count += sizeof header + size;
}

static void write_strings(struct profile_writer *writer)
{
    const text_vector *texts = &writer->profile->strings.texts;

    for (size_t id = writer->profile->saved[TABLE_STRINGS].count; id < texts->count; id++) {
        const char *text = texts->items[id];
        vector_append(&writer->chunk, text, strnlen(text, MAX_STRING_LENGTH));
        vector_push(&writer->chunk, 0);
        if (writer->chunk.count >= STRING_CHUNK_SIZE || id + 1 == texts->count)
            finish_chunk(writer, TABLE_STRINGS);
    }
    writer->profile->saved[TABLE_STRINGS].count = texts->count;
}

static void finish_column(struct profile_writer *writer)
{
    append_varint(&writer->chunk, writer->column.count);
    vector_append(&writer->chunk, writer->column.items, writer->column.count);
    writer->column.count = 0;
}

/* The rows have the IDs `revised`, or without those, follow the ones that have been written. */
static void write_chunk(struct profile_writer *writer, enum table table, const char *rows,
                        size_t count, const uint32_t *revised)
{
    const struct table_schema *layout = &schema[table];

    append_varint(&writer->chunk, count);
    for (size_t i = 0; revised && i < count; i++)
        append_varint(&writer->column, revised[i]);
    finish_column(writer);
    vector_reserve(&writer->column, count * LONGEST_VARINT);
    for (size_t c = 0; c < layout->column_count; c++) {
        const struct column column = layout->columns[c];
        uint8_t *end = writer->column.items;
        uint64_t state = 0;
        for (size_t i = 0, first = writer->profile->saved[table].count; i < count; i++) {
            uint64_t value = column_get(&column, rows + i * layout->row_size);
            end = put_varint(
                end, column_encode(column.coding, value, revised ? revised[i] : first + i, &state));
        }
        writer->column.count = (size_t)(end - writer->column.items);
        finish_column(writer);
    }
    finish_chunk(writer, table);
    writer->profile->saved[table].count += revised || table == TABLE_SAMPLES ? 0 : count;
}

static void write_rows(struct profile_writer *writer, enum table table,
                       const struct any_vector *rows, size_t first, const uint32_t *revised)
{
    for (size_t at = first; at < rows->count; at += MAX_CHUNK_ROWS)
        write_chunk(writer, table, rows->items + at * schema[table].row_size,
                    MIN(rows->count - at, MAX_CHUNK_ROWS), revised ? revised + at : NULL);
}

static void write_added_rows(struct profile_writer *writer, enum table table)
{
    write_rows(writer, table, &writer->changes[table].added_rows, 0, NULL);
    writer->changes[table].added_rows.count = 0;
}

static void write_revised_rows(struct profile_writer *writer, enum table table)
{
    struct changes *changes = &writer->changes[table];
    id_vector *changed = &writer->profile->saved[table].changed;
    const char *held_rows = table_rows(writer->profile, table)->items;

    vector_each (id, changed)
        profile_writer_put(writer, table, *id, held_rows + *id * schema[table].row_size);
    changed->count = 0;
    write_rows(writer, table, &changes->revised_rows, 0, changes->revised.items);
    changes->revised.count = 0;
    changes->revised_rows.count = 0;
}

/* What a full disk refuses is kept and offered again, since room may be made meanwhile. */
static bool write_output(struct profile_writer *writer, struct error *error)
{
    byte_vector *output = &writer->output;
    size_t written =
        writer->failure ? 0 : write_most(writer->descriptor, output->items, output->count);
    int cause = writer->failure ? writer->failure : written < output->count ? errno : 0;

    vector_splice(output, 0, written, NULL, 0);
    if (writer->failure || output->count > LARGEST_BACKLOG) {
        writer->failure = cause;
        output->count = 0;
    }
    return !cause || fail(error, "%s", strerror(cause));
}

/* Only the last chunk says that the runs are finished, so that a file cut short never does. */
static void write_new_runs(struct profile_writer *writer)
{
    struct profile *profile = writer->profile;

    for (uint32_t id = writer->profile->saved[TABLE_RUNS].count; id < profile->runs.count; id++) {
        struct run run = profile->runs.items[id];
        run.flags &= ~RUN_FINISHED;
        profile_writer_put(writer, TABLE_RUNS, id, &run);
    }
    write_added_rows(writer, TABLE_RUNS);
}

static void write_changes(struct profile_writer *writer)
{
    write_strings(writer);
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        if (table == TABLE_RUNS) {
            write_new_runs(writer);
            continue;
        }
        write_rows(writer, table, table_rows(writer->profile, table),
                   writer->profile->saved[table].count, NULL);
        write_added_rows(writer, table);
        write_revised_rows(writer, table);
    }
}

bool profile_writer_flush(struct profile_writer *writer, struct error *error)
{
    write_changes(writer);
    write_revised_rows(writer, TABLE_RUNS);
    return write_output(writer, error);
}

bool profile_writer_finish(struct profile_writer *writer, struct error *error)
{
    write_changes(writer);
    for (uint32_t run = 0; run < writer->profile->runs.count; run++)
        profile_edit_run(writer->profile, run);
    write_revised_rows(writer, TABLE_RUNS);
    return write_output(writer, error);
}

bool profile_write(int descriptor, struct profile *profile, struct error *error)
{
    struct profile_writer *writer = profile_writer_create(descriptor, profile);
    bool written = profile_writer_finish(writer, error);

    profile_writer_destroy(writer);
    return written;
}
