#include "unwind/infer.h"

#include "base/map.h"
#include "unwind/cpu.h"

#define WORD 8
#define MAX_STORES 24
#define MAX_STEPS 20000
#define MAX_NEARBY_STEPS 32
#define MAX_OFFSET ((int64_t)1 << 30)
#define ANYWHERE ((struct address_range){.end = UINT64_MAX})

enum value_kind {
    VALUE_UNKNOWN, /* the result of anything that is not followed */
    VALUE_SUM,     /* register `base`, as it was at the start, plus `offset` */
    VALUE_LOADED,  /* what memory held at that sum */
};

struct value {
    uint8_t kind;
    uint8_t base;
    int32_t offset;
};

struct store {
    struct value address;
    struct value value;
};

/* One way through the code. */
struct path {
    uint64_t address;
    struct value registers[REGISTER_COUNT];
    struct store stores[MAX_STORES];
    size_t store_count;
    struct value sp_at_call;
    struct value just_pushed; /* the top of the stack, even where the stack pointer is unknown */
    bool may_have_ended;      /* only padding has come since a call, which may never return */
};

typedef VECTOR(struct path) path_vector;

struct search {
    const struct code_reader *code;
    struct address_range bounds;
    path_vector next;
    path_vector after_calls; /* tried last, because a call may not return */
    struct map visited;
    size_t steps_left;
    /* Called at each instruction, before it takes effect. */
    bool (*is_goal)(struct search *search, const struct path *path, const struct instruction *next);
    uint64_t goal_address;
    bool starts_at_entry;
    bool without_frame_pointer;
    struct row *row;
};

static bool same_value(struct value a, struct value b)
{
    return a.kind != VALUE_UNKNOWN && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static struct value initial_value(unsigned number)
{
    return (struct value){.kind = VALUE_SUM, .base = (uint8_t)number};
}

static struct value add(struct value value, int64_t offset)
{
    if (offset == 0)
        return value;
    if (value.kind != VALUE_SUM || offset > MAX_OFFSET || offset < -MAX_OFFSET ||
        llabs(value.offset + offset) > MAX_OFFSET)
        return (struct value){0};
    return (struct value){
        .kind = VALUE_SUM, .base = value.base, .offset = (int32_t)(value.offset + offset)};
}

static struct value load(const struct path *path, struct value address)
{
    if (address.kind != VALUE_SUM)
        return (struct value){0};
    for (size_t i = 0; i < path->store_count; i++) {
        if (same_value(path->stores[i].address, address))
            return path->stores[i].value;
    }
    return (struct value){.kind = VALUE_LOADED, .base = address.base, .offset = address.offset};
}

static bool holds_callers_register(struct value value)
{
    return value.kind == VALUE_SUM && value.offset == 0 &&
           ((cpu.callee_saved >> value.base & 1) || value.base == REGISTER_RETURN);
}

static void store(struct path *path, struct value address, struct value value, bool is_push)
{
    size_t slot = 0;

    while (slot < path->store_count && !same_value(path->stores[slot].address, address))
        slot++;
    if (slot == path->store_count) {
        /* Locals do not matter, and would crowd out the stores that do. */
        if (address.kind != VALUE_SUM || slot == MAX_STORES ||
            !(is_push || holds_callers_register(value)))
            return;
        path->store_count++;
    }
    path->stores[slot] = (struct store){.address = address, .value = value};
}

static void clobber(struct path *path, uint64_t registers)
{
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (registers >> number & 1)
            path->registers[number] = (struct value){0};
    }
}

static void note_call(struct path *path)
{
    clobber(path, ~(cpu.callee_saved | (uint64_t)1 << REGISTER_SP));
    path->sp_at_call = path->registers[REGISTER_SP];
    path->may_have_ended = true;
}

static bool moves_stack_pointer(const struct instruction *instruction)
{
    bool moves = instruction->flow == FLOW_CALL || (instruction->clobbered >> REGISTER_SP & 1);

    for (size_t i = 0; i < instruction->effect_count; i++)
        moves |= instruction->effects[i].kind != EFFECT_STORE &&
                 instruction->effects[i].value == REGISTER_SP;
    return moves;
}

