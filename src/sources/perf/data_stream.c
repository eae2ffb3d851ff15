#include "sources/perf/data_stream.h"

#include "base/old_systems.h"
#include "base/order.h"
#include "sources/perf/data_order.h"

#include <sys/param.h>

#define SYMBOL_WAS_REMOVED 1
/* On lost samples: a BPF filter dropped them, as the user asked. */
#define MISC_FILTERED (1U << 15)
/* `perf record --off-cpu` dates its sums from here on, so that they come last. */
#define OFF_CPU_TIME_NS (UINT64_MAX << 32)
#define UNKNOWN_TASK UINT32_MAX

struct player {
    struct perf_data *data;
    struct perf_playback *playback;
    bool is_native;
    bool has_named_idle_task;
    uint64_t latest_ns;
    VECTOR(uint64_t) calls;       /* of the sample at hand */
    VECTOR(uint64_t) last_counts; /* of each counter that samples read */
    struct map counter_by_key;    /* to its index there plus one */
    /* Both are of full rings. perf sums up the second as it ends. */
    uint64_t lost_in_records;
    uint64_t lost_in_totals;
};

static void pass_on(struct player *player, const struct record *record)
{
    deliver(&player->playback->sink, record);
}

/* The CPU has kept the calls that have not returned. The newest of them went to the function that
 * was running, which is all that is known of user mode if the sample fell in the kernel. */
static void use_branch_stack(struct player *player, struct sample_record *sample,
                             struct bytes branches)
{
    const size_t size = sizeof(struct perf_branch_entry);
    const uint8_t *innermost = sample->user_chain.count
                                   ? sample->user_chain.addresses
                                   : branches.data + offsetof(struct perf_branch_entry, to);

    player->calls.count = 0;
    vector_push(&player->calls, leading_u64(innermost, 0, 0));
    for (size_t i = 0; i < branches.size / size; i++)
        vector_push(&player->calls, leading_u64(branches.data, i, size));
    sample->user_chain = (struct call_chain){.addresses = (const uint8_t *)player->calls.items,
                                             .count = player->calls.count,
                                             .is_of_calls = true};
}

static void choose_stack(struct player *player, unsigned mode, struct sample_record *sample,
                         struct bytes branches)
{
    const struct perf_event_attr *attribute =
        &player->data->decoder.layouts.items[sample->event].attribute;
    bool has_calls =
        branches.size && (attribute->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);

    /* The addresses of a guest or a hypervisor are in none of the recorded code. */
    if (mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_KERNEL) {
        *sample = (struct sample_record){.event = sample->event,
                                         .weight = sample->weight,
                                         .in_kernel = mode != PERF_RECORD_MISC_GUEST_USER};
        return;
    }
    player->playback->has_unusable_stacks |= !player->is_native && sample->stack.size;
    if (has_calls && sample->user_chain.count <= 1)
        use_branch_stack(player, sample, branches);
    if (!player->is_native || (!sample->stack.size && sample->user_chain.count > 1)) {
        sample->registers.known = 0;
        sample->stack.size = 0;
    }
}

/* How far a counter has gone since the last sample that read it. */
static uint64_t advance_counter(struct player *player, uint64_t key, uint64_t count)
{
    uint32_t index = map_get_or_put(&player->counter_by_key, key, player->last_counts.count + 1);
    uint64_t *last = vector_slot(&player->last_counts, index - 1);
    uint64_t rise = saturating_sub(count, *last);

    *last = count;
    return rise;
}

/* With :S, one sample reads all of a group's counters, and is a sample of each. */
static void pass_on_counts(struct player *player, const struct record *record,
                           struct sample_record *sample, struct bytes counts)
{
    const struct perf_decoder *decoder = &player->data->decoder;
    const struct perf_event_attr *leader = &decoder->layouts.items[sample->event].attribute;
    uint64_t format = leader->read_format;
    bool is_group = format & PERF_FORMAT_GROUP;
    size_t times_size = sizeof(uint64_t) * (!!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) +
                                            !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING));
    struct cursor cursor = cursor_from(counts, is_group ? sizeof(uint64_t) + times_size : 0);
    /* An inherited counter counts each thread apart, under one ID. */
    uint64_t thread_key = leader->inherit ? pair_key(record->tid, 0) : 0;

    while (cursor.left) {
        uint64_t count = cursor_u64(&cursor);
        cursor_take(&cursor, is_group ? 0 : times_size);
        uint64_t id = cursor_u64(&cursor);
        cursor_take(&cursor, format & PERF_FORMAT_LOST ? sizeof(uint64_t) : 0);
        uint32_t found = map_get(&decoder->layout_by_id, id);
        sample->event = found - 1;
        sample->weight = advance_counter(player, id ^ thread_key, count);
        if (found && sample->weight)
            pass_on(player, record);
    }
}

static void take_sample(struct player *player, struct record *record, struct sample_record *sample,
                        struct bytes counts)
{
    const struct perf_event_attr *attribute =
        &player->data->decoder.layouts.items[sample->event].attribute;

