#include "binary/instruction.h"

#include <Zydis/Zydis.h>
#include <stdio.h>

#define WORD 8
#define DIRECT_CALL_OPCODE 0xe8
#define DIRECT_CALL_SIZE 5
#define INDIRECT_CALL_OPCODE 0xff
/* Which operation that opcode stands for is in the byte after it. */
#define MODRM_DIGIT(byte) ((byte) >> 3 & 7)
#define NEAR_CALL_DIGIT 2
#define LONGEST_INDIRECT_CALL 7
#define USUAL_STUB_SIZE 16

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(struct bytes code, struct decoded *decoded)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return code.size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size,
                                               &decoded->instruction, decoded->operands));
}

static uint8_t dwarf_number(ZydisRegister name)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

    if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    return numbers[name - ZYDIS_REGISTER_RAX];
}

static uint8_t whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(operand->reg.value)
                                                        : NO_REGISTER;
}

/* The base of a plain `offset(base)` operand. */
static uint8_t memory_base(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return NO_REGISTER;
    return dwarf_number(operand->mem.base);
}

static bool add_effect(struct instruction *result, enum effect_kind kind, uint8_t value,
                       uint8_t base, int64_t offset)
{
    if (base == NO_REGISTER || (value == NO_REGISTER && kind != EFFECT_STORE))
        return false;
    result->effects[result->effect_count++] =
        (struct effect){.kind = kind, .value = value, .base = base, .offset = offset};
    return true;
}

static bool add_pop(struct instruction *result, uint8_t value)
{
    add_effect(result, EFFECT_MOVE, REGISTER_SP, REGISTER_SP, WORD);
    add_effect(result, EFFECT_LOAD, value, REGISTER_SP, -WORD);
    return true;
}

static bool add_move(struct instruction *result, const ZydisDecodedOperand *to,
                     const ZydisDecodedOperand *from)
{
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return add_effect(result, EFFECT_STORE, whole_register(from), memory_base(to),
                          to->mem.disp.value);
    if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return add_effect(result, EFFECT_LOAD, whole_register(to), memory_base(from),
                          from->mem.disp.value);
    return add_effect(result, EFFECT_MOVE, whole_register(to), whole_register(from), 0);
}

/* False if the instruction is not one of those that build and take down frames. */
static bool describe_effects(const struct decoded *decoded, struct instruction *result)
{
    const ZydisDecodedOperand *first = &decoded->operands[0];
    const ZydisDecodedOperand *second = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;

    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        add_effect(result, EFFECT_STORE,
                   mnemonic == ZYDIS_MNEMONIC_PUSH ? whole_register(first) : NO_REGISTER,
                   REGISTER_SP, -WORD);
        return add_effect(result, EFFECT_MOVE, REGISTER_SP, REGISTER_SP, -WORD);
    case ZYDIS_MNEMONIC_POP:
        return add_pop(result, whole_register(first));
    case ZYDIS_MNEMONIC_POPFQ:
        return add_pop(result, NO_REGISTER);
    case ZYDIS_MNEMONIC_LEAVE:
        add_effect(result, EFFECT_MOVE, REGISTER_SP, REGISTER_FP, 0);
        return add_pop(result, REGISTER_FP);
    case ZYDIS_MNEMONIC_MOV:
        return add_move(result, first, second);
    case ZYDIS_MNEMONIC_LEA:
        return add_effect(result, EFFECT_MOVE, whole_register(first), memory_base(second),
                          second->mem.disp.value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               add_effect(result, EFFECT_MOVE, whole_register(first), whole_register(first),
                          mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s
                                                         : -second->imm.value.s);
    default:
        return false;
    }
}

static uint64_t written_registers(const struct decoded *decoded)
{
    uint64_t written = 0;

    for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        uint8_t number = dwarf_number(
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
        if (number != NO_REGISTER)
            written |= (uint64_t)1 << number;
    }
    return written;
}

