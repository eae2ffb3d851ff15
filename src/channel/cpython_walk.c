/* Follows a thread's chain of Python frames. The thread may have been stopped between any two of
 * the stores that push or pop one, so every link is checked. */
#include "channel/cpython.h"

#define OWNED_BY_GENERATOR 1
/* From 3.12 on, this owner and any above it mark a frame that the evaluator keeps on the C stack.
 */
#define OWNED_BY_EVALUATOR 3
#define CODE_UNIT 2
#define TAG_BITS ((uint64_t)3)
#define FIRST_COPY_OFFSET 8 /* in _PyCodeArray */
#define LONGEST_TEXT 4096
#define LARGEST_LINE_TABLE ((uint64_t)4 << 20)
#define MOST_HIDDEN_FRAMES_IN_A_ROW 64

static uint64_t word_at(const uint8_t *object, size_t offset)
{
    uint64_t word;

    __builtin_memcpy(&word, object + offset, sizeof word);
    return word;
}

static int32_t integer_at(const uint8_t *object, size_t offset)
{
    int32_t integer;

    __builtin_memcpy(&integer, object + offset, sizeof integer);
    return integer;
}

static const uint8_t *view(const struct cpython_reader *reader, uint64_t address, size_t size)
{
    return reader->view(reader->context, address, size);
}

static bool read_word(const struct cpython_reader *reader, uint64_t address, uint64_t *word)
{
    const uint8_t *bytes = view(reader, address, sizeof *word);

    *word = bytes ? word_at(bytes, 0) : 0;
    return bytes != NULL;
}

/* NULL unless a code object is there. */
static const uint8_t *view_code(const struct cpython_reader *reader, uint64_t address)
{
    const struct cpython_layout *layout = reader->layout;
    size_t size =
        layout->code.bytecode ? layout->code.bytecode : layout->code.line_table + sizeof(uint64_t);
    const uint8_t *code = view(reader, address, size);

    return code && word_at(code, layout->object.type) == reader->code_type ? code : NULL;
}

/* Without the GIL, each thread may run a copy of the bytecode. */
static uint64_t bytecode_of(const struct cpython_reader *reader, const uint8_t *frame,
                            const uint8_t *code, uint64_t code_address)
{
    const struct cpython_layout *layout = reader->layout;
    uint32_t copy = layout->is_free_threaded ? integer_at(frame, layout->frame.bytecode_copy) : 0;
    uint64_t bytecode = code_address + layout->code.bytecode;

    if (copy)
        read_word(reader,
                  word_at(code, layout->code.bytecode_copies) + FIRST_COPY_OFFSET +
                      copy * sizeof bytecode,
                  &bytecode);
    return bytecode;
}

enum frame_kind {
    FRAME_RUNNING,
    FRAME_HIDDEN, /* from tracebacks: the evaluator's own, or one that is still being set up */
    FRAME_INVALID,
};

/* Fills in the code and the offset. */
static enum frame_kind read_position(const struct cpython_reader *reader, const uint8_t *bytes,
                                     struct cpython_frame *frame)
{
    const struct cpython_layout *layout = reader->layout;

    frame->code = word_at(bytes, layout->frame.code) & ~TAG_BITS;
    const uint8_t *code = view_code(reader, frame->code);
    if (!code)
        return FRAME_INVALID;
    if (!layout->code.bytecode) {
        uint32_t instruction = integer_at(bytes, layout->frame.instruction);
        frame->offset = (int32_t)(instruction * (layout->minor_version == 9 ? 1 : CODE_UNIT));
        return FRAME_RUNNING;
    }
    uint64_t offset =
        word_at(bytes, layout->frame.instruction) - bytecode_of(reader, bytes, code, frame->code);
    if (offset + CODE_UNIT > (word_at(code, layout->object.size) + 1) * CODE_UNIT)
        return FRAME_INVALID;
    frame->offset = (int32_t)offset;
    return bytes[layout->frame.owner] == OWNED_BY_GENERATOR ||
                   frame->offset / CODE_UNIT >= integer_at(code, layout->code.first_traceable)
               ? FRAME_RUNNING
               : FRAME_HIDDEN;
}

struct walk {
    const struct cpython_reader *reader;
    struct cpython_stack *stack;
    uint64_t next;   /* frame */
    uint64_t cframe; /* of the call of the evaluator that runs it */
};

/* Moves to the cframe of the next call of the evaluator, and gives its innermost frame. */
static bool leave_cframe(struct walk *walk, uint64_t *frame)
{
    const struct cpython_layout *layout = walk->reader->layout;

    return read_word(walk->reader, walk->cframe + layout->cframe.previous, &walk->cframe) &&
           read_word(walk->reader, walk->cframe + layout->cframe.frame, frame);
}

/* Marks the outermost of the frames from `first` on as their entry. */
static enum cpython_ending end_call(struct walk *walk, size_t first, uint64_t stack_address)
{
    struct cpython_stack *stack = walk->stack;
    uint64_t expected = walk->next;

    if (walk->cframe && (!leave_cframe(walk, &expected) || expected != walk->next))
        return CPYTHON_BROKEN;
    if (stack->count > first) {
        stack->frames[stack->count - 1].is_entry = true;
        stack->frames[stack->count - 1].stack_address = stack_address;
    }
    return CPYTHON_WHOLE;
}

