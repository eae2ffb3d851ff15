#include "unwind/unwind.h"

#include "base/order.h"
#include "unwind/cpu.h"
#include "unwind/jit.h"

#include <sys/param.h>

#define CACHE_LINE 64
#define NEW_FRAMES_SIZE (2 * KIB)

/* Signals and coroutines may lead to another stack, but a walk that keeps doing so is a loop. */
#define MAX_STACK_SWITCHES 64

/* Memory this far from the stack pointer is not a part of the stack that went uncopied. */
#define LARGEST_STACK ((uint64_t)1 << 32)

struct walk {
    struct unwinder *unwinder;
    struct stack_memory *memory;
    struct code_range *range; /* of the last frame */
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    bool fp_is_known;
    bool pc_is_return;
    bool step_was_inferred;
    bool step_was_from_fp;
    unsigned stack_switches;
    struct registers registers; /* every register that is known, as of frame `registers_depth` */
    size_t registers_depth;
};

static void adopt_registers(struct walk *walk, size_t depth)
{
    walk->registers_depth = depth;
    walk->pc = walk->registers.values[REGISTER_PC];
    walk->sp = walk->registers.values[REGISTER_SP];
    walk->fp = walk->registers.values[REGISTER_FP];
    walk->fp_is_known = register_is_known(&walk->registers, REGISTER_FP);
}

/* A sleeping thread shows only pc and sp, so its frame pointer has to come from the code. */
static int64_t frame_size_without_fp(struct walk *walk, const struct unwound_frame *frame)
{
    walk->step_was_inferred = true;
    return unwind_module_frame_size(frame->range->module, address_of_frame(frame));
}

static enum stop apply_row(struct walk *walk, const struct unwound_frame *frame)
{
    struct row row;
    enum stop stop = unwind_module_row(frame->range->module, address_of_frame(frame), &row);

    if (stop)
        return stop;
    register_set(&walk->registers, REGISTER_SP, frame->sp);
    if (!row.cfa_expression.size && !register_is_known(&walk->registers, row.cfa_register)) {
        row.cfa_register = REGISTER_SP;
        row.cfa_offset = frame_size_without_fp(walk, frame);
        if (!row.cfa_offset)
            return STOP_UNKNOWN_REGISTER;
    }
    walk->pc_is_return = !row.is_signal_frame;
    return row_apply(&row, &walk->registers, walk->memory);
}

/* Cached rules keep track of only pc, sp and fp, so the steps that they took are taken again. */
static __attribute__((noinline)) enum stop step_by_row(struct walk *walk, uint16_t flags)
{
    const struct unwinder *unwinder = walk->unwinder;
    size_t depth = unwinder->frames.count;
    uint64_t callee_sp = walk->sp;

    if (flags & SITE_RESTORES_ALL)
        walk->registers_depth = depth - 1;
    for (size_t i = walk->registers_depth; i < depth; i++) {
        enum stop stop = apply_row(walk, &unwinder->frames.items[i]);
        if (stop)
            return stop;
    }
    adopt_registers(walk, depth);
    if (walk->sp <= callee_sp && ++walk->stack_switches > MAX_STACK_SWITCHES)
        return STOP_BAD_FRAME;
    return STOP_NOT_YET;
}

static inline enum stop step_by_rule(struct walk *walk, struct site site)
{
    const struct unwinder *unwinder = walk->unwinder;
    uint64_t cfa = (site.step == STEP_FROM_SP ? walk->sp : walk->fp) + (uint64_t)site.cfa_offset;

    if (site.step == STEP_FROM_FP && !walk->fp_is_known) {
        cfa = walk->sp + (uint64_t)frame_size_without_fp(walk, vector_last(&unwinder->frames));
        if (cfa == walk->sp)
            return STOP_UNKNOWN_REGISTER;
    }
    if (!site.return_offset) {
        if (walk->registers_depth + 1 != unwinder->frames.count ||
            !register_is_known(&walk->registers, REGISTER_RETURN))
            return STOP_UNKNOWN_REGISTER;
        walk->pc = walk->registers.values[REGISTER_RETURN];
    } else if (cfa - walk->sp - 1 > LARGEST_STACK) {
        return STOP_BAD_FRAME;
    } else if (!stack_read(walk->memory, cfa + (uint64_t)site.return_offset, &walk->pc)) {
        return STOP_STACK_CUT;
    }

    if (site.fp_offset)
        walk->fp_is_known = read_saved_register(walk->memory, cfa + (uint64_t)site.fp_offset,
                                                walk->sp, &walk->fp, walk->fp_is_known);
    else if (site.flags & SITE_LOSES_FP)
        walk->fp_is_known = false;
    walk->pc = cpu_code_address(walk->pc);
    walk->sp = cfa;
    walk->pc_is_return = true;
    return STOP_NOT_YET;
}