static enum flow describe_flow(const struct decoded *decoded, uint64_t address, uint64_t *target)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const ZydisDecodedOperand *operand = &decoded->operands[0];
    ZyanU64 absolute = 0;
    bool is_absolute =
        instruction->operand_count_visible &&
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(instruction, operand, address, &absolute));
    bool is_direct = is_absolute && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        *target = is_direct ? absolute : 0;
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        *target = absolute;
        if (is_direct)
            return FLOW_JUMP;
        return is_absolute ? FLOW_JUMP_VIA_SLOT : FLOW_JUMP_COMPUTED;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_NOP:
        return FLOW_PADDING;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_TRAP;
    default:
        *target = is_direct ? absolute : 0;
        return is_direct ? FLOW_BRANCH : FLOW_NEXT;
    }
}

bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
    struct decoded decoded;

    if (!decode(code, &decoded))
        return false;
    *instruction = (struct instruction){.size = decoded.instruction.length};
    instruction->flow = describe_flow(&decoded, address, &instruction->target);
    if (instruction->flow != FLOW_CALL && instruction->flow != FLOW_RETURN &&
        !describe_effects(&decoded, instruction))
        instruction->clobbered = written_registers(&decoded);
    return true;
}

static bool decode_without_operands(struct bytes code, ZydisDecodedInstruction *bare)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return code.size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, bare));
}

bool instruction_decode_flow(struct bytes code, uint64_t address, struct instruction *instruction)
{
    ZydisDecodedInstruction bare;

    if (!decode_without_operands(code, &bare))
        return false;
    if (bare.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
        bare.meta.category == ZYDIS_CATEGORY_INTERRUPT || bare.mnemonic == ZYDIS_MNEMONIC_NOP ||
        bare.mnemonic == ZYDIS_MNEMONIC_UD2 || bare.mnemonic == ZYDIS_MNEMONIC_HLT)
        return instruction_decode(code, address, instruction);
    *instruction = (struct instruction){.size = bare.length, .flow = FLOW_NEXT};
    return true;
}

bool ends_with_call(struct bytes code)
{
    const uint8_t *end = code.data + code.size;

    if (code.size >= DIRECT_CALL_SIZE && end[-DIRECT_CALL_SIZE] == DIRECT_CALL_OPCODE)
        return true;
    for (size_t size = 2; size <= LONGEST_INDIRECT_CALL && size <= code.size; size++) {
        struct bytes tail = {.data = end - size, .size = size};
        ZydisDecodedInstruction bare;
        if (tail.data[0] == INDIRECT_CALL_OPCODE && MODRM_DIGIT(tail.data[1]) == NEAR_CALL_DIGIT &&
            decode_without_operands(tail, &bare) && bare.length == size)
            return true;
    }
    return false;
}

uint64_t plt_slot(struct bytes plt, uint64_t plt_address, uint64_t stub_size, uint64_t address)
{
    struct instruction instruction;

    stub_size = stub_size == WORD ? WORD : USUAL_STUB_SIZE;
    uint64_t start = (address - plt_address) / stub_size * stub_size;
    for (uint64_t at = start; at < start + stub_size && at < plt.size; at += instruction.size) {
        struct bytes code = {.data = plt.data + at, .size = plt.size - at};
        if (!instruction_decode(code, plt_address + at, &instruction))
            break;
        if (instruction.flow == FLOW_JUMP_VIA_SLOT)
            return instruction.target;
    }
    return 0;
}

void instruction_format(struct bytes code, uint64_t address, char *text, size_t size)
{
    struct decoded decoded;
    ZydisFormatter formatter;
    uint64_t target = 0;

    if (!decode(code, &decoded)) {
        snprintf(text, size, "(bad)");
        return;
    }
    enum flow flow = describe_flow(&decoded, address, &target);
    if (target && flow != FLOW_JUMP_VIA_SLOT) {
        snprintf(text, size, "%s", ZydisMnemonicGetString(decoded.instruction.mnemonic));
        return;
    }
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                              (ZyanUPointer)ZYDIS_PADDING_DISABLED);
    ZydisFormatterFormatInstruction(&formatter, &decoded.instruction, decoded.operands,
                                    decoded.instruction.operand_count_visible, text, size, address,
                                    NULL);
}