/* Adds the frames of one call of the evaluator. */
static enum cpython_ending walk_call(struct walk *walk)
{
    const struct cpython_layout *layout = walk->reader->layout;
    const size_t frame_size = layout->frame.owner ? layout->frame.owner + 1U
                                                  : layout->frame.instruction + sizeof(int32_t);
    struct cpython_stack *stack = walk->stack;
    size_t first = stack->count;

    for (unsigned hidden = 0; hidden < MOST_HIDDEN_FRAMES_IN_A_ROW;) {
        struct cpython_frame frame = {.address = walk->next};
        const uint8_t *bytes = view(walk->reader, frame.address, frame_size);
        if (!bytes)
            break;
        walk->next = word_at(bytes, layout->frame.previous);
        if (layout->minor_version >= 12 && bytes[layout->frame.owner] >= OWNED_BY_EVALUATOR)
            return end_call(walk, first, frame.address);
        enum frame_kind kind = read_position(walk->reader, bytes, &frame);
        if (kind == FRAME_INVALID)
            break;
        if (stack->count == stack->capacity)
            return CPYTHON_CUT;
        hidden = kind == FRAME_HIDDEN ? hidden + 1 : 0;
        if (kind == FRAME_RUNNING)
            stack->frames[stack->count++] = frame;
        if (layout->minor_version < 11 || (layout->frame.is_entry && bytes[layout->frame.is_entry]))
            return end_call(walk, first, walk->cframe);
    }
    return CPYTHON_BROKEN;
}

static enum cpython_ending walk_calls(struct walk *walk)
{
    enum cpython_ending ending = CPYTHON_WHOLE;

    walk->stack->count = 0;
    for (size_t calls = 0; walk->next && ending == CPYTHON_WHOLE; calls++)
        ending = calls <= walk->stack->capacity ? walk_call(walk) : CPYTHON_BROKEN;
    if (ending == CPYTHON_BROKEN)
        walk->stack->count = 0;
    return ending;
}

enum cpython_ending cpython_walk(const struct cpython_reader *reader, uint64_t thread_state,
                                 struct cpython_stack *stack)
{
    const struct cpython_layout *layout = reader->layout;
    struct walk walk = {.reader = reader, .stack = stack};

    stack->count = 0;
    if (!read_word(reader, thread_state + layout->thread.frame, &walk.next))
        return CPYTHON_BROKEN;
    if (!layout->cframe.previous)
        return walk_calls(&walk);

    walk.cframe = walk.next;
    if (!read_word(reader, walk.cframe + layout->cframe.frame, &walk.next))
        return CPYTHON_BROKEN;
    struct walk callers = walk;
    enum cpython_ending ending = walk.next ? walk_calls(&walk) : CPYTHON_BROKEN;
    if (ending != CPYTHON_BROKEN)
        return ending;
    /* The evaluator links its cframe before it puts a frame there. The thread's first has none. */
    if (leave_cframe(&callers, &callers.next))
        return walk_calls(&callers);
    return callers.next ? CPYTHON_BROKEN : CPYTHON_WHOLE;
}

static bool read_text(const struct cpython_reader *reader, uint64_t address,
                      struct cpython_text *text)
{
    const struct cpython_layout *layout = reader->layout;
    const uint8_t *string = view(reader, address, layout->string.ascii_text);

    if (!string)
        return false;
    uint32_t state =
        (uint32_t)integer_at(string, layout->string.state) >> layout->string.kind_shift;
    uint64_t length = word_at(string, layout->object.size);
    bool is_compact = state & 8;
    bool is_ascii = state & 16;
    uint64_t start =
        address + (is_compact && is_ascii ? layout->string.ascii_text : layout->string.other_text);

    text->width = state & 7;
    if ((text->width != 1 && text->width != 2 && text->width != 4) ||
        (!is_compact && !read_word(reader, start, &start)))
        return false;
    text->size = (uint32_t)(length < LONGEST_TEXT ? length : LONGEST_TEXT) * text->width;
    text->data = text->size ? view(reader, start, text->size) : string;
    return text->data != NULL;
}

static bool read_line_table(const struct cpython_reader *reader, uint64_t address,
                            struct cpython_text *table)
{
    uint64_t size;

    if (!read_word(reader, address + reader->layout->object.size, &size))
        return false;
    /* A bytes object has a zero after its end, so even an empty one can be viewed. */
    table->size = (uint32_t)(size < LARGEST_LINE_TABLE ? size : LARGEST_LINE_TABLE);
    table->width = 1;
    table->data = view(reader, address + reader->layout->object.bytes, table->size + 1);
    return table->data != NULL;
}

bool cpython_read_code(const struct cpython_reader *reader, uint64_t address,
                       struct cpython_code *code)
{
    const struct cpython_layout *layout = reader->layout;
    const uint8_t *bytes = view_code(reader, address);

    if (!bytes)
        return false;
    code->first_line = (uint32_t)integer_at(bytes, layout->code.first_line);
    code->minor_version = layout->minor_version;
    return read_text(reader, word_at(bytes, layout->code.name), &code->name) &&
           read_text(reader, word_at(bytes, layout->code.file), &code->file) &&
           read_line_table(reader, word_at(bytes, layout->code.line_table), &code->line_table);
}