static inline struct code_range *find_range(code_map *map, struct code_range *likely, uint64_t pc)
{
    if (likely && pc - likely->start < likely->end - likely->start)
        return likely;
    struct code_range *range = vector_floor(map, pc);
    return range && pc < range->end ? range : NULL;
}

/* Adds the frame at the walk's pc, if there can be one. */
static inline enum stop enter_frame(struct walk *walk, code_map *map, struct site *site)
{
    struct unwinder *unwinder = walk->unwinder;
    struct code_range *range = walk->range = find_range(map, walk->range, walk->pc);

    if (!range || !range->module) {
        unwinder->unloaded = range;
        return STOP_UNKNOWN_CODE;
    }
    struct frame_address address = {.link_address = walk->pc - range->bias,
                                    .is_return = walk->pc_is_return};
    *site = *unwind_module_site(range->module, address, &unwinder->last_site);
    if (site->flags & SITE_NOT_AFTER_CALL)
        return STOP_BAD_FRAME;
    if ((site->flags & SITE_CODE_UNREADABLE) && walk->step_was_inferred)
        return STOP_UNKNOWN_CODE;
    if ((site->flags & SITE_UNLINKED) && walk->step_was_inferred && walk->step_was_from_fp)
        walk->sp = jit_caller_sp(walk->memory, walk->sp);
    vector_push(&unwinder->frames, {.range = range,
                                    .link_address = address.link_address,
                                    .sp = walk->sp,
                                    .site = site->id,
                                    .is_return = address.is_return,
                                    .is_planted = site->flags & SITE_PLANTED,
                                    .may_skip_callers = site->flags & SITE_MAY_SKIP_CALLERS});
    return site->stop;
}

/* The fast path, which takes nearly all steps: a known call site in the same module
 * as its callee, with an ordinary rule and its slots in the copy. A site mostly has the caller
 * that it had last time, and checking that guess lets the CPU overlap one step with the next. */
static __attribute__((noinline)) void take_plain_steps(struct walk *walk)
{
    __typeof__(walk->unwinder->frames) *frames = &walk->unwinder->frames;
    struct code_range *range = walk->range;
    const struct site_table sites = *unwind_module_sites(range->module);
    const struct stack_copy stack = walk->memory->near;
    const uint64_t slot_limit = saturating_sub(stack.bytes.size, sizeof(uint64_t) - 1);
    const uint64_t bias = range->bias;
    struct unwound_frame *frame = frames->items + frames->count;
    struct unwound_frame *end = frames->items + frames->capacity;
    uint64_t pc = walk->pc;
    uint64_t sp = walk->sp - stack.address; /* like the CFA and the slots, an offset in the copy */
    /* Most code saves the frame pointer's register and never needs it, so it is read late. */
    const void *fp_slot = &walk->fp;
    uint32_t *likely = &(uint32_t){0};

    for (; frame < end && pc - range->start < range->end - range->start; frame++) {
        uint64_t key =
            site_key((struct frame_address){.link_address = pc - bias, .is_return = true});
        struct site *site = &sites.sites[*likely];
        if (site->key != key) {
            site = site_table_probe(&sites, key);
            *likely = (uint32_t)(site - sites.sites);
        }
        likely = &site->likely_caller;
        uint64_t base = sp;
        if (__builtin_expect(site->step != STEP_FROM_SP, false)) {
            if (site->step != STEP_FROM_FP)
                break;
            base = leading_u64(fp_slot, 0, 0) - stack.address;
        }
        uint64_t cfa = base + (uint64_t)site->cfa_offset;
        uint64_t return_slot = cfa + (uint64_t)site->return_offset;
        if (site->flags || !site->return_offset || cfa <= sp || return_slot >= slot_limit ||
            (site->fp_offset && cfa + (uint64_t)site->fp_offset >= slot_limit))
            break;
        fp_slot = site->fp_offset ? stack.bytes.data + (cfa + (uint64_t)site->fp_offset) : fp_slot;
        *frame = (struct unwound_frame){.range = range,
                                        .link_address = pc - bias,
                                        .sp = sp + stack.address,
                                        .site = site->id,
                                        .is_return = true};
        pc = cpu_code_address(leading_u64(stack.bytes.data + return_slot, 0, 0));
        sp = cfa;
    }
    frames->count = (size_t)(frame - frames->items);
    walk->pc = pc;
    walk->sp = sp + stack.address;
    walk->fp = leading_u64(fp_slot, 0, 0);
}

