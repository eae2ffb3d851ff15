#include "record/stacks.h"

#include "base/order.h"
#include "target/procfs.h"
#include "unwind/cpu.h"

#define LIVE_READ_SIZE (64 * KIB)
#define MAX_LIVE_READS 256

void stacks_deinit(struct stacks *stacks)
{
    unwinder_deinit(&stacks->unwinder);
    vector_deinit(&stacks->locations);
    vector_deinit(&stacks->live_stack);
}

uint32_t stacks_marker_location(struct stacks *stacks, enum marker marker)
{
    return profile_marker_location(&stacks->output->profile, marker);
}

uint32_t stacks_location(struct stacks *stacks, struct live_thread *thread,
                         const struct unwound_frame *frame, uint64_t time)
{
    return location_of_frame(stacks->known, &thread->process->space, thread->tid, frame, time);
}

static void look_for_mappings(struct stacks *stacks, struct live_thread *thread)
{
    if (stacks->find_mappings)
        stacks->find_mappings(stacks->context, thread->process->pid, thread->tid);
}

typedef void stack_walker(struct unwinder *unwinder, code_map *code, const void *input);

/* Walks again each time that a walk stops at code which can be loaded or found. */
static void walk_to_end(struct stacks *stacks, struct live_thread *thread, stack_walker *walk,
                        const void *input)
{
    struct unwinder *unwinder = &stacks->unwinder;
    struct live_process *process = thread->process;
    bool has_looked = false;

    if (process->space.is_doubtful && stacks->find_mappings) {
        process->space.is_doubtful = false;
        if (process_cpu_time((pid_t)process->pid))
            address_space_forget_mappings(&process->space);
        look_for_mappings(stacks, thread);
    }
    for (;;) {
        walk(unwinder, &process->space.code, input);
        if (unwinder->unloaded) {
            address_space_load_range(stacks->modules, &process->space, thread->tid,
                                     unwinder->unloaded);
        } else if (unwinder->stop == STOP_UNKNOWN_CODE && !has_looked) {
            look_for_mappings(stacks, thread);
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

    unwind_from_chain(unwinder, code, chain->addresses, chain->count);
}

static struct stack_memory memory_of(const struct sample_record *sample)
{
    return (struct stack_memory){.near = {sample->stack_address, sample->stack},
                                 .far = {sample->far_stack_address, sample->far_stack}};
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
static bool walk_past_link_register(struct stacks *stacks, struct live_thread *thread,
                                    const struct sample_record *sample)
{
    AUTO_VECTOR VECTOR(uint64_t) addresses = {0};
    struct stack_copy stack = {sample->stack_address, sample->stack};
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
    walk_to_end(stacks, thread, walk_chain,
                &(struct call_chain){(const uint8_t *)addresses.items, addresses.count});
    if (stacks->unwinder.stop != STOP_THREAD_ENTRY)
        stacks->unwinder.frames.count = 1;
    stacks->unwinder.stop = STOP_UNKNOWN_REGISTER;
    return stacks->unwinder.frames.count > 1;
}

static enum quality unwind_user_part(struct stacks *stacks, struct live_thread *thread,
                                     const struct record *record)
{
    const struct sample_record *sample = record->sample;
    const struct unwinder *unwinder = &stacks->unwinder;
    struct stack_memory memory = memory_of(sample);
    bool has_registers = register_is_known(&sample->registers, REGISTER_PC) &&
                         register_is_known(&sample->registers, REGISTER_SP);

    unwinder_prefetch(unwinder, &memory.near);
    if (has_registers)
        walk_to_end(stacks, thread, walk_memory, &(struct walk_input){&sample->registers, &memory});
    else
        walk_to_end(stacks, thread, walk_chain, &sample->user_chain);
    if (cpu.has_link_register && unwinder->stop == STOP_UNKNOWN_REGISTER &&
        unwinder->frames.count == 1)
        stacks->has_outer_frames = walk_past_link_register(stacks, thread, sample);
    vector_reserve(&stacks->locations, unwinder->frames.count);
    for (size_t i = unwinder->frames.count; i-- > 0;) {
        uint32_t location =
            stacks_location(stacks, thread, &unwinder->frames.items[i], record->time);
        if (location)
            stacks->locations.items[stacks->locations.count++] = location;
    }
    if (stacks->has_outer_frames)
        vector_splice(&stacks->locations, stacks->locations.count - 1, 0,
                      &(uint32_t){stacks_marker_location(stacks, MARKER_FRAMES_OMITTED)}, 1);
    if (!unwinder->frames.count && !sample->in_kernel)
        vector_push(&stacks->locations, stacks_marker_location(stacks, MARKER_UNKNOWN));
    if (!has_registers && sample->user_chain.count < 2)
        return QUALITY_NO_STACK;
    return quality_of(unwinder);
}

enum quality stacks_unwind(struct stacks *stacks, struct live_thread *thread,
                           const struct record *record)
{
    const struct sample_record *sample = record->sample;
    /* A kernel thread, or a process that has no memory yet or none any more, has no user frames. */
    bool has_user_part = sample->registers.known || sample->user_chain.count || !sample->in_kernel;
    enum quality quality = sample->kernel_chain.count > 1 ? QUALITY_COMPLETE : QUALITY_NO_STACK;

    stacks->locations.count = 0;
    stacks->has_outer_frames = false;
    stacks->unwinder.stop = STOP_NOT_YET;
    if (has_user_part)
        quality = unwind_user_part(stacks, thread, record);
    if (sample->in_kernel)
        locations_append_kernel(stacks->known, &sample->kernel_chain, &stacks->locations);
    return quality;
}

struct live_reader {
    struct stacks *stacks;
    pid_t tid;
    unsigned reads;
};

static bool fetch_live(void *context, uint64_t address, struct stack_copy *copy)
{
    struct live_reader *reader = context;
    byte_vector *buffer = &reader->stacks->live_stack;

    if (reader->reads++ >= MAX_LIVE_READS)
        return false;
    /* A frame's saved registers lie just below its return address. */
    uint64_t start = address - 2 * sizeof address * REGISTER_COUNT;
    vector_reserve(buffer, LIVE_READ_SIZE);
    *copy = (struct stack_copy){
        start, {buffer->items, process_read(reader->tid, start, buffer->items, LIVE_READ_SIZE)}};
    return true;
}

bool stacks_unwind_live(struct stacks *stacks, struct live_thread *thread,
                        const struct sample_record *sample)
{
    struct live_reader reader = {stacks, (pid_t)thread->tid, 0};
    struct stack_memory memory = memory_of(sample);

    memory.fetch = fetch_live;
    memory.context = &reader;
    walk_to_end(stacks, thread, walk_memory, &(struct walk_input){&sample->registers, &memory});
    return stacks->unwinder.stop == STOP_THREAD_ENTRY;
}

/* A thread's stacks mostly share their outer frames with the one before. */
uint32_t stacks_intern(struct stacks *stacks, struct live_thread *thread, enum quality quality)
{
    struct profile *profile = &stacks->output->profile;
    __typeof__(thread->stacks.path) *path = &thread->stacks.path;
    size_t depth = 0;

    if (quality >= QUALITY_FIRST_TRUNCATED && !stacks->has_outer_frames) {
        uint32_t root = stacks_marker_location(stacks, MARKER_TRUNCATED);
        vector_splice(&stacks->locations, 0, 0, &root, 1);
    }
    const uint32_t *locations = stacks->locations.items;
    size_t count = stacks->locations.count;
    while (depth < count && depth < path->count && path->items[depth].location == locations[depth])
        depth++;
    uint32_t node = depth ? path->items[depth - 1].parent : 0;
    vector_reserve(path, count);
    for (; depth < count; depth++) {
        node = profile_node(profile, node, locations[depth]);
        path->items[depth] = (struct node){node, locations[depth]};
    }
    path->count = count;
    return node;
}