    if (!(attribute->sample_type & PERF_SAMPLE_TID))
        record->pid = record->tid = UNKNOWN_TASK;
    /* A sample during a switch may have the idle task's thread ID and another's process ID. */
    if (!record->tid)
        record->pid = 0;
    if (!record->pid && !player->has_named_idle_task) {
        player->has_named_idle_task = true;
        pass_on(player, &(struct record){.kind = RECORD_NAME,
                                         .time_ns = record->time_ns,
                                         .task.name = "swapper"});
    }
    if (counts.size && (attribute->read_format & PERF_FORMAT_ID))
        pass_on_counts(player, record, sample, counts);
    else
        pass_on(player, record);
}

static void take_mapping(struct player *player, unsigned mode, struct record *record)
{
    struct mapping_record *mapping = &record->mapping;

    if (!mapping->build_id.size)
        mapping->build_id = perf_data_build_id(player->data, mapping->path);
    if (mode == PERF_RECORD_MISC_USER)
        pass_on(player, record);
    else
        player->playback->take_kernel_code(player->playback->sink.context,
                                           &(struct kernel_code){.start = mapping->start,
                                                                 .size = mapping->size,
                                                                 .name = mapping->path,
                                                                 .landmark = mapping->file_offset,
                                                                 .build_id = mapping->build_id});
}

static void take_kernel_symbol(struct player *player, struct cursor body)
{
    struct kernel_code code = {.is_function = true};

    code.start = cursor_u64(&body);
    code.size = cursor_u32(&body);
    cursor_u16(&body); /* its kind */
    bool was_removed = cursor_u16(&body) & SYMBOL_WAS_REMOVED;
    code.name = cursor_text(&body);
    if (!body.failed && !was_removed)
        player->playback->take_kernel_code(player->playback->sink.context, &code);
}

static void pass_on_loss(struct player *player, uint64_t count)
{
    if (count)
        pass_on(player, &(struct record){.kind = RECORD_LOSS, .loss.count = count});
}

/* Those with a time are the kernel's, for samples that the hardware dropped. */
static void take_lost_samples(struct player *player, struct bytes bytes, struct cursor body)
{
    uint64_t count = perf_header_of(bytes).misc & MISC_FILTERED ? 0 : cursor_u32(&body);

    if (perf_record_time(&player->data->decoder, bytes))
        pass_on_loss(player, count);
    else
        player->lost_in_totals += count;
}

/* perf makes up a birth, with no time, for each process that was running. It must take nothing from
 * its parent: its own name and mappings follow. */
static bool is_made_up_birth(const struct record *record, struct bytes bytes)
{
    struct cursor time = cursor_from(bytes, sizeof(struct perf_event_header) + 4 * sizeof(pid_t));

    return record->kind == RECORD_BIRTH && record->pid == record->tid && !cursor_u64(&time);
}

static void take_decoded(struct player *player, struct bytes bytes)
{
    unsigned mode = perf_mode_of(perf_header_of(bytes));
    struct perf_sample_extras extras;
    struct sample_record sample;
    struct record record;

    if (!perf_decode_in_full(&player->data->decoder, bytes, &record, &sample, &extras))
        return;
    if (record.time_ns >= OFF_CPU_TIME_NS)
        record.time_ns = player->latest_ns;
    player->latest_ns = MAX(player->latest_ns, record.time_ns);
    if (record.kind == RECORD_SAMPLE) {
        choose_stack(player, mode, &sample, extras.branches);
        take_sample(player, &record, &sample, extras.counts);
    } else if (record.kind == RECORD_MAPPING) {
        take_mapping(player, mode, &record);
    } else if (record.kind == RECORD_LOSS) {
        player->lost_in_records += (uint32_t)record.loss.count;
    } else if (!is_made_up_birth(&record, bytes)) {
        pass_on(player, &record);
    }
}

static void take(void *context, struct bytes bytes)
{
    struct cursor body = cursor_from(bytes, sizeof(struct perf_event_header));
    uint32_t type = perf_header_of(bytes).type;

    if (type == PERF_RECORD_KSYMBOL)
        take_kernel_symbol(context, body);
    else if (type == PERF_RECORD_LOST_SAMPLES)
        take_lost_samples(context, bytes, body);
    else
        take_decoded(context, bytes);
}

bool perf_data_play(struct perf_data *data, struct perf_playback *playback, struct error *error)
{
    struct player player = {
        .data = data, .playback = playback, .is_native = perf_data_cpu(data) == HOST_CPU};
    bool is_sound =
        perf_data_sort(data, &(struct raw_sink){.take = take, .context = &player}, error);

    pass_on_loss(&player, MAX(player.lost_in_records, player.lost_in_totals));
    vector_deinit(&player.calls);
    vector_deinit(&player.last_counts);
    map_deinit(&player.counter_by_key);
    return is_sound;
}
