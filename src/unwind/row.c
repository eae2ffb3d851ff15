#include "unwind/row.h"

#include "unwind/cpu.h"
#include "unwind/expression.h"

bool read_saved_register(struct stack_memory *memory, uint64_t slot, uint64_t sp, uint64_t *value,
                         bool is_known)
{
    if (slot >= sp)
        return stack_read(memory, slot, value);
    return (sp - slot <= cpu.red_zone && stack_copy_read(&memory->near, slot, value)) || is_known;
}

struct step {
    const struct row *row;
    const struct registers *callee;
    struct stack_memory *memory;
    uint64_t cfa;
};

static enum stop evaluate_rule(const struct step *step, const struct register_rule *rule,
                               uint64_t *result)
{
    struct bytes expression = {.data = rule->expression, .size = rule->expression_size};

    return expression_evaluate(expression, step->callee, step->memory, &step->cfa, result);
}

static enum stop recover_saved(const struct step *step, unsigned number, uint64_t slot,
                               uint64_t *value)
{
    uint64_t sp = step->callee->values[REGISTER_SP];
    bool found;

    if (number == REGISTER_PC || step->row->is_signal_frame)
        found = stack_read(step->memory, slot, value);
    else
        found = read_saved_register(step->memory, slot, sp, value,
                                    register_is_known(step->callee, number));
    return found ? STOP_NOT_YET : STOP_STACK_CUT;
}

static enum stop recover(const struct step *step, unsigned number, uint64_t *value)
{
    const struct register_rule *rule = &step->row->rules[number];
    const struct registers *callee = step->callee;
    uint64_t holder = rule->kind == RULE_IN_REGISTER ? rule->other_register : number;
    uint64_t slot = 0;
    enum stop stop;

    *value = callee->values[number];
    switch (rule->kind) {
    case RULE_UNDEFINED:
        return STOP_UNKNOWN_REGISTER;
    case RULE_IS_OFFSET:
        *value = step->cfa + (uint64_t)rule->offset;
        return STOP_NOT_YET;
    case RULE_IS_EXPRESSION:
        return evaluate_rule(step, rule, value);
    case RULE_SAVED_AT_OFFSET:
        return recover_saved(step, number, step->cfa + (uint64_t)rule->offset, value);
    case RULE_SAVED_AT_EXPRESSION:
        stop = evaluate_rule(step, rule, &slot);
        if (stop)
            return stop;
        /* In a realigned frame, gcc keeps "rbp is saved at *rbp" in force after restoring rbp.
         * The slot is then outside the frame. */
        if (number != REGISTER_FP || step->row->is_signal_frame || slot < step->cfa)
            return recover_saved(step, number, slot, value);
        break;
    case RULE_UNCHANGED:
    case RULE_IN_REGISTER:
        break;
    }
    if (!register_is_known(callee, holder))
        return STOP_UNKNOWN_REGISTER;
    *value = callee->values[holder];
    return STOP_NOT_YET;
}

static enum stop find_cfa(struct step *step)
{
    const struct row *row = step->row;

    if (row->cfa_expression.size)
        return expression_evaluate(row->cfa_expression, step->callee, step->memory, NULL,
                                   &step->cfa);
    if (!register_is_known(step->callee, row->cfa_register))
        return STOP_UNKNOWN_REGISTER;
    step->cfa = step->callee->values[row->cfa_register] + (uint64_t)row->cfa_offset;
    return STOP_NOT_YET;
}

enum stop row_apply(const struct row *row, struct registers *registers, struct stack_memory *memory)
{
    struct step step = {.row = row, .callee = registers, .memory = memory};
    struct registers caller = {0};
    enum stop stop = find_cfa(&step);
    uint64_t value;

    if (stop)
        return stop;
    bool restores_pc = row->rules[REGISTER_PC].kind != RULE_UNCHANGED;
    if (!restores_pc && !cpu.has_link_register)
        return STOP_NO_RULE;
    stop = recover(&step, restores_pc ? REGISTER_PC : REGISTER_RETURN, &value);
    if (stop)
        return stop;
    register_set(&caller, REGISTER_PC, cpu_code_address(value));
    register_set(&caller, REGISTER_SP, step.cfa);

    for (unsigned number = 0; number < REGISTER_PC; number++) {
        bool survives = row->is_signal_frame || (cpu.callee_saved >> number & 1) ||
                        (number == REGISTER_SP && row->rules[number].kind != RULE_UNCHANGED);
        if (survives && recover(&step, number, &value) == STOP_NOT_YET)
            register_set(&caller, number, value);
    }
    *registers = caller;
    return STOP_NOT_YET;
}