static void execute(struct path *path, const struct instruction *instruction)
{
    bool moves_sp = moves_stack_pointer(instruction);

    if (moves_sp)
        path->just_pushed = (struct value){0};
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        struct value sum = add(path->registers[effect->base], effect->offset);
        if (effect->kind == EFFECT_MOVE) {
            path->registers[effect->value] = sum;
        } else if (effect->kind == EFFECT_LOAD) {
            path->registers[effect->value] = load(path, sum);
        } else {
            struct value value =
                effect->value != NO_REGISTER ? path->registers[effect->value] : (struct value){0};
            bool is_push = effect->base == REGISTER_SP && effect->offset < 0;
            store(path, sum, value, is_push);
            if (effect->base == REGISTER_SP)
                path->just_pushed = is_push && moves_sp ? value : (struct value){0};
        }
    }
    clobber(path, instruction->clobbered);
    path->may_have_ended &= instruction->flow == FLOW_PADDING;
    if (instruction->flow == FLOW_CALL)
        note_call(path);
    path->address += instruction->size;
}

bool code_reader_decode(const struct code_reader *code, uint64_t address,
                        struct instruction *result)
{
    uint8_t buffer[MAX_INSTRUCTION_SIZE];

    return instruction_decode(code->read(code->context, address, buffer, sizeof buffer), address,
                              result);
}

static bool may_enter(struct search *search, const struct path *path)
{
    const struct code_reader *code = search->code;
    uint32_t visit = search->visited.count + 1;

    if (!search->steps_left || !range_contains(search->bounds, path->address))
        return false;
    if (path->may_have_ended && code->starts_function &&
        code->starts_function(code->context, path->address))
        return false;
    search->steps_left--;
    return map_get_or_put(&search->visited, path->address, visit) == visit;
}

/* A computed jump from inside a frame is no tail call. It leads to code of the same function, with
 * the same frame, and what follows it is such code unless another way has reached that first. */
static bool is_dispatch(const struct search *search, const struct path *path,
                        const struct instruction *instruction)
{
    return instruction->flow == FLOW_JUMP_COMPUTED && search->starts_at_entry &&
           !same_value(path->registers[REGISTER_SP], initial_value(REGISTER_SP));
}

static bool follow(struct search *search, struct path *path)
{
    struct instruction instruction;

    while (may_enter(search, path) &&
           code_reader_decode(search->code, path->address, &instruction)) {
        if (search->is_goal(search, path, &instruction))
            return true;
        execute(path, &instruction);
        if (instruction.flow == FLOW_BRANCH) {
            vector_push(&search->next, *path);
            vector_last(&search->next)->address = instruction.target;
        } else if (instruction.flow == FLOW_JUMP) {
            path->address = instruction.target;
        } else if (instruction.flow == FLOW_CALL || is_dispatch(search, path, &instruction)) {
            vector_push(&search->after_calls, *path);
            break;
        } else if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_PADDING) {
            break;
        }
    }
    return false;
}

static struct path path_from(uint64_t address, bool is_return_address)
{
    struct path path = {.address = address};

    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        path.registers[number] = initial_value(number);
    if (is_return_address)
        note_call(&path);
    return path;
}

static bool explore(struct search *search, struct path path)
{
    bool found = follow(search, &path);

    while (!found && (search->next.count || search->after_calls.count)) {
        if (!search->next.count) {
            path_vector emptied = search->next;
            search->next = search->after_calls;
            search->after_calls = emptied;
        }
        path = search->next.items[--search->next.count];
        found = follow(search, &path);
    }
    vector_deinit(&search->next);
    vector_deinit(&search->after_calls);
    map_deinit(&search->visited);
    return found;
}

static struct register_rule rule_for(struct value value, unsigned number, struct value cfa)
{
    if (same_value(value, initial_value(number)))
        return (struct register_rule){.kind = RULE_UNCHANGED};
    if (value.kind == VALUE_SUM && value.offset == 0)
        return (struct register_rule){.kind = RULE_IN_REGISTER, .other_register = value.base};
    if (value.kind == VALUE_LOADED && value.base == cfa.base)
        return saved_at((int64_t)value.offset - cfa.offset);
    return (struct register_rule){.kind = RULE_UNDEFINED};
}

