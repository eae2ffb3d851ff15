#include "unwind/jit.h"

#include "binary/section.h"
#include "unwind/cpu.h"

#include <sys/param.h>
#include <xxhash.h>

#define WORD 8
#define BLOCK_SIZE                                                                                 \
    1024 /* divides every page size, so a block is either all mapped or not at all                 \
          */
#define LONGEST_FUNCTION (128 * KIB)
#define FINGERPRINT_SIZE 32

/* Slots of HotSpot's interpreted frames. */
#define LAST_SP_FROM_FP (-2 * WORD)
#define CALLER_SP_FROM_CFA (-3 * WORD)
#define LARGEST_LOCALS (64 * KIB)

/* Saves a system call for each instruction. */
struct buffered_code {
    const struct code_reader *process;
    uint64_t address;
    struct bytes bytes;
    uint8_t buffer[BLOCK_SIZE + LANDMARK_SIZE];
};

static struct bytes read_buffered(void *context, uint64_t address, uint8_t *buffer, size_t size)
{
    struct buffered_code *code = context;
    uint64_t block = address - address % BLOCK_SIZE;

    if (block != code->address) {
        code->address = block;
        code->bytes =
            code->process->read(code->process->context, block, code->buffer, sizeof code->buffer);
    }
    struct bytes rest = bytes_from(code->bytes, address - block);
    (void)buffer;
    return (struct bytes){.data = rest.data, .size = MIN(rest.size, size)};
}

enum frame_style {
    STYLE_UNKNOWN,
    STYLE_LINKED,   /* the frame pointer addresses this frame's record */
    STYLE_UNLINKED, /* the frame pointer is just another register; the row is filled in */
};

/* Looks back for the function's prologue. V8's baseline code has none, but uses its frame often. */
static enum frame_style find_style(const struct code_reader *code, const struct jit_habits *habits,
                                   uint64_t address, struct row *row)
{
    for (uint64_t back = 1; back <= LONGEST_FUNCTION; back++) {
        struct bytes bytes = code->read(code->context, address - back, NULL, LANDMARK_SIZE);
        enum landmark landmark = cpu_landmark(bytes);
        if (!bytes.size)
            break;
        if (landmark == LANDMARK_FRAME_ACCESS && !habits->has_unlinked_frames)
            return STYLE_LINKED;
        if (landmark == LANDMARK_PROLOGUE &&
            infer_from_fixed_frame(code, address - back, address, row))
            return row->cfa_register == REGISTER_FP ? STYLE_LINKED : STYLE_UNLINKED;
    }
    return STYLE_UNKNOWN;
}

/* A frame that is in a call is whole, and its frame pointer is a surer guide than its size. */
static enum jit_frame find_for_return(const struct code_reader *code, struct jit_habits *habits,
                                      uint64_t address, struct row *row)
{
    bool has_exit = infer_from_nearby_exit(code, address, true, row);
    bool has_saved_fp = row->rules[REGISTER_FP].kind == RULE_SAVED_AT_OFFSET;
    struct row fixed;

    if (has_exit && (row->cfa_register == REGISTER_FP || !has_saved_fp))
        return JIT_FRAME_KNOWN;
    enum frame_style style = find_style(code, habits, address, &fixed);
    if (style == STYLE_UNLINKED) {
        habits->has_unlinked_frames = true;
        *row = has_exit ? *row : fixed;
        return JIT_FRAME_UNLINKED;
    }
    if (has_exit && style == STYLE_UNKNOWN)
        return JIT_FRAME_KNOWN;
    row_from_frame_record(row);
    return style == STYLE_LINKED ? JIT_FRAME_KNOWN : JIT_FRAME_DOUBTFUL;
}

/* The running code may also be a stub that has no frame, and then the nearest prologue is some
 * other function's. Such a stub ends in a computed jump. */
static enum jit_frame find_for_running(const struct code_reader *code, struct jit_habits *habits,
                                       uint64_t address, struct row *row)
{
    if (infer_from_nearby_exit(code, address, false, row))
        return JIT_FRAME_KNOWN;
    enum frame_style style = find_style(code, habits, address, row);
    bool is_doubtful = style == STYLE_UNKNOWN;
    if (style == STYLE_UNLINKED || habits->has_unlinked_frames)
        is_doubtful |= is_near_computed_jump(code, address);
    if (style == STYLE_UNLINKED && !is_doubtful)
        return JIT_FRAME_KNOWN;
    row_from_frame_record(row);
    return is_doubtful ? JIT_FRAME_DOUBTFUL : JIT_FRAME_KNOWN;
}

enum jit_frame jit_find_row(const struct code_reader *code, struct jit_habits *habits,
                            struct frame_address address, struct row *row)
{
    struct buffered_code buffered = {.process = code};
    struct code_reader reader = {.read = read_buffered, .context = &buffered};

    *row = (struct row){0};
    return address.is_return ? find_for_return(&reader, habits, address.link_address, row)
                             : find_for_running(&reader, habits, address.link_address, row);
}

/* Its first act is to fetch or clear the stack pointer that it saved in its frame. */
bool jit_resumes_interpreter(struct bytes code)
{
    struct instruction first;

    return instruction_decode(code, 0, &first) && first.effect_count &&
           first.effects[0].kind != EFFECT_MOVE && first.effects[0].base == REGISTER_FP &&
           first.effects[0].offset == LAST_SP_FROM_FP;
}

uint64_t jit_caller_sp(struct stack_memory *memory, uint64_t callee_cfa)
{
    uint64_t saved = 0;

    stack_read(memory, callee_cfa + (uint64_t)CALLER_SP_FROM_CFA, &saved);
    return saved - callee_cfa <= LARGEST_LOCALS ? saved : callee_cfa;
}

uint32_t jit_fingerprint(const struct code_reader *code, const struct jit_habits *habits,
                         uint64_t address)
{
    uint8_t buffer[FINGERPRINT_SIZE];
    uint64_t start = address - MIN(address % BLOCK_SIZE, FINGERPRINT_SIZE / 2);
    struct bytes around = code->read(code->context, start, buffer, sizeof buffer);

    if (!around.size)
        return 0;
    return (uint32_t)XXH3_64bits_withSeed(around.data, around.size, habits->has_unlinked_frames) |
           1;
}
