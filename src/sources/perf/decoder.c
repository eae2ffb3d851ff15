#include "sources/perf/decoder.h"

#include "base/old_systems.h"
#include "base/order.h"
#include "base/text.h"

#define WORD sizeof(uint64_t)
#define IGNORED UINT8_MAX
/* Of Linux 6.8: a word for each branch follows the branches. */
#define BRANCHES_HAVE_COUNTERS (1U << 19)

/* DWARF's number for each of perf's registers. */
#if defined(__x86_64__)
const uint64_t perf_register_mask = 0xff01ff;
static const uint8_t dwarf_numbers[] = {
    0,       3,       2,       1,       4, 5, 6,  7,  REGISTER_PC, IGNORED, IGNORED, IGNORED,
    IGNORED, IGNORED, IGNORED, IGNORED, 8, 9, 10, 11, 12,          13,      14,      15,
};
#define DWARF_NUMBER(number) ((number) < COUNT_OF(dwarf_numbers) ? dwarf_numbers[number] : IGNORED)
#else
const uint64_t perf_register_mask = ((uint64_t)1 << REGISTER_COUNT) - 1;
#define DWARF_NUMBER(number) ((number) < REGISTER_COUNT ? (number) : IGNORED)
#endif

/* The fields that end every record but a sample. */
#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

void perf_decoder_deinit(struct perf_decoder *decoder)
{
    vector_deinit(&decoder->layouts);
    map_deinit(&decoder->layout_by_id);
}

static size_t size_of_fields(uint64_t fields)
{
    size_t size = 0;

    for (; fields; fields &= fields - 1)
        size += WORD;
    return size;
}

static uint64_t word_at(struct bytes bytes, size_t offset)
{
    struct cursor cursor = cursor_from(bytes, offset);

    return cursor_u64(&cursor);
}

