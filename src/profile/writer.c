#include "profile/writer.h"

#include "base/file.h"
#include "base/varint.h"

#include <errno.h>
#include <sys/param.h>
#include <zstd.h>

#define COMPRESSION_LEVEL 1
#define STRING_CHUNK_SIZE (4 * MIB)

struct profile_writer {
    int descriptor;
    int failure; /* an errno */
    const struct profile *profile;
    size_t written[TABLE_COUNT];
    id_vector revised[TABLE_COUNT];
    ZSTD_CCtx *compressor;
    byte_vector column;
    byte_vector chunk;
    byte_vector output;
};

struct profile_writer *profile_writer_create(int descriptor, const struct profile *profile)
{
    struct profile_writer *writer = allocate(1, sizeof *writer);
    struct file_header header = {.version = FILE_VERSION};

    writer->descriptor = descriptor;
    writer->profile = profile;
    writer->compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
        writer->written[table] = schema[table].has_none_row;
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    vector_append(&writer->output, &header, sizeof header);
    return writer;
}

void profile_writer_destroy(struct profile_writer *writer)
{
    if (!writer)
        return;
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
        vector_deinit(&writer->revised[table]);
    ZSTD_freeCCtx(writer->compressor);
    vector_deinit(&writer->column);
    vector_deinit(&writer->chunk);
    vector_deinit(&writer->output);
    free(writer);
}

void profile_writer_revise(struct profile_writer *writer, enum table table, uint32_t row)
{
    id_vector *revised = &writer->revised[table];

    if (row < writer->written[table] && !(revised->count && *vector_last(revised) == row))
        vector_push(revised, row);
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
    header = chunk_header_for(table, payload, size);
    memcpy(output->items + output->count, &header, sizeof header);
    output->count += sizeof header + size;
}

static void write_strings(struct profile_writer *writer)
{
    const text_vector *texts = &writer->profile->strings.texts;

    for (size_t id = writer->written[TABLE_STRINGS]; id < texts->count; id++) {
        const char *text = texts->items[id];
        vector_append(&writer->chunk, text, strnlen(text, MAX_STRING_LENGTH));
        vector_push(&writer->chunk, 0);
        if (writer->chunk.count >= STRING_CHUNK_SIZE || id + 1 == texts->count)
            finish_chunk(writer, TABLE_STRINGS);
    }
    writer->written[TABLE_STRINGS] = texts->count;
}

static void finish_column(struct profile_writer *writer)
{
    append_varint(&writer->chunk, writer->column.count);
    vector_append(&writer->chunk, writer->column.items, writer->column.count);
    writer->column.count = 0;
}

/* Writes the rows `revised[0..count)`, or, without `revised`, appends `count` rows from `first`. */
static void write_rows(struct profile_writer *writer, enum table table, const uint32_t *revised,
                       size_t first, size_t count)
{
    const struct table_schema *layout = &schema[table];
    const char *rows = table_rows(writer->profile, table)->items;

    append_varint(&writer->chunk, count);
    for (size_t i = 0; revised && i < count; i++)
        append_varint(&writer->column, revised[i]);
    finish_column(writer);
    for (size_t c = 0; c < layout->column_count; c++) {
        const struct column *column = &layout->columns[c];
        uint64_t state = 0;
        for (size_t i = 0; i < count; i++) {
            size_t row = revised ? revised[i] : first + i;
            uint64_t value = column_get(column, rows + row * layout->row_size);
            append_varint(&writer->column, column_encode(column->coding, value, row, &state));
        }
        finish_column(writer);
    }
    finish_chunk(writer, table);
}

static void write_table(struct profile_writer *writer, enum table table)
{
    size_t count = table_rows(writer->profile, table)->count;
    id_vector *revised = &writer->revised[table];

    for (size_t first = writer->written[table]; first < count; first += MAX_CHUNK_ROWS)
        write_rows(writer, table, NULL, first, MIN(count - first, MAX_CHUNK_ROWS));
    if (table != TABLE_SAMPLES)
        writer->written[table] = count;
    for (size_t at = 0; at < revised->count; at += MAX_CHUNK_ROWS)
        write_rows(writer, table, revised->items + at, 0, MIN(revised->count - at, MAX_CHUNK_ROWS));
    revised->count = 0;
}

bool profile_writer_flush(struct profile_writer *writer, struct error *error)
{
    /* A run that says it is finished goes last, so that a file cut short never says so. */
    AUTO_VECTOR id_vector revised_runs = writer->revised[TABLE_RUNS];

    writer->revised[TABLE_RUNS] = (id_vector){0};
    write_strings(writer);
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++)
        write_table(writer, table);
    if (revised_runs.count)
        write_rows(writer, TABLE_RUNS, revised_runs.items, 0, revised_runs.count);

    if (!writer->failure &&
        !write_all(writer->descriptor, writer->output.items, writer->output.count))
        writer->failure = errno;
    writer->output.count = 0;
    return !writer->failure || fail(error, "%s", strerror(writer->failure));
}

bool profile_write(int descriptor, const struct profile *profile, struct error *error)
{
    struct profile_writer *writer = profile_writer_create(descriptor, profile);
    AUTO_FREE struct run *runs =
        copy_bytes(profile->runs.items, profile->runs.count * sizeof *runs);
    struct profile unfinished = *profile;

    /* As in a recording, the runs become finished only in the file's last chunk. */
    unfinished.runs.items = runs;
    vector_each (run, &unfinished.runs)
        run->flags &= ~RUN_FINISHED;
    writer->profile = &unfinished;
    profile_writer_flush(writer, error);

    unfinished.runs.items = profile->runs.items;
    unfinished.samples.count = 0;
    for (uint32_t run = 0; run < profile->runs.count; run++)
        profile_writer_revise(writer, TABLE_RUNS, run);
    bool written = profile_writer_flush(writer, error);
    profile_writer_destroy(writer);
    return written;
}
