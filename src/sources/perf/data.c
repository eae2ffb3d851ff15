#include "sources/perf/data.h"

#include "base/order.h"
#include "base/text.h"

#include <sys/param.h>
#include <zstd.h>

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define MAX_EVENTS 1024
#define BUILD_ID_SIZE 20
#define BUILD_ID_HAS_SIZE (1U << 15)
#define INFLATE_STEP MIB
/* What a queued record takes besides its bytes. */
#define RECORD_OVERHEAD 96
/* Stack copies are mostly empty, and are dropped as they are played. */
#define INFLATED_PER_HELD 8

/* The optional parts that follow the records, by their bit in the header. */
enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_RELEASE = 4,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_PROCESSOR = 8,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_HARDWARE_TRACE = 18,
    FEATURE_FOLDER = 24,
};

/* The records that perf itself adds to the kernel's. */
enum {
    RECORD_OF_PERF = 64,            /* the first of them */
    RECORD_ROUND_END = 68,          /* perf has emptied each ring once more */
    RECORD_COMPRESSED = 81,         /* a piece of a zstd stream of other records */
    RECORD_COMPRESSED_ALIGNED = 83, /* the same, after its size, and padded */
};

struct extent {
    uint64_t offset;
    uint64_t size;
};

struct file_header {
    char magic[8];
    uint64_t size;
    uint64_t attribute_size;
    struct extent attributes;
    struct extent records;
    struct extent unused;
    uint64_t features[4];
};

bool is_perf_data(struct bytes file)
{
    return file.size >= strlen(MAGIC) && (!memcmp(file.data, MAGIC, strlen(MAGIC)) ||
                                          !memcmp(file.data, SWAPPED_MAGIC, strlen(MAGIC)));
}

static struct cursor cursor_at(struct bytes file, struct extent extent)
{
    struct cursor cursor = cursor_from(file, extent.offset);

    return cursor_split(&cursor, extent.size);
}

static bool read_attributes(struct perf_data *data, struct bytes file,
                            const struct file_header *header)
{
    struct cursor table = cursor_at(file, header->attributes);

    while (table.left && header->attribute_size > sizeof(struct extent) &&
           data->decoder.layouts.count < MAX_EVENTS) {
        struct perf_layout layout = {.event = data->decoder.layouts.count};
        struct cursor attribute =
            cursor_split(&table, header->attribute_size - sizeof(struct extent));
        struct extent id_list = {0};
        cursor_copy(&attribute, &layout.attribute, MIN(attribute.left, sizeof layout.attribute));
        cursor_copy(&table, &id_list, sizeof id_list);
        vector_push(&data->decoder.layouts, layout);
        vector_push(&data->event_names, "event");
        for (struct cursor ids = cursor_at(file, id_list); ids.left;)
            map_put(&data->decoder.layout_by_id, cursor_u64(&ids), layout.event + 1);
    }
    return data->decoder.layouts.count && !table.failed && !table.left;
}

static const char *read_string(struct cursor *cursor)
{
    struct cursor padded = cursor_split(cursor, cursor_u32(cursor));

    return cursor_text(&padded);
}

static void read_build_ids(struct perf_data *data, struct cursor table)
{
    struct perf_event_header header;

    while (cursor_copy(&table, &header, sizeof header)) {
        struct cursor entry = cursor_split(&table, header.size - sizeof header);
        cursor_u32(&entry); /* a pid */
        struct bytes id = {.data = cursor_take(&entry, BUILD_ID_SIZE), .size = BUILD_ID_SIZE};
        size_t size = (uint8_t)cursor_u32(&entry);
        id.size = header.misc & BUILD_ID_HAS_SIZE ? MIN(size, id.size) : id.size;
        uint32_t path = intern(&data->texts, cursor_text(&entry));
        if (!entry.failed)
            *vector_slot(&data->build_ids, path) = id;
    }
}

/* The profiled command follows a `--`, or else cannot be told from perf's own options. */
static void read_command(struct perf_data *data, struct cursor words)
{
    bool is_command = false;

    for (uint32_t left = cursor_u32(&words); left && !words.failed; left--) {
        const char *word = read_string(&words);
        if (!is_command && strcmp(word, "--") == 0) {
            is_command = true;
            data->command.count = 0;
        } else {
            text_append(&data->command, data->command.count ? " " : "");
            text_append_quoted(&data->command, word);
        }
    }
}

