#include "record/stack_walker.h"

#include "target/procfs.h"
#include "unwind/cpu.h"
#include "unwind/precise.h"

#define LIVE_READ_SIZE (64 * KIB)
#define MAX_LIVE_READS 256

void stack_walker_deinit(struct stack_walker *walker)
{
    unwinder_deinit(&walker->unwinder);
    vector_deinit(&walker->live_bytes);
}

static void look_for_mappings(const struct stack_walker *walker, const struct live_thread *thread)
{
    const struct mapping_finder *finder = &walker->mapping_finder;

    if (finder->find)
        finder->find(finder->context, thread->process->pid, thread->tid);
}

typedef void walk_function(struct unwinder *unwinder, code_map *code, const void *input);

/* Walks again each time that a walk stops at code which can be loaded or found. */
static void walk_to_end(struct stack_walker *walker, struct live_thread *thread,
                        walk_function *walk, const void *input)
{
    struct unwinder *unwinder = &walker->unwinder;
    struct address_space *space = &thread->process->space;
    bool has_looked = false;

    if (space->is_doubtful && walker->mapping_finder.find) {
        space->is_doubtful = false;
        if (process_cpu_time((pid_t)space->pid))
            address_space_forget_mappings(space);
        look_for_mappings(walker, thread);
    }
    for (;;) {
        walk(unwinder, &space->code, input);
        if (unwinder->unloaded) {
            address_space_load_range(walker->locations->modules, space, thread->tid,
                                     unwinder->unloaded);
        } else if (unwinder->stop == STOP_UNKNOWN_CODE && !has_looked) {
            look_for_mappings(walker, thread);
            has_looked = true;
        } else {
            return;
        }
    }
}

struct walk_input {
    const struct registers *registers;
    struct stack_memory *memory;
};

static void walk_memory(struct unwinder *unwinder, code_map *code, const void *input)
{
    const struct walk_input *walk = input;

    unwind(unwinder, code, walk->registers, walk->memory);
}

static void walk_chain(struct unwinder *unwinder, code_map *code, const void *input)
{
    const struct call_chain *chain = input;

    unwind_from_chain(unwinder, code, chain->addresses, chain->count, chain->is_of_calls);
}

static struct stack_memory memory_of(const struct sample_record *sample)
{
    return (struct stack_memory){
        .near = {.address = sample->stack_address, .bytes = sample->stack},
        .far = {.address = sample->far_stack_address, .bytes = sample->far_stack}};
}

static void walk_precise(struct unwinder *unwinder, code_map *code, const void *input)
{
    const struct sample_record *sample = input;
    const struct call_chain *chain = &sample->user_chain;
    struct stack_memory memory = memory_of(sample);

    if (sample->stack.size)
        unwind_precise(unwinder, code, &sample->registers, leading_u64(chain->addresses, 0, 0),
                       &memory);
    else
        unwind_precise_chain(unwinder, code, sample->event_pc, chain->addresses, chain->count);
}

static enum quality quality_of(const struct unwinder *unwinder)
{
    switch (unwinder->stop) {
    case STOP_THREAD_ENTRY:
    case STOP_FIBER_ENTRY:
        return unwinder->is_inferred ? QUALITY_INFERRED : QUALITY_COMPLETE;
    case STOP_STACK_CUT:
        return QUALITY_STACK_CUT;
    case STOP_UNKNOWN_CODE:
        return QUALITY_UNKNOWN_CODE;
    case STOP_BAD_FRAME:
        return QUALITY_BAD_FRAME;
    case STOP_UNKNOWN_REGISTER:
        return QUALITY_UNKNOWN_REGISTER;
    default:
        return QUALITY_NO_RULE;
    }
}

/* A thread asleep in a leaf function has its return address in a register that /proc does not show.
 * Its caller's frame record is at sp, though, and if the chain from there is all calls up to the
 * thread's entry, only that one caller is missing. */
static bool walk_past_link_register(struct stack_walker *walker, struct live_thread *thread,
                                    const struct sample_record *sample)
{
    AUTO_VECTOR VECTOR(uint64_t) addresses = {0};
    struct stack_copy stack = memory_of(sample).near;
    uint64_t record = sample->registers.values[REGISTER_SP];
    uint64_t next = 0;
    uint64_t address;

    vector_push(&addresses, sample->registers.values[REGISTER_PC]);
    for (; stack_copy_read(&stack, record, &next) &&
           stack_copy_read(&stack, record + sizeof next, &address);
         record = next) {
        vector_push(&addresses, cpu_code_address(address));
        if (next <= record)
            break;
    }
    struct call_chain chain = {.addresses = (const uint8_t *)addresses.items,
                               .count = addresses.count};
    walk_to_end(walker, thread, walk_chain, &chain);
    if (walker->unwinder.stop != STOP_THREAD_ENTRY)
        walker->unwinder.frames.count = 1;
    walker->unwinder.stop = STOP_UNKNOWN_REGISTER;
    return walker->unwinder.frames.count > 1;
}

static void walk_from_registers(struct stack_walker *walker, struct live_thread *thread,
                                const struct sample_record *sample, struct stack_memory *memory)
{
    struct walk_input input = {.registers = &sample->registers, .memory = memory};

    walk_to_end(walker, thread, walk_memory, &input);
}

