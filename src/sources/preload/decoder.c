#include "sources/preload/decoder.h"

#include "target/procfs.h"

#include <stdio.h>
#include <sys/param.h>

/* No sum of weights overflows with this as the most. */
#define HEAVIEST_SAMPLE ((uint64_t)1 << 44)

bool check_message(const struct channel *channel, enum pool pool, uint32_t block,
                   struct checked_message *checked)
{
    const struct pool_shape *shape = &pool_shapes[pool];
    const struct message *shared = message_at(channel, pool, block);
    struct message *header = &checked->header;

    memcpy(header, shared, sizeof *header);
    header->name[THREAD_NAME_SIZE - 1] = '\0';
    if (!header->block_count || header->block_count > shape->block_count - block)
        header->block_count = 1;
    struct cursor cursor = cursor_over(message_payload(shared),
                                       header->block_count * shape->block_size - sizeof *header);
    for (size_t i = 0; i < MESSAGE_PARTS; i++)
        checked->parts[i] = (struct bytes){.data = cursor_take(&cursor, header->part_sizes[i]),
                                           .size = header->part_sizes[i]};
    return !cursor.failed;
}

static struct record record_for(const struct message *message, enum record_kind kind)
{
    return (struct record){
        .kind = kind, .pid = message->pid, .tid = message->tid, .time_ns = message->time_ns};
}

char *message_text(struct bytes part)
{
    char *text = allocate(part.size + 1, 1);

    return memcpy(text, part.data, part.size);
}

void deliver_sample(struct python_decoder *python, const struct checked_message *checked,
                    enum record_kind kind, const struct sink *sink)
{
    const struct message *message = &checked->header;
    struct record record = record_for(message, kind);
    saved_registers saved;
    struct sample_record sample = {
        .event = message->sample.event,
        .weight = MIN(message->sample.weight, HEAVIEST_SAMPLE),
        .stack_address = message->sample.stack_addresses[0],
        .stack = checked->parts[1],
        .far_stack_address = message->sample.stack_addresses[1],
        .far_stack = checked->parts[2],
        .python = python_decoder_stack(python, checked->parts[PYTHON_PART]),
        .in_kernel = message->sample.in_kernel,
        .thread_cpu_ns = message->cpu_time_ns,
        .is_first = message->sample.is_first,
    };

    if (checked->parts[0].size < sizeof saved)
        return;
    if (kind == RECORD_CALL) {
        sample.call.family = message->sample.event;
        sample.call.details = (struct bytes){.data = checked->parts[0].data + sizeof saved,
                                             .size = checked->parts[0].size - sizeof saved};
        sample.call.has_stack = true;
    }
    memcpy(saved, checked->parts[0].data, sizeof saved);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&sample.registers, number, (uint64_t)saved[signal_context_slot(number)]);
    record.sample = &sample;
    deliver(sink, &record);
}

static void deliver_call_note(const struct checked_message *checked, const struct sink *sink)
{
    struct record record = record_for(&checked->header, RECORD_CALL);
    struct sample_record sample = {
        .call = {.family = checked->header.sample.event, .details = checked->parts[0]}};

    record.sample = &sample;
    deliver(sink, &record);
}

static void deliver_times(const struct message *message, uint64_t runnable_ns,
                          const struct sink *sink)
{
    struct record record = record_for(message, RECORD_THREAD_TIMES);

    record.times.cpu_ns = message->cpu_time_ns;
    /* No thread is older than the clock. */
    record.times.runnable_ns = MIN(runnable_ns, message->time_ns);
    deliver(sink, &record);
}

static void deliver_plain(const struct message *message, enum record_kind kind,
                          const struct sink *sink)
{
    struct record record = record_for(message, kind);

    deliver(sink, &record);
}

static void deliver_name(const struct message *message, const struct sink *sink)
{
    struct record record = record_for(message, RECORD_NAME);

    record.task.name = message->name;
    if (*message->name)
        deliver(sink, &record);
}

