/* The collector for --memory. It keeps the picked blocks that each process holds, and writes a row
 * for each that it revises when the block goes. The metrics are worked out from those rows on
 * reading (analysis/heap.h), so a recording that is cut short has them too. */
#include "base/order.h"
#include "channel/calls.h"
#include "channel/heap_calls.h"
#include "record/collector.h"

#include <sys/param.h>

/* No sum overflows with a block that stands for at most so many bytes. */
#define HEAVIEST_BLOCK ((uint64_t)1 << 48)

struct live_block {
    uint64_t address;
    uint64_t allocated_ns;
    uint32_t id; /* of its row */
    struct heap_block row;
};

typedef VECTOR(struct live_block) block_list;

struct process_heap {
    uint32_t pid;
    block_list blocks;
    struct map block_by_address; /* its index plus one */
    block_list mappings;         /* in order of address */
};

struct heap_collector {
    struct collector collector;
    VECTOR(struct process_heap) heaps;
    struct map heap_by_pid; /* its index plus one */
    uint64_t last_us;
};

static struct output *output_of(const struct heap_collector *heap)
{
    return heap->collector.collection->output;
}

static uint32_t init(struct collector *collector, const struct recorded_event *event)
{
    struct profile *profile = &collector->collection->output->profile;
    uint32_t first = profile_metric(profile, ALLOCATED_METRIC, BYTES_UNIT, 0);

    (void)event;
    profile_metric(profile, ALLOCATIONS_METRIC, EVENT_UNIT, 0);
    profile_metric(profile, PEAK_METRIC, BYTES_UNIT, 0);
    profile_metric(profile, UNFREED_METRIC, BYTES_UNIT, 0);
    for (uint32_t metric = first; metric < profile->metrics.count; metric++)
        profile_edit_metric(profile, metric)->is_of_heap = true;
    return first;
}

static void process_heap_deinit(struct process_heap *process)
{
    vector_deinit(&process->blocks);
    map_deinit(&process->block_by_address);
    vector_deinit(&process->mappings);
}

static void deinit(struct collector *collector)
{
    struct heap_collector *heap = (struct heap_collector *)collector;

    vector_each (process, &heap->heaps)
        process_heap_deinit(process);
    vector_deinit(&heap->heaps);
    map_deinit(&heap->heap_by_pid);
}

/* No two changes get the same time, so that the rows keep their order. */
static uint64_t time_of_change(struct heap_collector *heap, uint64_t time_ns)
{
    heap->last_us = MAX(output_time_us(output_of(heap), time_ns), heap->last_us + 1);
    return heap->last_us;
}

static void begin_row(struct heap_collector *heap, struct live_block *block, uint64_t time_us)
{
    block->row.allocated_us = time_us;
    block->id = output_new_task_row(output_of(heap), TABLE_HEAP_BLOCKS, &block->row);
}

static void end_row(struct heap_collector *heap, struct live_block block, uint64_t time_us,
                    bool was_freed)
{
    block.row.lifetime_us = time_us - block.row.allocated_us;
    block.row.flags |= was_freed ? BLOCK_WAS_FREED : 0;
    output_task_row(output_of(heap), TABLE_HEAP_BLOCKS, block.id, &block.row);
}

static void take_free(struct heap_collector *heap, struct process_heap *process, uint64_t address,
                      uint64_t began_ns, uint64_t time_ns)
{
    uint32_t number = map_get(&process->block_by_address, address);
    struct live_block *block = number ? &process->blocks.items[number - 1] : NULL;

    if (!block || block->allocated_ns > began_ns)
        return;
    end_row(heap, *block, time_of_change(heap, time_ns), true);
    *block = process->blocks.items[--process->blocks.count];
    map_put(&process->block_by_address, block->address, number);
    map_remove(&process->block_by_address, address);
}

static void add_mapping(struct process_heap *process, const struct live_block *mapping)
{
    vector_splice(&process->mappings, vector_count_up_to(&process->mappings, mapping->address), 0,
                  mapping, 1);
}

static void keep_remainder(struct heap_collector *heap, struct process_heap *process,
                           struct live_block mapping, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    mapping.address = start;
    mapping.row.size = end - start;
    mapping.row.flags |= BLOCK_IS_REMAINDER;
    begin_row(heap, &mapping, heap->last_us);
    add_mapping(process, &mapping);
}

/* Gives one of the mappings that it cut, or all zeroes. */
static struct live_block take_unmap(struct heap_collector *heap, struct process_heap *process,
                                    const struct heap_call *call, uint64_t began_ns,
                                    uint64_t time_ns)
{
    uint64_t end = call->address + call->size;
    struct live_block cut = {0};

    for (size_t at = call->size ? vector_count_up_to(&process->mappings, end - 1) : 0; at-- > 0;) {
        struct live_block mapping = process->mappings.items[at];
        uint64_t mapping_end = mapping.address + mapping.row.size;
        if (mapping_end <= call->address)
            break;
        if (mapping.allocated_ns > began_ns)
            continue;
        cut = mapping;
        end_row(heap, mapping, time_of_change(heap, time_ns), true);
        vector_splice(&process->mappings, at, 1, &mapping, 0);
        keep_remainder(heap, process, mapping, end, mapping_end);
        keep_remainder(heap, process, mapping, mapping.address, call->address);
    }
    return cut;
}

