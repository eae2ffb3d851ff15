#include "unwind/expression.h"

#include "unwind/cpu.h"

#include <dwarf.h>

#define STACK_CAPACITY 32
#define MAX_STEPS 1000

struct machine {
    struct bytes expression;
    struct cursor code;
    const struct registers *registers;
    struct stack_memory *memory;
    uint64_t stack[STACK_CAPACITY];
    size_t depth;
    enum stop stop;
};

static void halt(struct machine *machine, enum stop stop)
{
    if (!machine->stop)
        machine->stop = stop;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == STACK_CAPACITY)
        halt(machine, STOP_NO_RULE);
    else
        machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, size_t below_top)
{
    if (below_top < machine->depth)
        return machine->stack[machine->depth - 1 - below_top];
    halt(machine, STOP_NO_RULE);
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);

    machine->depth -= machine->depth > 0;
    return value;
}

static void push_register(struct machine *machine, uint64_t number)
{
    uint64_t offset = (uint64_t)cursor_sleb(&machine->code);
    uint64_t constant;

    if (register_is_known(machine->registers, number))
        push(machine, machine->registers->values[number] + offset);
    else if (cpu_constant_register(number, &constant))
        push(machine, constant + offset);
    else
        halt(machine, STOP_UNKNOWN_REGISTER);
}

static void dereference(struct machine *machine, size_t size)
{
    uint64_t value = 0;

    if (!stack_read(machine->memory, pop(machine), &value))
        halt(machine, STOP_STACK_CUT);
    push(machine, size < sizeof value ? value & ~(UINT64_MAX << size * 8) : value);
}

static void jump(struct machine *machine, bool is_taken)
{
    int16_t distance = (int16_t)cursor_u16(&machine->code);
    uint64_t next = machine->expression.size - machine->code.left;

    if (is_taken && !machine->code.failed)
        machine->code = cursor_from(machine->expression, next + (uint64_t)distance);
}

/* Moves the top of the stack down past the next `count` entries. */
static void sink(struct machine *machine, size_t count)
{
    uint64_t top = peek(machine, 0);

    peek(machine, count);
    if (machine->stop)
        return;
    uint64_t *lowest = &machine->stack[machine->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

static bool combine(uint8_t operation, uint64_t left, uint64_t right, uint64_t *result)
{
    int64_t signed_left = (int64_t)left;
    int64_t signed_right = (int64_t)right;

    switch (operation) {
    case DW_OP_and:
        *result = left & right;
        return true;
    case DW_OP_or:
        *result = left | right;
        return true;
    case DW_OP_xor:
        *result = left ^ right;
        return true;
    case DW_OP_plus:
        *result = left + right;
        return true;
    case DW_OP_minus:
        *result = left - right;
        return true;
    case DW_OP_mul:
        *result = left * right;
        return true;
    case DW_OP_mod:
        *result = right ? left % right : 0;
        return right != 0;
    case DW_OP_shl:
        *result = right < 64 ? left << right : 0;
        return true;
    case DW_OP_shr:
        *result = right < 64 ? left >> right : 0;
        return true;
    case DW_OP_shra:
        *result = (uint64_t)(signed_left >> (right < 64 ? right : 63));
        return true;
    case DW_OP_eq:
        *result = signed_left == signed_right;
        return true;
    case DW_OP_ne:
        *result = signed_left != signed_right;
        return true;
    case DW_OP_lt:
        *result = signed_left < signed_right;
        return true;
    case DW_OP_le:
        *result = signed_left <= signed_right;
        return true;
    case DW_OP_gt:
        *result = signed_left > signed_right;
        return true;
    case DW_OP_ge:
        *result = signed_left >= signed_right;
        return true;
    case DW_OP_div:
        if (!right)
            return false;
        *result = signed_right == -1 ? -left : (uint64_t)(signed_left / signed_right);
        return true;
    default:
        return false;
    }
}

static bool read_constant(struct cursor *code, uint8_t operation, uint64_t *value)
{
    switch (operation) {
    case DW_OP_const1u:
        *value = cursor_u8(code);
        return true;
    case DW_OP_const2u:
        *value = cursor_u16(code);
        return true;
    case DW_OP_const4u:
        *value = cursor_u32(code);
        return true;
    case DW_OP_const1s:
        *value = (uint64_t)(int8_t)cursor_u8(code);
        return true;
    case DW_OP_const2s:
        *value = (uint64_t)(int16_t)cursor_u16(code);
        return true;
    case DW_OP_const4s:
        *value = (uint64_t)(int32_t)cursor_u32(code);
        return true;
    case DW_OP_const8u:
    case DW_OP_const8s:
        *value = cursor_u64(code);
        return true;
    case DW_OP_constu:
        *value = cursor_uleb(code);
        return true;
    case DW_OP_consts:
        *value = (uint64_t)cursor_sleb(code);
        return true;
    default:
        *value = operation - (uint64_t)DW_OP_lit0;
        return operation >= DW_OP_lit0 && operation <= DW_OP_lit31;
    }
}

static void execute_arithmetic(struct machine *machine, uint8_t operation)
{
    uint64_t top = pop(machine);
    uint64_t result = 0;

    if (operation == DW_OP_neg || (operation == DW_OP_abs && (int64_t)top < 0))
        result = -top;
    else if (operation == DW_OP_abs)
        result = top;
    else if (operation == DW_OP_not)
        result = ~top;
    else if (operation == DW_OP_plus_uconst)
        result = top + cursor_uleb(&machine->code);
    else if (!combine(operation, pop(machine), top, &result))
        halt(machine, STOP_NO_RULE);
    push(machine, result);
}

static void execute(struct machine *machine, uint8_t operation)
{
    struct cursor *code = &machine->code;
    uint64_t constant;

    switch (operation) {
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(machine, operation - DW_OP_breg0);
        break;
    case DW_OP_bregx:
        push_register(machine, cursor_uleb(code));
        break;
    case DW_OP_deref:
        dereference(machine, sizeof(uint64_t));
        break;
    case DW_OP_deref_size:
        dereference(machine, cursor_u8(code));
        break;
    case DW_OP_dup:
        push(machine, peek(machine, 0));
        break;
    case DW_OP_over:
        push(machine, peek(machine, 1));
        break;
    case DW_OP_pick:
        push(machine, peek(machine, cursor_u8(code)));
        break;
    case DW_OP_drop:
        pop(machine);
        break;
    case DW_OP_swap:
        sink(machine, 1);
        break;
    case DW_OP_rot:
        sink(machine, 2);
        break;
    case DW_OP_skip:
        jump(machine, true);
        break;
    case DW_OP_bra:
        jump(machine, pop(machine) != 0);
        break;
    case DW_OP_nop:
        break;
    default:
        if (read_constant(code, operation, &constant))
            push(machine, constant);
        else
            execute_arithmetic(machine, operation);
    }
}

enum stop expression_evaluate(struct bytes expression, const struct registers *registers,
                              struct stack_memory *memory, const uint64_t *initial,
                              uint64_t *result)
{
    struct machine machine = {.expression = expression,
                              .code = cursor_from(expression, 0),
                              .registers = registers,
                              .memory = memory};

    if (initial)
        push(&machine, *initial);
    for (int steps = 0; steps < MAX_STEPS && machine.code.left && !machine.stop; steps++)
        execute(&machine, cursor_u8(&machine.code));
    if (machine.code.left || machine.code.failed)
        halt(&machine, STOP_NO_RULE);
    *result = pop(&machine);
    return machine.stop;
}