/* The row for the start of a path that now returns to `target` with `cfa` as the caller's sp. */
static bool row_for_return(const struct path *path, struct value target, struct value cfa,
                           struct row *row)
{
    /* Code that pops its arguments returns from another place than where it found its return
     * address. */
    if ((cfa.kind != VALUE_SUM || cfa.base != target.base) && target.kind == VALUE_LOADED &&
        !cpu.has_link_register)
        cfa = add((struct value){.kind = VALUE_SUM, .base = target.base, .offset = target.offset},
                  cpu.call_push);
    if (cfa.kind != VALUE_SUM)
        return false;
    *row = (struct row){.cfa_register = cfa.base, .cfa_offset = cfa.offset};
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (cpu.callee_saved >> number & 1)
            row->rules[number] = rule_for(path->registers[number], number, cfa);
    }
    row->rules[REGISTER_RETURN] = rule_for(target, REGISTER_RETURN, cfa);
    return row->rules[REGISTER_RETURN].kind != RULE_UNDEFINED;
}

/* The row for the start of a path that has now left the stack as it was just after the call. */
static bool row_for_exit(const struct path *path, struct row *row)
{
    struct value sp = path->registers[REGISTER_SP];
    struct value cfa = add(sp, cpu.call_push);
    struct value at_call = path->sp_at_call;

    /* Running on from a call that never returns into the next function finds no frame at all. */
    if (cfa.kind == VALUE_SUM && at_call.kind == VALUE_SUM && cfa.base == at_call.base &&
        (int64_t)cfa.offset - at_call.offset <= cpu.call_push)
        return false;
    struct value on_top = sp.kind == VALUE_SUM ? load(path, sp) : path->just_pushed;
    struct value target = cpu.has_link_register ? path->registers[REGISTER_RETURN] : on_top;
    return row_for_return(path, target, cfa, row);
}

static bool is_return(struct search *search, const struct path *path,
                      const struct instruction *next)
{
    return (next->flow == FLOW_RETURN || next->flow == FLOW_JUMP_VIA_SLOT) &&
           row_for_exit(path, search->row);
}

bool infer_from_epilogue(const struct code_reader *code, uint64_t address, bool is_return_address,
                         struct row *row)
{
    struct search search = {.code = code,
                            .bounds = ANYWHERE,
                            .steps_left = MAX_STEPS,
                            .is_goal = is_return,
                            .row = row};

    return explore(&search, path_from(address, is_return_address));
}

static bool is_on_stack(struct value value)
{
    return value.kind == VALUE_SUM && value.base == REGISTER_SP;
}

/* Where a path from the function's start has left the caller's value of a register. */
static struct register_rule find_saved(const struct path *path, unsigned number)
{
    if (same_value(path->registers[number], initial_value(number)))
        return (struct register_rule){.kind = RULE_UNCHANGED};
    for (size_t i = 0; i < path->store_count; i++) {
        const struct store *saved = &path->stores[i];
        if (is_on_stack(saved->address) && same_value(saved->value, initial_value(number)))
            return saved_at(saved->address.offset - cpu.call_push);
    }
    return (struct register_rule){.kind = RULE_UNDEFINED};
}

static bool row_since_entry(const struct path *path, bool without_frame_pointer, struct row *row)
{
    struct value fp = path->registers[REGISTER_FP];
    bool uses_fp = !without_frame_pointer && is_on_stack(fp);
    struct value base = uses_fp ? fp : path->registers[REGISTER_SP];

    if (!is_on_stack(base))
        return false;
    *row = (struct row){.cfa_register = uses_fp ? REGISTER_FP : REGISTER_SP,
                        .cfa_offset = cpu.call_push - base.offset};
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (cpu.callee_saved >> number & 1)
            row->rules[number] = find_saved(path, number);
    }
    row->rules[REGISTER_RETURN] =
        cpu.has_link_register ? find_saved(path, REGISTER_RETURN) : saved_at(-cpu.call_push);
    return row->rules[REGISTER_RETURN].kind != RULE_UNDEFINED;
}

static bool is_sought_instruction(struct search *search, const struct path *path,
                                  const struct instruction *next)
{
    (void)next;
    return path->address == search->goal_address &&
           row_since_entry(path, search->without_frame_pointer, search->row);
}

/* The address after a call that never returns may be reached another way, with another frame. */
static bool is_sought_call(struct search *search, const struct path *path,
                           const struct instruction *next)
{
    if (next->flow != FLOW_CALL || path->address + next->size != search->goal_address)
        return false;
    struct path after = *path;
    note_call(&after);
    return row_since_entry(&after, search->without_frame_pointer, search->row);
}