void deliver_mappings(const struct checked_message *checked, bool is_from_later,
                      const struct sink *sink)
{
    const struct message *message = &checked->header;
    bool is_list = message->kind == MESSAGE_MAPS || message->kind == MESSAGE_PROGRAM;
    struct record record = record_for(message, RECORD_MAPPING);
    AUTO_FREE char *text = message_text(checked->parts[is_list ? 1 : 0]);

    record.mapping.only_if_unmapped = is_from_later;
    if (is_list) {
        if (*text)
            deliver_maps(text, &record, sink);
        return;
    }
    record.kind = message->kind == MESSAGE_LOADED ? RECORD_MAPPING : RECORD_UNMAPPING;
    record.mapping.start = message->code.start;
    record.mapping.size = message->code.size;
    record.mapping.file_offset = message->code.file_offset;
    record.mapping.inode = message->code.inode;
    record.mapping.path = text;
    deliver(sink, &record);
}

/* Only a process that has announced an exec goes on. Any other, such as the child of a vfork or of
 * posix_spawn, is new, even if its ID is not. */
static void take_program(struct roster *roster, const struct checked_message *checked,
                         const struct sink *sink)
{
    const struct message *message = &checked->header;
    struct roster_process *process = roster_find(roster, message->pid);
    AUTO_FREE char *arguments = message_text(checked->parts[0]);
    AUTO_VECTOR char_vector command_line = {0};
    bool goes_on = process && (process->is_only_from_proc ||
                               (process->state == PROCESS_STARTING && !process->cause));

    if (!goes_on)
        process = roster_add(roster, message->pid, message->parent.pid, message->time_ns, sink);
    process->state = PROCESS_SAMPLED;
    process->is_only_from_proc = false;
    join_arguments(arguments, checked->parts[0].size, &command_line);
    roster_deliver_exec(process, message->name, command_line.items, message->time_ns, sink);
    deliver_plain(message, message->is_paused ? RECORD_PAUSE : RECORD_RESUME, sink);
    deliver_mappings(checked, false, sink);
}

static void take_birth(struct roster *roster, const struct message *message,
                       const struct sink *sink)
{
    struct roster_process *process = roster_find(roster, message->pid);
    struct record record = record_for(message, RECORD_BIRTH);
    bool is_new = true;

    if (message->parent.pid != message->pid) {
        if (!process || !process->is_only_from_proc)
            process = roster_add(roster, message->pid, message->parent.pid, message->time_ns, sink);
        is_new = !process->is_in_stream;
        process->is_in_stream = true;
        process->is_only_from_proc = false;
        process->state = PROCESS_SAMPLED;
    }
    if (process && !roster_add_thread(process, message->tid))
        is_new = false;
    record.parent.pid = message->parent.pid;
    record.parent.tid = message->parent.tid;
    if (is_new)
        deliver(sink, &record);
    deliver_name(message, sink);
}

static void take_exec(struct roster *roster, const struct checked_message *checked,
                      const struct sink *sink)
{
    const struct message *message = &checked->header;
    uint32_t pid = message->exec.pid;
    struct roster_process *process = roster_find(roster, pid);
    enum skip_cause cause = message->exec.cause % SKIP_CAUSE_COUNT;
    AUTO_FREE char *name = message_text(checked->parts[0]);

    /* `system` does not tell which process its shell is. */
    if (!pid) {
        roster_list_unsampled(roster, 0, name, cause);
        return;
    }
    if (!process || (pid != message->pid && !process->is_only_from_proc))
        process = roster_add(roster, pid, message->pid, message->time_ns, sink);
    process->state = PROCESS_STARTING;
    process->is_only_from_proc = false;
    process->exec_time_ns = message->time_ns;
    process->caller_tid = pid == message->pid ? message->tid : 0;
    process->cause = cause;
    snprintf(process->name, sizeof process->name, "%s", name);
}