static struct outer_frames outer_frames_of_walk(struct stack_walker *walker,
                                                struct live_thread *thread, uint64_t time_ns)
{
    const struct unwinder *unwinder = &walker->unwinder;
    struct outer_frames outer = {0};

    if (unwinder->stop != STOP_THREAD_ENTRY)
        return outer;
    for (size_t i = unwinder->frames.count; i-- > 0 && outer.depth < MAX_OUTER_FRAMES;) {
        const struct unwound_frame *frame = &unwinder->frames.items[i];
        uint32_t location = location_of_frame(walker->locations, &thread->process->space,
                                              thread->tid, frame, time_ns);
        if (location)
            outer.frames[outer.depth++] =
                (struct code_location){.module = frame->range->owner, .location = location};
    }
    return outer;
}

static uint32_t marker_location(const struct stack_walker *walker, enum marker marker)
{
    return profile_marker_location(&walker->locations->output->profile, marker);
}

static void append_frames_of_walk(struct stack_walker *walker, struct live_thread *thread,
                                  uint64_t time_ns, id_vector *locations)
{
    const struct unwinder *unwinder = &walker->unwinder;

    for (size_t i = unwinder->frames.count; i-- > 0;) {
        const struct unwound_frame *frame = &unwinder->frames.items[i];
        uint32_t location = location_of_frame(walker->locations, &thread->process->space,
                                              thread->tid, frame, time_ns);
        if (frame->may_skip_callers && i + 1 < unwinder->frames.count)
            vector_push(locations, marker_location(walker, MARKER_FRAMES_OMITTED));
        if (location)
            vector_push(locations, location);
    }
}

static void unwind_user_mode(struct stack_walker *walker, struct live_thread *thread,
                             const struct record *record, struct stack *stack)
{
    const struct sample_record *sample = record->sample;
    const struct unwinder *unwinder = &walker->unwinder;
    struct stack_memory memory = memory_of(sample);
    bool has_registers = register_is_known(&sample->registers, REGISTER_PC) &&
                         register_is_known(&sample->registers, REGISTER_SP);

    unwinder_prefetch(unwinder, &memory.near);
    if (sample->event_pc && !sample->in_kernel && !sample->user_chain.is_of_calls)
        walk_to_end(walker, thread, walk_precise, sample);
    else if (has_registers)
        walk_from_registers(walker, thread, sample, &memory);
    else
        walk_to_end(walker, thread, walk_chain, &sample->user_chain);
    bool lacks_one_caller = cpu.has_link_register && unwinder->stop == STOP_UNKNOWN_REGISTER &&
                            unwinder->frames.count == 1 &&
                            walk_past_link_register(walker, thread, sample);

    stack->quality =
        has_registers || sample->user_chain.count > 1 ? quality_of(unwinder) : QUALITY_NO_STACK;
    if (stack->quality >= QUALITY_FIRST_TRUNCATED && !lacks_one_caller)
        vector_push(&stack->locations, marker_location(walker, MARKER_TRUNCATED));
    append_frames_of_walk(walker, thread, record->time_ns, &stack->locations);
    if (lacks_one_caller)
        vector_splice(&stack->locations, stack->locations.count - 1, 0,
                      &(uint32_t){marker_location(walker, MARKER_FRAMES_OMITTED)}, 1);
    if (!unwinder->frames.count && !sample->in_kernel)
        vector_push(&stack->locations, marker_location(walker, MARKER_UNKNOWN));
    stack->outer = outer_frames_of_walk(walker, thread, record->time_ns);
}

void stack_unwind(struct stack_walker *walker, struct live_thread *thread,
                  const struct record *record, struct stack *stack)
{
    const struct sample_record *sample = record->sample;

    stack->locations.count = 0;
    stack->outer.depth = 0;
    if (sample->registers.known || sample->user_chain.count || !sample->in_kernel) {
        unwind_user_mode(walker, thread, record, stack);
    } else if (sample->kernel_chain.count > 1) {
        /* A kernel thread, or a process that has no memory yet or none any more. */
        stack->quality = QUALITY_COMPLETE;
    } else {
        stack->quality = QUALITY_NO_STACK;
        vector_push(&stack->locations, marker_location(walker, MARKER_TRUNCATED));
    }
}

struct live_reader {
    byte_vector *buffer;
    pid_t tid;
    unsigned reads;
};

static bool fetch_live(void *context, uint64_t address, struct stack_copy *copy)
{
    struct live_reader *reader = context;

    if (reader->reads++ >= MAX_LIVE_READS)
        return false;
    /* A frame's saved registers lie just below its return address. */
    copy->address = address - 2 * sizeof address * REGISTER_COUNT;
    vector_reserve(reader->buffer, LIVE_READ_SIZE);
    copy->bytes.data = reader->buffer->items;
    copy->bytes.size =
        process_read(reader->tid, copy->address, reader->buffer->items, LIVE_READ_SIZE);
    return true;
}

struct outer_frames stack_unwind_live(struct stack_walker *walker, struct live_thread *thread,
                                      const struct record *record)
{
    struct live_reader reader = {.buffer = &walker->live_bytes, .tid = (pid_t)thread->tid};
    struct stack_memory memory = memory_of(record->sample);

    memory.fetch = fetch_live;
    memory.context = &reader;
    walk_from_registers(walker, thread, record->sample, &memory);
    return outer_frames_of_walk(walker, thread, record->time_ns);
}