static void read_event_names(struct perf_data *data, struct cursor table)
{
    uint32_t count = cursor_u32(&table);
    uint32_t attribute_size = cursor_u32(&table);

    for (uint32_t i = 0; i < count && i < data->event_names.count && !table.failed; i++) {
        cursor_take(&table, attribute_size);
        uint64_t id_count = cursor_u32(&table);
        data->event_names.items[i] = read_string(&table);
        cursor_take(&table, id_count * sizeof(uint64_t));
    }
}

static bool read_feature(struct perf_data *data, unsigned feature, struct cursor contents,
                         struct error *error)
{
    const char *architecture = feature == FEATURE_ARCHITECTURE ? read_string(&contents) : NULL;

    if (architecture && strcmp(architecture, HOST_CPU == CPU_X86_64 ? "x86_64" : "aarch64") != 0)
        return fail(
            error,
            "was recorded on %s; read it on that kind of CPU, or convert it there with sonde merge",
            architecture);
    if (feature == FEATURE_HARDWARE_TRACE || feature == FEATURE_FOLDER)
        return fail(
            error,
            "is perf.data with a hardware trace or from --threads, which Sonde does not read");
    if (feature == FEATURE_BUILD_ID)
        read_build_ids(data, contents);
    else if (feature == FEATURE_HOSTNAME)
        data->host = read_string(&contents);
    else if (feature == FEATURE_RELEASE)
        data->release = read_string(&contents);
    else if (feature == FEATURE_PROCESSOR)
        data->processor = read_string(&contents);
    else if (feature == FEATURE_COMMAND_LINE)
        read_command(data, contents);
    else if (feature == FEATURE_EVENT_NAMES)
        read_event_names(data, contents);
    return true;
}

bool perf_data_init(struct perf_data *data, struct bytes file, struct error *error)
{
    struct cursor cursor = cursor_from(file, 0);
    struct file_header header = {0};

    *data = (struct perf_data){.host = "", .release = "", .processor = ""};
    interner_init(&data->texts);
    text_append(&data->command, "");
    cursor_copy(&cursor, &header, MIN(file.size, sizeof header));
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return fail(error, "is perf.data from a big-endian machine, which Sonde does not read");
    if (header.size == offsetof(struct file_header, attribute_size))
        return fail(
            error,
            "is perf.data as written to a pipe; make a file of it with: perf inject -i - -o FILE");
    if (!read_attributes(data, file, &header))
        return fail(error, "is damaged perf.data: its list of events is cut short or out of range");
    struct cursor records = cursor_at(file, header.records);
    if (records.failed || !records.left)
        return fail(error, "is damaged perf.data: %s",
                    records.failed ? "it is cut short"
                                   : "it has no records, as when perf is killed");
    data->records = (struct bytes){.data = records.at, .size = records.left};

    struct cursor table = cursor_from(file, header.records.offset + header.records.size);
    for (unsigned feature = 0; feature < 64; feature++) {
        struct extent extent;
        if (!(header.features[0] >> feature & 1))
            continue;
        if (!cursor_copy(&table, &extent, sizeof extent) || cursor_at(file, extent).failed)
            return fail(error, "is damaged perf.data: it is cut short");
        if (!read_feature(data, feature, cursor_at(file, extent), error))
            return false;
    }
    return true;
}

void perf_data_deinit(struct perf_data *data)
{
    perf_decoder_deinit(&data->decoder);
    vector_deinit(&data->event_names);
    vector_deinit(&data->command);
    vector_deinit(&data->build_ids);
    interner_deinit(&data->texts);
}

struct queued {
    uint64_t time_ns; /* the key by which they are sorted */
    struct bytes bytes;
    bool is_copy; /* of an inflated record; the others stay in the file */
};

/* perf writes each CPU's records in turn, a round at a time. Once a round ends, none is still to
 * come from before the end of the round before it. */
struct player {
    struct perf_data *data;
    const struct sink *sink;
    VECTOR(struct queued) queue;
    size_t memory_limit;
    size_t held_size;     /* of the inflated records in the queue */
    size_t inflated_size; /* of all so far */
    uint64_t latest_ns;
    uint64_t latest_of_last_round_ns;
    ZSTD_DStream *inflater;
    byte_vector inflated;
};