bool infer_from_prologue(const struct code_reader *code, struct address_range function,
                         uint64_t address, bool is_return_address, bool without_frame_pointer,
                         struct row *row)
{
    struct search search = {.code = code,
                            .bounds = function,
                            .steps_left = MAX_STEPS,
                            .is_goal = is_return_address ? is_sought_call : is_sought_instruction,
                            .goal_address = address,
                            .starts_at_entry = true,
                            .without_frame_pointer = without_frame_pointer,
                            .row = row};

    return explore(&search, path_from(function.start, false));
}

static bool leaves_function(struct search *search, const struct path *path,
                            const struct instruction *next)
{
    switch (next->flow) {
    case FLOW_JUMP_COMPUTED:
        return false;
    case FLOW_BRANCH:
    case FLOW_JUMP:
        return !range_contains(search->bounds, next->target);
    case FLOW_NEXT:
    case FLOW_PADDING:
    case FLOW_CALL:
        return !range_contains(search->bounds, path->address + next->size);
    default:
        return true;
    }
}

bool is_bound_to_jump_away(const struct code_reader *code, struct address_range function,
                           uint64_t address)
{
    struct search search = {
        .code = code, .bounds = function, .steps_left = MAX_STEPS, .is_goal = leaves_function};

    return !explore(&search, path_from(address, false));
}

static bool has_called(const struct path *path)
{
    return path->sp_at_call.kind != VALUE_UNKNOWN;
}

void row_from_frame_record(struct row *row)
{
    *row = (struct row){.cfa_register = REGISTER_FP, .cfa_offset = 2 * (int64_t)WORD};
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (cpu.callee_saved >> number & 1)
            row->rules[number].kind = RULE_UNDEFINED;
    }
    row->rules[REGISTER_FP] = saved_at(-2 * (int64_t)WORD);
    row->rules[REGISTER_RETURN] = saved_at(-WORD);
}

static enum landmark landmark_at(const struct code_reader *code, uint64_t address)
{
    uint8_t buffer[LANDMARK_SIZE];

    return cpu_landmark(code->read(code->context, address, buffer, sizeof buffer));
}

static bool is_nearby_exit(struct search *search, const struct path *path,
                           const struct instruction *next)
{
    if (is_return(search, path, next))
        return true;
    if (has_called(path))
        return false;
    enum landmark landmark = landmark_at(search->code, path->address);
    return (landmark == LANDMARK_PROLOGUE || landmark == LANDMARK_METHOD_JUMP) &&
           row_for_exit(path, search->row);
}

bool infer_from_nearby_exit(const struct code_reader *code, uint64_t address,
                            bool is_return_address, struct row *row)
{
    struct search search = {.code = code,
                            .bounds = ANYWHERE,
                            .steps_left = MAX_NEARBY_STEPS,
                            .is_goal = is_nearby_exit,
                            .row = row};

    return explore(&search, path_from(address, is_return_address));
}

static bool builds_frame(const struct instruction *instruction)
{
    const struct effect *effect = &instruction->effects[0];

    return instruction->effect_count && effect->kind != EFFECT_LOAD &&
           (effect->base == REGISTER_SP || effect->base == REGISTER_FP) &&
           (effect->value == REGISTER_SP || effect->value == REGISTER_FP);
}

bool infer_from_fixed_frame(const struct code_reader *code, uint64_t start, uint64_t address,
                            struct row *row)
{
    struct path path = path_from(start, false);
    struct instruction next;

    while (path.address < address && code_reader_decode(code, path.address, &next) &&
           builds_frame(&next))
        execute(&path, &next);
    bool is_linked =
        same_value(load(&path, path.registers[REGISTER_FP]), initial_value(REGISTER_FP));
    /* What follows the prologue is free to change any register that it saved. */
    if (path.address < address)
        clobber(&path, ~((uint64_t)1 << REGISTER_SP | (uint64_t)is_linked << REGISTER_FP));
    return row_since_entry(&path, !is_linked, row);
}

static bool is_computed_jump(struct search *search, const struct path *path,
                             const struct instruction *next)
{
    return next->flow == FLOW_JUMP_COMPUTED && !has_called(path) &&
           landmark_at(search->code, path->address) != LANDMARK_BYTECODE_JUMP;
}

bool is_near_computed_jump(const struct code_reader *code, uint64_t address)
{
    struct search search = {.code = code,
                            .bounds = ANYWHERE,
                            .steps_left = MAX_NEARBY_STEPS,
                            .is_goal = is_computed_jump};

    return explore(&search, path_from(address, false));
}
