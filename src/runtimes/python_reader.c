#include "runtimes/python_reader.h"

#include "base/clock.h"

#define MOST_FRAMES 16384
#define MOST_TRIES 6
#define READINGS_BETWEEN_PRUNINGS 32
#define FRAMES_GRANULE 4096
#define CODE_GRANULE 64
/* Only code objects are viewed in pieces so large. They do not change, so one copy serves. */
#define SMALLEST_CODE_OBJECT 128
/* Before 3.11, a code object points to its bytecode, in a bytes object. */
#define OLD_CODE_BYTECODE 48

void python_reader_init(struct python_reader *reader)
{
    *reader = (struct python_reader){.code.granule = CODE_GRANULE};
    for (size_t i = 0; i < COUNT_OF(reader->frames); i++)
        reader->frames[i].granule = FRAMES_GRANULE;
}

void python_reader_deinit(struct python_reader *reader)
{
    for (size_t i = 0; i < COUNT_OF(reader->frames); i++)
        remote_memory_deinit(&reader->frames[i]);
    remote_memory_deinit(&reader->code);
    for (size_t i = 0; i < COUNT_OF(reader->walked); i++)
        free(reader->walked[i]);
    python_codes_deinit(&reader->codes);
}

void python_reading_deinit(struct python_reading *reading)
{
    vector_deinit(&reading->raw);
    vector_deinit(&reading->frames);
}

void python_trail_deinit(struct python_trail *trail)
{
    vector_deinit(&trail->frames);
    vector_deinit(&trail->code);
}

size_t python_shared_depth(const struct cpython_frame *a, size_t a_count,
                           const struct cpython_frame *b, size_t b_count)
{
    size_t depth = 0;

    while (depth < a_count && depth < b_count) {
        const struct cpython_frame *first = &a[a_count - 1 - depth];
        const struct cpython_frame *second = &b[b_count - 1 - depth];
        if (first->address != second->address || first->code != second->code)
            break;
        depth++;
        if (first->offset != second->offset)
            break;
    }
    return depth;
}

struct views {
    struct remote_memory *frames;
    struct remote_memory *code;
};

static const void *view(void *context, uint64_t address, size_t size)
{
    const struct views *views = context;

    return remote_memory_view(size < SMALLEST_CODE_OBJECT ? views->frames : views->code, address,
                              size);
}

static struct cpython_reader reader_over(const struct python_target *target, struct views *views)
{
    return (struct cpython_reader){.layout = target->process->layout,
                                   .code_type = target->process->code_type,
                                   .view = view,
                                   .context = views};
}

static enum cpython_ending walk_copy(struct python_reader *reader,
                                     const struct python_target *target, size_t copy,
                                     struct cpython_stack *stack)
{
    struct views views = {.frames = &reader->frames[copy], .code = &reader->code};
    struct cpython_reader cpython = reader_over(target, &views);
    struct cpython_frame **room = &reader->walked[copy > 0];

    if (!*room)
        *room = allocate(MOST_FRAMES, sizeof **room);
    *stack = (struct cpython_stack){.frames = *room, .capacity = MOST_FRAMES};
    return cpython_walk(&cpython, target->state, stack);
}

/* A running thread comes back to the same few pages, so those that it has left are kept a while. */
static void update_trail(const struct python_target *target, const struct remote_memory *frames)
{
    struct python_trail *trail = target->trail;
    bool should_prune = target->is_asleep || ++trail->readings % READINGS_BETWEEN_PRUNINGS == 0;

    remote_memory_list(frames, should_prune, &trail->frames);
}

/* Keeps the frames of the first copy that the others have too. */
static void read_frames(struct python_reader *reader, const struct python_target *target,
                        struct python_reading *reading)
{
    size_t copy_count = target->is_asleep ? 1 : COUNT_OF(reader->frames);
    struct cpython_stack first;
    struct cpython_stack other;

    for (size_t copy = 0; copy < copy_count; copy++)
        remote_memory_renew(&reader->frames[copy], (pid_t)target->tid, &target->trail->frames);
    reading->time_ns = now();
    remote_memory_renew(&reader->code, (pid_t)target->tid, &target->trail->code);
    enum cpython_ending ending = walk_copy(reader, target, 0, &first);
    size_t depth = first.count;
    reading->is_known = ending != CPYTHON_BROKEN;
    reading->is_cut = ending == CPYTHON_CUT;
    for (size_t copy = 1; copy < copy_count && reading->is_known; copy++) {
        reading->is_known = walk_copy(reader, target, copy, &other) != CPYTHON_BROKEN;
        depth = python_shared_depth(first.frames + first.count - depth, depth, other.frames,
                                    other.count);
    }
    /* What was copied a page at a time may have been popped by then, and look no different. */
    reading->is_known &= target->is_asleep || !reader->frames[0].has_missed;
    depth = reading->is_known ? depth : 0;
    reading->lacks_inner_frames = depth < first.count;
    reading->raw.count = 0;
    vector_append(&reading->raw, first.frames + first.count - depth, depth);
    update_trail(target, &reader->frames[0]);
}

static uint64_t view_word(struct remote_memory *memory, uint64_t address)
{
    const void *bytes = remote_memory_view(memory, address, sizeof(uint64_t));
    uint64_t word = 0;

    if (bytes)
        memcpy(&word, bytes, sizeof word);
    return word;
}

static uint64_t instruction_of(struct python_reader *reader, const struct cpython_layout *layout,
                               const struct cpython_frame *frame)
{
    if (layout->code.bytecode)
        return view_word(&reader->frames[0], frame->address + layout->frame.instruction);
    return view_word(&reader->code, frame->code + OLD_CODE_BYTECODE) + layout->object.bytes +
           frame->offset;
}

static void name_frames(struct python_reader *reader, const struct python_target *target,
                        struct python_reading *reading)
{
    struct views views = {.frames = &reader->code, .code = &reader->code};
    struct cpython_reader cpython = reader_over(target, &views);
    CLEANUP(map_deinit) struct map first_with_code = {0};
    struct cpython_code code;

    reading->frames.count = 0;
    vector_each (frame, &reading->raw) {
        size_t number = reading->frames.count + 1;
        size_t first = map_get_or_put(&first_with_code, frame->code, number);
        const struct python_code *known =
            first < number ? reading->frames.items[first - 1].code : NULL;
        uint64_t id = known ? known->id : 0;
        if (!known && cpython_read_code(&cpython, frame->code, &code))
            id = python_codes_add(&reader->codes, &code);
        vector_push(&reading->frames, python_codes_resolve(&reader->codes, frame, id));
    }
}

void python_read(struct python_reader *reader, const struct python_target *target,
                 struct python_reading *reading)
{
    /* Only a torn copy is taken again. Waiting for agreement would favour long calls. */
    for (int tries = target->is_asleep ? 1 : MOST_TRIES; tries--;) {
        read_frames(reader, target, reading);
        if (reading->is_known)
            break;
    }
    name_frames(reader, target, reading);
    reading->instruction = reading->raw.count && !target->is_asleep
                               ? instruction_of(reader, target->process->layout, reading->raw.items)
                               : 0;
    remote_memory_list(&reader->code, true, &target->trail->code);
}