static void play_until(struct player *player, uint64_t time_ns)
{
    struct perf_data *data = player->data;

    vector_sort_by_key(&player->queue);
    size_t count = vector_count_up_to(&player->queue, time_ns);
    for (struct queued *queued = player->queue.items; count && queued < player->queue.items + count;
         queued++) {
        struct sample_record sample;
        struct record record;
        if (player->sink && perf_decode(&data->decoder, queued->bytes, &record, &sample)) {
            uint32_t path =
                record.kind == RECORD_MAPPING ? intern(&data->texts, record.mapping.path) : 0;
            if (path && path < data->build_ids.count && !record.mapping.build_id.size)
                record.mapping.build_id = data->build_ids.items[path];
            deliver(player->sink, &record);
        }
        if (queued->is_copy) {
            player->held_size -= queued->bytes.size + RECORD_OVERHEAD;
            free((void *)queued->bytes.data);
        }
    }
    vector_splice(&player->queue, 0, count, NULL, 0);
}

static bool take_records(struct player *player, struct cursor *cursor, bool are_inflated,
                         struct error *error);

/* A record may begin in one compressed record and end in the next. */
static bool inflate(struct player *player, struct cursor compressed, struct error *error)
{
    ZSTD_inBuffer input = {.src = compressed.at, .size = compressed.left};
    ZSTD_outBuffer output;

    if (!player->inflater)
        player->inflater = ZSTD_createDStream();
    do {
        vector_reserve(&player->inflated, player->inflated.count + INFLATE_STEP);
        output = (ZSTD_outBuffer){.dst = player->inflated.items + player->inflated.count,
                                  .size = INFLATE_STEP};
        if (ZSTD_isError(ZSTD_decompressStream(player->inflater, &output, &input)))
            return fail(error, "is damaged perf.data: a compressed record does not decompress");
        player->inflated.count += output.pos;
        struct cursor records = cursor_over(player->inflated.items, player->inflated.count);
        if (!take_records(player, &records, true, error))
            return false;
        vector_splice(&player->inflated, 0, player->inflated.count - records.left, NULL, 0);
    } while (input.pos < input.size || output.pos == output.size);
    return true;
}

static void enqueue(struct player *player, struct bytes bytes, bool is_inflated)
{
    struct queued queued = {.time_ns = perf_record_time(&player->data->decoder, bytes),
                            .bytes = bytes,
                            .is_copy = is_inflated};

    if (is_inflated) {
        queued.bytes.data = copy_bytes(bytes.data, bytes.size);
        player->held_size += bytes.size + RECORD_OVERHEAD;
    }
    player->latest_ns = MAX(player->latest_ns, queued.time_ns);
    vector_push(&player->queue, queued);
}

/* Takes the whole records at the front. */
static bool take_records(struct player *player, struct cursor *cursor, bool are_inflated,
                         struct error *error)
{
    struct perf_event_header header;

    for (struct cursor ahead = *cursor;
         cursor_copy(&ahead, &header, sizeof header) && header.size <= cursor->left;
         ahead = *cursor) {
        if (header.size < sizeof header)
            return fail(error, "is damaged perf.data: a record has an impossible size");
        player->inflated_size += are_inflated ? header.size + RECORD_OVERHEAD : 0;
        if (MAX(player->held_size, player->inflated_size / INFLATED_PER_HELD) >
            player->memory_limit)
            return fail(error, "is perf.data that expands to over " EXPANSION_WORDS);
        struct bytes bytes = {.data = cursor_take(cursor, header.size), .size = header.size};
        struct cursor body = cursor_from(bytes, sizeof header);
        if (header.type == RECORD_ROUND_END) {
            play_until(player, player->latest_of_last_round_ns);
            player->latest_of_last_round_ns = player->latest_ns;
        } else if ((header.type == RECORD_COMPRESSED || header.type == RECORD_COMPRESSED_ALIGNED) &&
                   !are_inflated) {
            if (header.type == RECORD_COMPRESSED_ALIGNED)
                body = cursor_split(&body, cursor_u64(&body));
            if (!inflate(player, body, error))
                return false;
        } else if (header.type < RECORD_OF_PERF) {
            enqueue(player, bytes, are_inflated);
        }
    }
    return true;
}

bool perf_data_play(struct perf_data *data, const struct sink *sink, struct error *error)
{
    struct player player = {
        .data = data, .sink = sink, .memory_limit = expansion_limit(data->records.size)};
    struct cursor cursor = cursor_from(data->records, 0);
    bool is_sound =
        take_records(&player, &cursor, false, error) &&
        (!cursor.left || fail(error, "is damaged perf.data: its last record is cut short"));

    player.sink = is_sound ? sink : NULL;
    play_until(&player, UINT64_MAX);
    vector_deinit(&player.queue);
    vector_deinit(&player.inflated);
    ZSTD_freeDStream(player.inflater);
    return is_sound;
}