static void take_failed_exec(struct roster *roster, const struct message *message)
{
    struct roster_process *process = roster_find(roster, message->exec.pid);

    if (process) {
        process->is_only_from_proc = process->pid != message->pid;
        process->state = process->is_only_from_proc ? PROCESS_GLIMPSED : PROCESS_SAMPLED;
        process->caller_tid = 0;
    }
}

static void take_giving_up(struct roster *roster, const struct message *message)
{
    struct roster_process *process = roster_find(roster, message->pid);
    enum skip_cause cause = message->exec.cause % SKIP_CAUSE_COUNT;

    if (cause == SKIP_SANDBOXED && process) {
        process->state = PROCESS_UNSAMPLED;
        process->cause = cause;
        snprintf(process->name, sizeof process->name, "%s", message->name);
    } else {
        roster_list_unsampled(roster, message->pid, message->name, cause);
    }
}

static void take_end(struct roster_process *process, const struct message *message,
                     const struct sink *sink)
{
    bool is_whole = message->kind == MESSAGE_PROCESS_END;

    deliver_name(message, sink);
    deliver_times(message, message->runnable_ns, sink);
    deliver_plain(message, is_whole ? RECORD_PROCESS_EXIT : RECORD_EXIT, sink);
    if (process && is_whole)
        process->state = PROCESS_ENDED;
    else if (process)
        map_remove(&process->threads, message->tid);
}

void deliver_inside_view(struct python_decoder *python, const struct checked_message *checked,
                         const struct sink *sink)
{
    switch (checked->header.kind) {
    case MESSAGE_CALL:
        deliver_sample(python, checked, RECORD_CALL, sink);
        break;
    case MESSAGE_PYTHON_REFUSAL:
        deliver_python_refusal(&checked->header, checked->parts[0], sink);
        break;
    case MESSAGE_PYTHON_CODE:
        python_decoder_add_code(python, checked->parts);
        break;
    case MESSAGE_CALL_NOTE:
        deliver_call_note(checked, sink);
        break;
    default:
        break;
    }
}

void deliver_message(struct roster *roster, const struct checked_message *checked,
                     const struct sink *sink)
{
    const struct message *message = &checked->header;
    struct roster_process *process = roster_find(roster, message->pid);

    if (process)
        process->was_heard = true;
    switch (message->kind) {
    case MESSAGE_PROGRAM:
        take_program(roster, checked, sink);
        break;
    case MESSAGE_MAPS:
    case MESSAGE_LOADED:
    case MESSAGE_UNLOADED:
        deliver_mappings(checked, false, sink);
        break;
    case MESSAGE_SAMPLE:
        if (process && process->strays.count)
            roster_add_thread(process, message->tid);
        deliver_name(message, sink);
        deliver_sample(&roster->python, checked, RECORD_SAMPLE, sink);
        break;
    case MESSAGE_TIMES:
        deliver_times(message, 0, sink);
        break;
    case MESSAGE_BIRTH:
        take_birth(roster, message, sink);
        break;
    case MESSAGE_NAME:
        /* A thread that is named before it has started will bring the name with it. */
        if (process && roster_has_in_stream(process, message->tid))
            deliver_name(message, sink);
        break;
    case MESSAGE_THREAD_END:
    case MESSAGE_PROCESS_END:
        take_end(process, message, sink);
        break;
    case MESSAGE_SWITCH:
        deliver_times(message, 0, sink);
        deliver_plain(message, message->is_paused ? RECORD_PAUSE : RECORD_RESUME, sink);
        break;
    case MESSAGE_EXEC:
        take_exec(roster, checked, sink);
        break;
    case MESSAGE_EXEC_FAILED:
        take_failed_exec(roster, message);
        break;
    case MESSAGE_GIVING_UP:
        take_giving_up(roster, message);
        break;
    default:
        deliver_inside_view(&roster->python, checked, sink);
        break;
    }
}