static enum stop walk_stack(struct walk *walk, code_map *map)
{
    struct unwinder *unwinder = walk->unwinder;
    struct site site;

    while (unwinder->frames.count < MAX_FRAMES) {
        enum stop stop = enter_frame(walk, map, &site);
        if (stop)
            return stop;
        walk->step_was_inferred = site.flags & SITE_INFERRED;
        walk->step_was_from_fp = site.step == STEP_FROM_FP;
        stop = site.step == STEP_BY_ROW ? step_by_row(walk, site.flags) : step_by_rule(walk, site);
        unwinder->is_inferred |= walk->step_was_inferred;
        if (stop)
            return stop;
        if (walk->pc_is_return && walk->fp_is_known && !walk->step_was_inferred)
            take_plain_steps(walk);
    }
    return STOP_STACK_CUT;
}

void unwinder_prefetch(const struct unwinder *unwinder, const struct stack_copy *stack)
{
    for (size_t offset = 0; offset < MIN(stack->bytes.size, NEW_FRAMES_SIZE); offset += CACHE_LINE)
        __builtin_prefetch(stack->bytes.data + offset);
    vector_each (frame, &unwinder->frames) {
        uint64_t offset = frame->sp - sizeof(uint64_t) - stack->address;
        if (offset < stack->bytes.size)
            __builtin_prefetch(stack->bytes.data + offset);
    }
}

static void begin(struct unwinder *unwinder)
{
    unwinder->frames.count = 0;
    unwinder->is_inferred = false;
    unwinder->unloaded = NULL;
}

void unwind(struct unwinder *unwinder, code_map *map, const struct registers *registers,
            struct stack_memory *memory)
{
    struct walk walk = {.unwinder = unwinder, .memory = memory, .registers = *registers};

    begin(unwinder);
    adopt_registers(&walk, 0);
    unwinder->stop = walk_stack(&walk, map);
}

void unwind_from_chain(struct unwinder *unwinder, code_map *map, const void *addresses,
                       size_t count, bool is_of_calls)
{
    struct walk walk = {.unwinder = unwinder};
    struct site site;

    begin(unwinder);
    unwinder->is_inferred = true;
    unwinder->stop = STOP_NOT_YET;
    for (size_t i = 0; i < count && !unwinder->stop; i++) {
        walk.pc = leading_u64(addresses, i, sizeof walk.pc);
        walk.pc_is_return = i > 0 && !is_of_calls;
        enum stop stop = enter_frame(&walk, map, &site);
        /* The chain goes on from a frame whose code is missing or has no rule. */
        if (unwinder->frames.count == i || stop == STOP_THREAD_ENTRY || stop == STOP_FIBER_ENTRY)
            unwinder->stop = stop;
    }
    if (!unwinder->stop)
        unwinder->stop = STOP_NO_RULE;
}

void unwinder_deinit(struct unwinder *unwinder)
{
    vector_deinit(&unwinder->frames);
}