static bool is_credible(const struct heap_call *call)
{
    uint64_t weight = MAX(call->sample_weight, call->pilot_weight);

    return weight && call->size <= HEAVIEST_BLOCK / weight && call->address <= INT64_MAX;
}

/* Whatever had the address before has gone, though its going may not have been seen. */
static void take_block(struct heap_collector *heap, struct process_heap *process,
                       struct live_thread *thread, const struct record *record,
                       const struct heap_call *call)
{
    struct live_block block = {.address = call->address,
                               .allocated_ns = record->time_ns,
                               .row = {.size = call->size,
                                       .sample_weight = call->sample_weight,
                                       .pilot_weight = call->pilot_weight,
                                       .thread = thread->row}};

    if (!is_credible(call))
        return;
    tasks_use_row(thread);
    if (call->sample_weight)
        block.row.stack = collect_stack(&heap->collector, thread, record).node;
    if (call->kind == HEAP_ALLOCATE)
        take_free(heap, process, call->address, UINT64_MAX, record->time_ns);
    else
        take_unmap(heap, process, call, UINT64_MAX, record->time_ns);
    begin_row(heap, &block, time_of_change(heap, record->time_ns));
    if (call->kind == HEAP_ALLOCATE)
        map_put(&process->block_by_address, block.address,
                vector_push(&process->blocks, block) + 1);
    else
        add_mapping(process, &block);
}

/* The new mapping is picked if the old one was. */
static void take_remap(struct heap_collector *heap, struct process_heap *process,
                       struct live_thread *thread, const struct record *record,
                       const struct heap_call *call)
{
    struct live_block old = take_unmap(heap, process, call, call->began_ns, record->time_ns);

    take_block(heap, process, thread, record,
               &(struct heap_call){.kind = HEAP_MAP,
                                   .address = call->new_address,
                                   .size = call->new_size,
                                   .sample_weight = old.row.sample_weight,
                                   .pilot_weight = old.row.pilot_weight});
}

static void take_bypassed(struct output *output, struct bytes details)
{
    AUTO_FREE char *name = format_text("%.*s", (int)(details.size - sizeof(struct heap_call)),
                                       (const char *)details.data + sizeof(struct heap_call));
    uint32_t text = profile_string(&output->profile, *name ? name : "the program");

    if (!output_run(output)->unseen_allocator)
        output_run(output)->unseen_allocator = text;
}

static struct process_heap *heap_of(struct heap_collector *heap, uint32_t pid)
{
    uint32_t number = map_get_or_put(&heap->heap_by_pid, pid, heap->heaps.count + 1);

    if (number > heap->heaps.count)
        vector_push(&heap->heaps, {.pid = pid});
    return &heap->heaps.items[number - 1];
}

static void take_call(struct heap_collector *heap, struct live_thread *thread,
                      const struct record *record)
{
    struct bytes details = record->sample->call.details;
    struct heap_call call;

    if (record->sample->call.family != CALLS_HEAP || details.size < sizeof call)
        return;
    memcpy(&call, details.data, sizeof call);
    struct process_heap *process = heap_of(heap, record->pid);
    if (call.kind == HEAP_ALLOCATE || call.kind == HEAP_MAP)
        take_block(heap, process, thread, record, &call);
    else if (call.kind == HEAP_FREE)
        take_free(heap, process, call.address, call.began_ns, record->time_ns);
    else if (call.kind == HEAP_UNMAP)
        take_unmap(heap, process, &call, call.began_ns, record->time_ns);
    else if (call.kind == HEAP_REMAP)
        take_remap(heap, process, thread, record, &call);
    else if (call.kind == HEAP_BYPASSED)
        take_bypassed(output_of(heap), details);
}

/* What a program holds at its end or its exec was never freed. */
static void end_program(struct heap_collector *heap, uint32_t pid, uint64_t time_ns)
{
    uint32_t number = map_get(&heap->heap_by_pid, pid);

    if (!number)
        return;
    struct process_heap *process = &heap->heaps.items[number - 1];
    uint64_t time_us = time_of_change(heap, time_ns);
    vector_each (block, &process->blocks)
        end_row(heap, *block, time_us, false);
    vector_each (mapping, &process->mappings)
        end_row(heap, *mapping, time_us, false);
    process_heap_deinit(process);
    *process = heap->heaps.items[--heap->heaps.count];
    map_put(&heap->heap_by_pid, process->pid, number);
    map_remove(&heap->heap_by_pid, pid);
}

static void observe(struct collector *collector, struct live_thread *thread,
                    const struct record *record)
{
    if (record->kind == RECORD_CALL)
        take_call((struct heap_collector *)collector, thread, record);
    else if (record->kind == RECORD_EXEC)
        end_program((struct heap_collector *)collector, record->pid, record->time_ns);
}

static void settle(struct collector *collector, struct live_thread *thread, uint64_t time_ns,
                   bool closes_row)
{
    const struct live_thread *leader =
        tasks_find(collector->collection->tasks, thread->process->pid);
    bool has_successor = leader && leader->process != thread->process;

    (void)time_ns;
    if (closes_row && !thread->process->running_count && !has_successor)
        end_program((struct heap_collector *)collector, thread->process->pid, thread->end_ns);
}

const struct collector_type heap_collector = {
    .size = sizeof(struct heap_collector),
    .init = init,
    .deinit = deinit,
    .observe = observe,
    .settle = settle,
};