static const struct perf_layout *layout_of(const struct perf_decoder *decoder, struct bytes bytes)
{
    const struct perf_layout *first = decoder->layouts.items;
    uint64_t fields = first->attribute.sample_type;
    bool is_sample = perf_header_of(bytes).type == PERF_RECORD_SAMPLE;
    size_t offset;

    if (fields & PERF_SAMPLE_IDENTIFIER)
        offset = is_sample ? WORD : bytes.size - WORD;
    else if (!(fields & PERF_SAMPLE_ID))
        return first;
    else if (is_sample)
        offset = WORD + size_of_fields(fields & (PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                 PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
    else
        offset =
            bytes.size - WORD - size_of_fields(fields & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    uint32_t found = map_get(&decoder->layout_by_id, word_at(bytes, offset));
    return found ? first + found - 1 : first;
}

static size_t trailer_size(const struct perf_event_attr *attribute)
{
    return attribute->sample_id_all ? size_of_fields(attribute->sample_type & TRAILER_FIELDS) : 0;
}

uint64_t perf_record_time(const struct perf_decoder *decoder, struct bytes bytes)
{
    const struct perf_event_attr *attribute = &layout_of(decoder, bytes)->attribute;
    uint64_t fields = attribute->sample_type;

    if (!(fields & PERF_SAMPLE_TIME))
        return 0;
    if (perf_header_of(bytes).type == PERF_RECORD_SAMPLE)
        return word_at(bytes, WORD + size_of_fields(fields & (PERF_SAMPLE_IDENTIFIER |
                                                              PERF_SAMPLE_IP | PERF_SAMPLE_TID)));
    return word_at(bytes,
                   bytes.size - trailer_size(attribute) + size_of_fields(fields & PERF_SAMPLE_TID));
}

static uint64_t word_if(struct cursor *cursor, uint64_t is_present)
{
    return is_present ? cursor_u64(cursor) : 0;
}

/* Reads the fields from the thread to the CPU, which samples and trailers share. */
static void read_identity(struct cursor *cursor, uint64_t fields, struct record *record)
{
    uint64_t task = word_if(cursor, fields & PERF_SAMPLE_TID);

    record->pid = (uint32_t)task;
    record->tid = (uint32_t)(task >> 32);
    record->time_ns = word_if(cursor, fields & PERF_SAMPLE_TIME);
    cursor_take(cursor, size_of_fields(
                            fields & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    record->cpu = (uint32_t)word_if(cursor, fields & PERF_SAMPLE_CPU);
}

static struct bytes take_items(struct cursor *cursor, uint64_t count, size_t size)
{
    struct cursor items = cursor_split(cursor, count <= UINT16_MAX ? count * size : UINT64_MAX);

    return (struct bytes){.data = items.at, .size = items.left};
}

static struct bytes take_counts(struct cursor *cursor, uint64_t format)
{
    struct bytes counts = {.data = cursor->at, .size = cursor->left};
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;

    cursor_take(cursor, size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                 PERF_FORMAT_TOTAL_TIME_RUNNING)));
    take_items(cursor, count, WORD + size_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
    counts.size -= cursor->left;
    return counts;
}

static struct bytes take_branches(struct cursor *cursor, uint64_t kinds)
{
    uint64_t count = cursor_u64(cursor);

    word_if(cursor, kinds & PERF_SAMPLE_BRANCH_HW_INDEX);
    struct bytes branches = take_items(cursor, count, sizeof(struct perf_branch_entry));
    if (kinds & BRANCHES_HAVE_COUNTERS)
        take_items(cursor, count, WORD);
    return branches;
}

static void read_call_chain(struct cursor *cursor, struct sample_record *sample)
{
    struct call_chain *chain = NULL;

    for (uint64_t left = cursor_u64(cursor); left && !cursor->failed; left--) {
        uint64_t address = cursor_u64(cursor);
        if (address < (uint64_t)PERF_CONTEXT_MAX) {
            if (chain)
                chain->count++;
            continue;
        }
        chain = address == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel_chain : NULL;
        if (address == (uint64_t)PERF_CONTEXT_USER)
            chain = &sample->user_chain;
        if (chain)
            *chain = (struct call_chain){.addresses = cursor->at};
    }
}

static void read_registers(struct cursor *cursor, uint64_t mask, struct registers *registers)
{
    uint64_t abi = cursor_u64(cursor);

    for (; abi != PERF_SAMPLE_REGS_ABI_NONE && mask; mask &= mask - 1) {
        unsigned number = DWARF_NUMBER((unsigned)__builtin_ctzll(mask));
        uint64_t value = cursor_u64(cursor);
        if (number != IGNORED)
            register_set(registers, number, value);
    }
}

static void read_stack(struct cursor *cursor, struct sample_record *sample)
{
    uint64_t room = cursor_u64(cursor);
    const uint8_t *bytes = cursor_take(cursor, room);
    uint64_t filled = word_if(cursor, room);

    sample->stack_address = sample->registers.values[REGISTER_SP];
    sample->stack = (struct bytes){.data = bytes, .size = filled <= room ? filled : 0};
}

static bool decode_sample(const struct perf_layout *layout, struct cursor cursor, uint16_t mode,
                          struct record *record, struct sample_record *sample,
                          struct perf_sample_extras *extras)
{
    const struct perf_event_attr *attribute = &layout->attribute;
    uint64_t fields = attribute->sample_type;

    *sample =
        (struct sample_record){.event = layout->event, .in_kernel = mode != PERF_RECORD_MISC_USER};
    word_if(&cursor, fields & PERF_SAMPLE_IDENTIFIER);
    struct call_chain own_address = {.addresses = cursor.at,
                                     .count = fields & PERF_SAMPLE_IP ? 1 : 0};
    word_if(&cursor, fields & PERF_SAMPLE_IP);
    read_identity(&cursor, fields, record);
    sample->weight = fields & PERF_SAMPLE_PERIOD ? cursor_u64(&cursor) : attribute->sample_period;
    if (fields & PERF_SAMPLE_READ)
        extras->counts = take_counts(&cursor, attribute->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        read_call_chain(&cursor, sample);
    if (fields & PERF_SAMPLE_RAW)
        cursor_take(&cursor, cursor_u32(&cursor));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        extras->branches = take_branches(&cursor, attribute->branch_sample_type);
    if (fields & PERF_SAMPLE_REGS_USER)
        read_registers(&cursor, attribute->sample_regs_user, &sample->registers);
    if (fields & PERF_SAMPLE_STACK_USER)
        read_stack(&cursor, sample);

    struct call_chain *innermost = sample->in_kernel ? &sample->kernel_chain : &sample->user_chain;
    if (!innermost->count)
        *innermost = own_address;
    else if (attribute->precise_ip && own_address.count && !cursor.failed &&
             memcmp(own_address.addresses, innermost->addresses, WORD) != 0)
        sample->event_pc = leading_u64(own_address.addresses, 0, WORD);
    record->kind = RECORD_SAMPLE;
    record->sample = sample;
    return !cursor.failed;
}

static bool decode_mapping(struct perf_event_header header, struct cursor *cursor,
                           struct record *record)
{
    struct mapping_record *mapping = &record->mapping;

    record->pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
    mapping->start = cursor_u64(cursor);
    mapping->size = cursor_u64(cursor);
    mapping->file_offset = cursor_u64(cursor);
    if (header.type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_split(cursor, 3 * WORD);
        if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            size_t size = (uint8_t)cursor_u32(&identity);
            mapping->build_id =
                (struct bytes){.data = identity.at, .size = size <= identity.left ? size : 0};
        } else {
            cursor_u64(&identity); /* the device */
            mapping->inode = cursor_u64(&identity);
        }
        cursor_u64(cursor); /* protection and flags */
    }
    mapping->path = cursor_text(cursor);
    record->kind = RECORD_MAPPING;
    if (starts_with(mapping->path, PAUSE_MARKER))
        record->kind = RECORD_PAUSE;
    else if (starts_with(mapping->path, RESUME_MARKER))
        record->kind = RECORD_RESUME;
    return (perf_mode_of(header) == PERF_RECORD_MISC_USER ||
            perf_mode_of(header) == PERF_RECORD_MISC_KERNEL) &&
           !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
}

static bool decode_body(struct perf_event_header header, struct cursor *cursor,
                        struct record *record)
{
    switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return decode_mapping(header, cursor, record);
    case PERF_RECORD_COMM:
        record->kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME;
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->task.name = cursor_text(cursor);
        return true;
    case PERF_RECORD_EXIT:
        record->kind = RECORD_EXIT;
        record->pid = cursor_u32(cursor);
        cursor_u32(cursor); /* the parent */
        record->tid = cursor_u32(cursor);
        return true;
    case PERF_RECORD_FORK:
        record->kind = RECORD_BIRTH;
        record->pid = cursor_u32(cursor);
        record->parent.pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->parent.tid = cursor_u32(cursor);
        return true;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        record->kind =
            header.misc & PERF_RECORD_MISC_SWITCH_OUT ? RECORD_SWITCH_OUT : RECORD_SWITCH_IN;
        record->was_preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        return true;
    case PERF_RECORD_LOST:
        record->kind = RECORD_LOSS;
        cursor_u64(cursor); /* the event's ID */
        record->loss.count = cursor_u64(cursor);
        return true;
    case PERF_RECORD_THROTTLE:
        record->kind = RECORD_THROTTLE;
        return true;
    default:
        return false;
    }
}

bool perf_decode_in_full(const struct perf_decoder *decoder, struct bytes bytes,
                         struct record *record, struct sample_record *sample,
                         struct perf_sample_extras *extras)
{
    const struct perf_layout *layout = layout_of(decoder, bytes);
    struct perf_event_header header = perf_header_of(bytes);
    struct cursor cursor = cursor_from(bytes, sizeof header);

    memset(record, 0, sizeof *record);
    *extras = (struct perf_sample_extras){0};
    if (header.type == PERF_RECORD_SAMPLE)
        return decode_sample(layout, cursor, perf_mode_of(header), record, sample, extras);

    struct cursor body = cursor_split(&cursor, cursor.left - trailer_size(&layout->attribute));
    read_identity(&cursor, layout->attribute.sample_type & TRAILER_FIELDS, record);
    if (header.type == PERF_RECORD_LOST)
        record->loss.event = layout->event;
    return decode_body(header, &body, record) && !body.failed;
}

bool perf_decode(const struct perf_decoder *decoder, struct bytes bytes, struct record *record,
                 struct sample_record *sample)
{
    struct perf_sample_extras unneeded;

    return perf_decode_in_full(decoder, bytes, record, sample, &unneeded) &&
           (record->kind != RECORD_MAPPING ||
            perf_mode_of(perf_header_of(bytes)) == PERF_RECORD_MISC_USER);
}
