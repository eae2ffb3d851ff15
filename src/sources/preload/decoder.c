#include "sources/preload/decoder.h"

#include "sources/engine.h"
#include "target/procfs.h"

#include <sys/param.h>

#define EVEN_BALANCE 0x40000000U

bool check_message(const struct channel *channel, uint32_t block, struct checked_message *checked)
{
    struct message *header = &checked->header;

    memcpy(header, channel->blocks[block], sizeof *header);
    header->name[THREAD_NAME_SIZE - 1] = '\0';
    if (!header->blocks || header->blocks > CHANNEL_BLOCKS - block)
        header->blocks = 1;
    struct cursor cursor = cursor_over(channel->blocks[block] + sizeof *header,
                                       header->blocks * CHANNEL_BLOCK_SIZE - sizeof *header);
    for (size_t i = 0; i < COUNT_OF(checked->parts); i++)
        checked->parts[i] =
            (struct bytes){cursor_take(&cursor, header->part_sizes[i]), header->part_sizes[i]};
    return !cursor.failed;
}

static struct record record_for(const struct message *message, enum record_kind kind)
{
    return (struct record){
        .kind = kind, .pid = message->pid, .tid = message->tid, .time = message->time};
}

static struct registers registers_of(const struct message *message)
{
    struct registers registers = {0};

    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&registers, number, (uint64_t)message->registers[signal_context_slot(number)]);
    return registers;
}

static void deliver_sample(const struct checked_message *checked, const struct sink *sink)
{
    const struct message *message = &checked->header;
    struct record record = record_for(message, RECORD_SAMPLE);
    struct sample_record sample = {
        .event = message->event,
        .weight = MIN(message->weight, (uint64_t)1 << 44),
        .registers = registers_of(message),
        .stack_address = message->part_addresses[0],
        .stack = checked->parts[0],
        .far_stack_address = message->part_addresses[1],
        .far_stack = checked->parts[1],
        .in_kernel = message->in_kernel,
        .thread_cpu_time = message->cpu_time,
        .is_first = message->is_first,
    };

    record.sample = &sample;
    deliver(sink, &record);
}

static void deliver_times(const struct message *message, const struct sink *sink)
{
    struct record record = record_for(message, RECORD_THREAD_TIMES);

    record.times.cpu = message->cpu_time;
    record.times.runnable = message->runnable_time;
    deliver(sink, &record);
}

static void deliver_plain(const struct message *message, enum record_kind kind,
                          const struct sink *sink)
{
    struct record record = record_for(message, kind);

    if (kind == RECORD_BIRTH) {
        record.parent.pid = message->other_pid;
        record.parent.tid = message->other_tid;
    } else if (kind == RECORD_NAME) {
        record.task.name = message->name;
    }
    deliver(sink, &record);
}

void deliver_maps_part(const struct checked_message *checked, bool is_from_later,
                       const struct sink *sink)
{
    struct record model = record_for(&checked->header, RECORD_MAPPING);
    AUTO_VECTOR char_vector text = {0};

    if (!checked->parts[1].size)
        return;
    vector_append(&text, checked->parts[1].data, checked->parts[1].size);
    vector_push(&text, '\0');
    model.mapping.only_if_unmapped = is_from_later;
    deliver_maps(text.items, &model, sink);
}

static void adjust_balance(struct preload_decoder *decoder, uint32_t pid, int change)
{
    uint32_t balance = map_get_or_put(&decoder->exec_balance, pid, EVEN_BALANCE) + (uint32_t)change;

    if (balance == EVEN_BALANCE)
        map_remove(&decoder->exec_balance, pid);
    else
        map_put(&decoder->exec_balance, pid, balance);
}

static void deliver_program(struct preload_decoder *decoder, const struct checked_message *checked,
                            const struct sink *sink)
{
    const struct message *message = &checked->header;
    struct record record = record_for(message, RECORD_EXEC);
    AUTO_FREE char *arguments = copy_bytes(checked->parts[0].data, checked->parts[0].size);
    AUTO_VECTOR char_vector command_line = {0};

    join_arguments(arguments, checked->parts[0].size, &command_line);
    record.task.name = message->name;
    record.task.command_line = command_line.items;
    deliver(sink, &record);
    deliver_plain(message, message->is_paused ? RECORD_PAUSE : RECORD_RESUME, sink);
    deliver_maps_part(checked, false, sink);
    adjust_balance(decoder, message->pid, -1);
}

void deliver_message(struct preload_decoder *decoder, const struct checked_message *checked,
                     const struct sink *sink)
{
    const struct message *message = &checked->header;

    if (*message->name && (message->kind == MESSAGE_SAMPLE || message->kind == MESSAGE_THREAD_END ||
                           message->kind == MESSAGE_PROCESS_END))
        deliver_plain(message, RECORD_NAME, sink);
    switch (message->kind) {
    case MESSAGE_PROGRAM:
        deliver_program(decoder, checked, sink);
        break;
    case MESSAGE_BIRTH:
        deliver_plain(message, RECORD_BIRTH, sink);
        break;
    case MESSAGE_SAMPLE:
        deliver_sample(checked, sink);
        break;
    case MESSAGE_TIMES:
        deliver_times(message, sink);
        break;
    case MESSAGE_MAPS:
        deliver_maps_part(checked, false, sink);
        break;
    case MESSAGE_THREAD_END:
    case MESSAGE_PROCESS_END:
        deliver_times(message, sink);
        deliver_plain(
            message, message->kind == MESSAGE_THREAD_END ? RECORD_EXIT : RECORD_PROCESS_EXIT, sink);
        break;
    case MESSAGE_SWITCH:
        deliver_times(message, sink);
        deliver_plain(message, message->is_paused ? RECORD_PAUSE : RECORD_RESUME, sink);
        break;
    case MESSAGE_EXEC_BEGUN:
    case MESSAGE_EXEC_FAILED:
        adjust_balance(decoder, message->other_pid, message->kind == MESSAGE_EXEC_BEGUN ? 1 : -1);
        break;
    default:
        break;
    }
}

void preload_decoder_expect_program(struct preload_decoder *decoder, uint32_t pid)
{
    adjust_balance(decoder, pid, 1);
}

uint32_t preload_decoder_unseen_programs(const struct preload_decoder *decoder)
{
    uint32_t count = 0;

    for (size_t i = 0; i < decoder->exec_balance.capacity; i++)
        count += decoder->exec_balance.entries[i].value > EVEN_BALANCE;
    return count;
}

void preload_decoder_deinit(struct preload_decoder *decoder)
{
    map_deinit(&decoder->exec_balance);
}
