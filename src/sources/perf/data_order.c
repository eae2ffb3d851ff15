#include "sources/perf/data_order.h"

#include "base/order.h"

#include <sys/param.h>
#include <zstd.h>

#define INFLATE_STEP MIB
/* What a queued record takes besides its bytes. */
#define RECORD_OVERHEAD 96
/* Stack copies are mostly empty, and are dropped as they are played. */
#define INFLATED_PER_HELD 8
/* Far above the types that the kernel and perf have given out, and below any text. */
#define LAST_LIKELY_TYPE 0xffff

struct queued {
    uint64_t time_ns; /* the key by which they are sorted */
    const uint8_t *bytes;
    uint16_t size;
    bool is_copy; /* of an inflated record; the others stay in the file */
};

/* perf writes each CPU's records in turn, a round at a time. Once a round ends, none is still to
 * come from before the end of the round before it. The files of --threads have no common rounds. */
struct sorter {
    const struct perf_data *data;
    const struct raw_sink *sink; /* NULL to drop the records */
    VECTOR(struct queued) queue;
    bool has_times;
    size_t memory_limit;
    size_t held_size;     /* of the inflated records in the queue */
    size_t inflated_size; /* of all so far */
    uint64_t latest_ns;
    uint64_t latest_of_last_round_ns;
    ZSTD_DStream *inflater;
    byte_vector inflated;
};

static void play_until(struct sorter *sorter, uint64_t time_ns)
{
    vector_sort_by_key(&sorter->queue);
    size_t count = vector_count_up_to(&sorter->queue, time_ns);
    for (size_t i = 0; i < count; i++) {
        const struct queued *queued = &sorter->queue.items[i];
        if (sorter->sink)
            sorter->sink->take(sorter->sink->context,
                               (struct bytes){.data = queued->bytes, .size = queued->size});
        if (queued->is_copy) {
            sorter->held_size -= queued->size + RECORD_OVERHEAD;
            free((void *)queued->bytes);
        }
    }
    vector_splice(&sorter->queue, 0, count, NULL, 0);
}

static void take_plain_record(struct sorter *sorter, struct bytes record, bool is_inflated)
{
    uint32_t type = perf_header_of(record).type;

    if (type == RECORD_ROUND_END && !sorter->data->is_in_folder) {
        play_until(sorter, sorter->latest_of_last_round_ns);
        sorter->latest_of_last_round_ns = sorter->latest_ns;
    }
    if (type >= RECORD_OF_PERF)
        return;
    uint64_t time_ns = sorter->has_times ? perf_record_time(&sorter->data->decoder, record) : 0;
    sorter->latest_ns = MAX(sorter->latest_ns, time_ns);
    sorter->held_size += is_inflated ? record.size + RECORD_OVERHEAD : 0;
    vector_push(&sorter->queue,
                {.time_ns = time_ns,
                 .bytes = is_inflated ? copy_bytes(record.data, record.size) : record.data,
                 .size = (uint16_t)record.size,
                 .is_copy = is_inflated});
}

/* A record may begin in one compressed record and end in the next. */
static bool take_inflated_records(struct sorter *sorter, struct error *error)
{
    struct cursor records = cursor_over(sorter->inflated.items, sorter->inflated.count);

    for (struct bytes record; perf_next_record(&records, &record);)
        take_plain_record(sorter, record, true);
    size_t taken = sorter->inflated.count - records.left;
    vector_splice(&sorter->inflated, 0, taken, NULL, 0);
    sorter->inflated_size += taken;
    if (MAX(sorter->held_size, sorter->inflated_size / INFLATED_PER_HELD) > sorter->memory_limit)
        return fail(error, "is perf.data that expands to over " EXPANSION_WORDS);
    return (!records.failed && records.left <= UINT16_MAX) ||
           fail(error, DAMAGED_PERF_DATA "a compressed record has an impossible size");
}

static bool inflate(struct sorter *sorter, struct cursor compressed, struct error *error)
{
    ZSTD_inBuffer input = {.src = compressed.at, .size = compressed.left};
    ZSTD_outBuffer output;

    if (!sorter->inflater)
        sorter->inflater = ZSTD_createDStream();
    do {
        vector_reserve(&sorter->inflated, sorter->inflated.count + INFLATE_STEP);
        output = (ZSTD_outBuffer){.dst = sorter->inflated.items + sorter->inflated.count,
                                  .size = INFLATE_STEP};
        if (ZSTD_isError(ZSTD_decompressStream(sorter->inflater, &output, &input)))
            return fail(error, DAMAGED_PERF_DATA "a compressed record does not decompress");
        sorter->inflated.count += output.pos;
        if (!take_inflated_records(sorter, error))
            return false;
    } while (input.pos < input.size || output.pos == output.size);
    return true;
}

/* Each part has a compressed stream of its own. */
static bool take_part(struct sorter *sorter, struct cursor *records, struct error *error)
{
    struct bytes record;

    sorter->inflated.count = 0;
    if (sorter->inflater)
        ZSTD_DCtx_reset(sorter->inflater, ZSTD_reset_session_only);
    while (perf_next_record(records, &record)) {
        struct cursor body = cursor_from(record, sizeof(struct perf_event_header));
        uint32_t type = perf_header_of(record).type;
        if (type > LAST_LIKELY_TYPE)
            return fail(error, DAMAGED_PERF_DATA "something else is among its records");
        if (type == RECORD_COMPRESSED_ALIGNED)
            body = cursor_split(&body, cursor_u64(&body));
        if (type != RECORD_COMPRESSED && type != RECORD_COMPRESSED_ALIGNED)
            take_plain_record(sorter, record, false);
        else if (!inflate(sorter, body, error))
            return false;
    }
    return !records->failed || fail(error, DAMAGED_PERF_DATA "a record has an impossible size");
}

bool perf_data_sort(struct perf_data *data, const struct raw_sink *sink, struct error *error)
{
    /* Where only samples have times, the file's order is the better one. */
    struct sorter sorter = {.data = data,
                            .sink = sink,
                            .has_times = data->decoder.layouts.items[0].attribute.sample_id_all};
    bool is_sound = true;
    size_t size = 0;

    vector_each (part, &data->parts)
        size += part->size;
    sorter.memory_limit = expansion_limit(size);
    for (size_t i = 0; is_sound && i < data->parts.count; i++) {
        struct cursor records = cursor_from(data->parts.items[i], 0);
        is_sound = take_part(&sorter, &records, error);
        data->is_unfinished |= records.left != 0;
    }
    sorter.sink = is_sound ? sink : NULL;
    play_until(&sorter, UINT64_MAX);
    vector_deinit(&sorter.queue);
    vector_deinit(&sorter.inflated);
    ZSTD_freeDStream(sorter.inflater);
    return is_sound;
}
