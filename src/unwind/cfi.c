#include "unwind/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED_ROWS 8
#define PRIMARY_MASK 0xc0
#define OPERAND_MASK 0x3f

struct interpreter {
    const struct frame_common *common;
    struct cursor code;
    uint64_t address;
    struct row *row;
    struct row initial;
    struct row remembered[MAX_REMEMBERED_ROWS];
    size_t remembered_count;
};

static void set_rule(struct interpreter *state, uint64_t column, struct register_rule rule)
{
    /* Vector and floating-point registers never lead to a caller. */
    if (column < REGISTER_COUNT)
        state->row->rules[column] = rule;
}

static int64_t scaled(const struct interpreter *state, uint64_t factor)
{
    return (int64_t)(factor * (uint64_t)state->common->data_alignment);
}

static void restore(struct interpreter *state, uint64_t column)
{
    if (column < REGISTER_COUNT)
        state->row->rules[column] = state->initial.rules[column];
}

static struct bytes read_block(struct cursor *code)
{
    struct cursor block = cursor_split(code, cursor_uleb(code));

    return (struct bytes){.data = block.at, .size = block.left};
}

static struct register_rule read_rule(struct interpreter *state, uint8_t operation)
{
    struct cursor *code = &state->code;
    struct register_rule rule = {.kind = RULE_UNCHANGED};

    switch (operation) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return saved_at(scaled(state, cursor_leb(code, operation == DW_CFA_offset_extended_sf)));
    case DW_CFA_GNU_negative_offset_extended:
        return saved_at(scaled(state, -cursor_uleb(code)));
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        rule.kind = RULE_IS_OFFSET;
        rule.offset = scaled(state, cursor_leb(code, operation == DW_CFA_val_offset_sf));
        break;
    case DW_CFA_register:
        rule.kind = RULE_IN_REGISTER;
        rule.other_register = cursor_uleb(code);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression: {
        struct bytes block = read_block(code);
        rule.kind = operation == DW_CFA_expression ? RULE_SAVED_AT_EXPRESSION : RULE_IS_EXPRESSION;
        rule.expression = block.data;
        rule.expression_size = (uint32_t)block.size;
        break;
    }
    case DW_CFA_undefined:
        rule.kind = RULE_UNDEFINED;
        break;
    case DW_CFA_same_value:
        break;
    default:
        cursor_fail(code);
    }
    return rule;
}

static void define_cfa(struct interpreter *state, uint8_t operation)
{
    struct row *row = state->row;

    if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf) {
        row->cfa_register = cursor_uleb(&state->code);
        row->cfa_expression = (struct bytes){0};
    }
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
        row->cfa_offset = (int64_t)cursor_uleb(&state->code);
    else if (operation != DW_CFA_def_cfa_register)
        row->cfa_offset = scaled(state, (uint64_t)cursor_sleb(&state->code));
}

static void execute_extended(struct interpreter *state, uint8_t operation)
{
    struct cursor *code = &state->code;

    switch (operation) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* signatures are stripped from every return address */
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        state->address += cursor_integer(code, 1U << (operation - DW_CFA_advance_loc1)) *
                          state->common->code_alignment;
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(state, operation);
        break;
    case DW_CFA_def_cfa_expression:
        state->row->cfa_expression = read_block(code);
        break;
    case DW_CFA_remember_state:
        if (state->remembered_count == MAX_REMEMBERED_ROWS)
            cursor_fail(code);
        else
            state->remembered[state->remembered_count++] = *state->row;
        break;
    case DW_CFA_restore_state:
        if (state->remembered_count == 0)
            cursor_fail(code);
        else
            *state->row = state->remembered[--state->remembered_count];
        break;
    case DW_CFA_restore_extended:
        restore(state, cursor_uleb(code));
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(code);
        break;
    default: {
        uint64_t column = cursor_uleb(code);
        set_rule(state, column, read_rule(state, operation));
    }
    }
}

static bool run(struct interpreter *state, struct cursor program, uint64_t last_address)
{
    state->code = program;
    while (state->code.left && state->address <= last_address) {
        uint8_t operation = cursor_u8(&state->code);
        uint8_t operand = operation & OPERAND_MASK;
        switch (operation & PRIMARY_MASK) {
        case DW_CFA_advance_loc:
            state->address += operand * state->common->code_alignment;
            break;
        case DW_CFA_offset:
            set_rule(state, operand, saved_at(scaled(state, cursor_uleb(&state->code))));
            break;
        case DW_CFA_restore:
            restore(state, operand);
            break;
        default:
            execute_extended(state, operation);
        }
    }
    return !state->code.failed;
}

bool cfi_row_at(const struct frame_entry *entry, uint64_t link_address, struct row *row)
{
    struct interpreter state; /* not zeroed: the remembered rows are large */
    uint64_t return_column = entry->common.return_column;

    *row = (struct row){.cfa_register = REGISTER_COUNT,
                        .is_signal_frame = entry->common.is_signal_frame};
    state.common = &entry->common;
    state.address = entry->range.start;
    state.row = row;
    state.initial = *row;
    state.remembered_count = 0;
    if (return_column >= REGISTER_COUNT || !run(&state, entry->common.program, link_address))
        return false;
    state.initial = *row;
    if (!run(&state, entry->program, link_address))
        return false;

    if (return_column != REGISTER_RETURN) {
        struct register_rule itself = {.kind = RULE_IN_REGISTER, .other_register = return_column};
        struct register_rule rule = row->rules[return_column];
        row->rules[REGISTER_RETURN] = rule.kind == RULE_UNCHANGED ? itself : rule;
    }
    return true;
}
