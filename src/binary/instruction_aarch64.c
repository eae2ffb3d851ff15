/* Frames and control flow need only a few classes of these fixed-size instructions, so they are
 * told apart by their bits. That also copes with extensions that Capstone, which supplies the text,
 * does not know. */
#include "binary/instruction.h"

#include <capstone/capstone.h>
#include <stdio.h>

#define SIZE 4
#define WORD 8
#define ZERO_OR_SP 31
#define PAGE_MASK (~(uint64_t)0xfff)
#define LONGEST_STUB 5 /* instructions, from the adrp on */

static uint32_t field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t bits, unsigned low, unsigned width)
{
    int64_t sign = (int64_t)1 << (width - 1);

    return ((int64_t)field(bits, low, width) ^ sign) - sign;
}

static bool is(uint32_t bits, uint32_t mask, uint32_t pattern)
{
    return (bits & mask) == pattern;
}

static uint32_t word_at(struct bytes code, size_t offset)
{
    struct cursor cursor = cursor_from(code, offset);

    return cursor_u32(&cursor);
}

static bool is_call(uint32_t bits)
{
    return is(bits, 0xfc000000, 0x94000000) || is(bits, 0xfefff000, 0xd63f0000);
}

static enum flow describe_flow(uint32_t bits, uint64_t address, uint64_t *target)
{
    if (is(bits, 0x7c000000, 0x14000000)) {
        *target = address + (uint64_t)(signed_field(bits, 0, 26) * SIZE);
        return is_call(bits) ? FLOW_CALL : FLOW_JUMP;
    }
    bool tests_bit = is(bits, 0x7e000000, 0x36000000);
    if (tests_bit || is(bits, 0xff000000, 0x54000000) || is(bits, 0x7e000000, 0x34000000)) {
        *target = address + (uint64_t)(signed_field(bits, 5, tests_bit ? 14 : 19) * SIZE);
        return FLOW_BRANCH;
    }
    if (is_call(bits))
        return FLOW_CALL;
    if (is(bits, 0xfffff000, 0xd65f0000))
        return FLOW_RETURN;
    /* Stubs and tail calls jump through x16 or x17. */
    if (is(bits, 0xfefff000, 0xd61f0000))
        return field(bits, 6, 4) == 8 ? FLOW_JUMP_VIA_SLOT : FLOW_JUMP_COMPUTED;
    if (bits == 0xd503201f)
        return FLOW_PADDING;
    return is(bits, 0xffff0000, 0) || is(bits, 0xffe0001f, 0xd4200000) ? FLOW_TRAP : FLOW_NEXT;
}

static void add_effect(struct instruction *result, enum effect_kind kind, uint32_t value,
                       uint32_t base, int64_t offset)
{
    result->effects[result->effect_count++] = (struct effect){
        .kind = kind, .value = (uint8_t)value, .base = (uint8_t)base, .offset = offset};
}

static void clobber(struct instruction *result, uint32_t number)
{
    if (number != ZERO_OR_SP)
        result->clobbered |= (uint64_t)1 << number;
}

static void add_access(struct instruction *result, bool is_load, bool is_whole, uint32_t value,
                       uint32_t base, int64_t offset)
{
    if (is_whole && value != ZERO_OR_SP)
        add_effect(result, is_load ? EFFECT_LOAD : EFFECT_STORE, value, base, offset);
    else if (is_load)
        clobber(result, value);
}

/* ldp and stp. In the index field, 1 moves the base afterwards and 3 beforehand. */
static void describe_pair(uint32_t bits, struct instruction *result)
{
    bool is_vector = field(bits, 26, 1);
    uint32_t size_code = field(bits, 30, 2);
    uint32_t index = field(bits, 23, 2);
    uint32_t base = field(bits, 5, 5);
    int64_t step = signed_field(bits, 15, 7) * (4 << (is_vector ? size_code : size_code / 2));
    int64_t offset = index == 1 ? 0 : step;
    bool loads_base_first = field(bits, 22, 1) && field(bits, 0, 5) == base;

    for (uint32_t i = 0; i < 2 && !is_vector; i++) {
        uint32_t second = i ^ loads_base_first;
        add_access(result, field(bits, 22, 1), size_code == 2, field(bits, second * 10, 5), base,
                   offset + (int64_t)second * WORD);
    }
    if (index & 1)
        add_effect(result, EFFECT_MOVE, base, base, step);
}

static void describe_single(uint32_t bits, struct instruction *result)
{
    bool is_scaled = field(bits, 24, 1);
    bool has_immediate = is_scaled || !field(bits, 21, 1);
    uint32_t index = is_scaled || !has_immediate ? 0 : field(bits, 10, 2);
    uint32_t base = field(bits, 5, 5);
    int64_t step = is_scaled ? (int64_t)field(bits, 10, 12) * WORD : signed_field(bits, 12, 9);
    bool is_atomic = !has_immediate && field(bits, 10, 2) == 0;

    if (!field(bits, 26, 1))
        add_access(result, field(bits, 22, 2) || is_atomic,
                   has_immediate && field(bits, 30, 2) == 3 && field(bits, 22, 2) < 2,
                   field(bits, 0, 5), base, index == 1 ? 0 : step);
    if (index & 1)
        add_effect(result, EFFECT_MOVE, base, base, step);
}

static void describe_effects(uint32_t bits, struct instruction *result)
{
    uint32_t destination = field(bits, 0, 5);

    if (is(bits, 0xbf800000, 0x91000000)) {
        /* add or sub of an immediate, which is also mov to or from sp */
        int64_t amount = (int64_t)field(bits, 10, 12) << field(bits, 22, 1) * 12;
        add_effect(result, EFFECT_MOVE, destination, field(bits, 5, 5),
                   field(bits, 30, 1) ? -amount : amount);
    } else if (is(bits, 0xffe0ffe0, 0xaa0003e0) && destination != ZERO_OR_SP &&
               field(bits, 16, 5) != ZERO_OR_SP) {
        add_effect(result, EFFECT_MOVE, destination, field(bits, 16, 5), 0);
    } else if (is(bits, 0x3a000000, 0x28000000)) {
        describe_pair(bits, result);
    } else if (is(bits, 0x3a000000, 0x38000000)) {
        describe_single(bits, result);
    } else if (is(bits, 0xbfe00000, 0x8b200000) || is(bits, 0xff800000, 0x92000000) ||
               is(bits, 0xffa0f800, 0x04205000)) {
        /* add or sub of a register, and, addvl: these can write sp */
        result->clobbered = (uint64_t)1 << destination;
    } else if (is(bits, 0x1c000000, 0x10000000) ||
               (is(bits, 0x0e000000, 0x0a000000) && !is(bits, 0x1fe00000, 0x1a400000)) ||
               is(bits, 0x0e400000, 0x08400000) || is(bits, 0xfff00000, 0xd5300000) ||
               is(bits, 0x5f20fc00, 0x1e200000)) {
        /* other arithmetic, other loads, mrs, and moves from floating point */
        clobber(result, destination);
    }
}

bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
    uint32_t bits = word_at(code, 0);

    if (code.size < SIZE || address % SIZE)
        return false;
    *instruction = (struct instruction){.size = SIZE};
    instruction->flow = describe_flow(bits, address, &instruction->target);
    if (instruction->flow == FLOW_NEXT)
        describe_effects(bits, instruction);
    return true;
}

bool instruction_decode_flow(struct bytes code, uint64_t address, struct instruction *instruction)
{
    return instruction_decode(code, address, instruction);
}

bool ends_with_call(struct bytes code)
{
    return code.size >= SIZE && is_call(word_at(code, code.size - SIZE));
}

/* A stub is [bti;] adrp x16, page; ldr x17, [x16, offset]; add; [autia;] br x17. */
uint64_t plt_slot(struct bytes plt, uint64_t plt_address, uint64_t stub_size, uint64_t address)
{
    const uint32_t landing_pad = 0xd503245f;
    uint64_t at = address - plt_address;

    (void)stub_size;
    at += word_at(plt, at) == landing_pad ? SIZE : 0;
    for (int back = 0; back < LONGEST_STUB; back++, at -= SIZE) {
        uint32_t page = word_at(plt, at);
        uint32_t load = word_at(plt, at + SIZE);
        if (is(page, 0x9f00001f, 0x90000010) && is(load, 0xffc003ff, 0xf9400211)) {
            int64_t pages = signed_field(page, 5, 19) * 4 + field(page, 29, 2);
            return ((plt_address + at) & PAGE_MASK) + (uint64_t)(pages * 4096) +
                   (uint64_t)field(load, 10, 12) * WORD;
        }
    }
    return 0;
}

void instruction_format(struct bytes code, uint64_t address, char *text, size_t size)
{
    uint64_t target = 0;
    cs_insn *decoded = NULL;
    csh decoder;

    describe_flow(word_at(code, 0), address, &target);
    snprintf(text, size, ".inst %#010x", word_at(code, 0));
    if (code.size < SIZE || cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &decoder) != CS_ERR_OK)
        return;
    if (cs_disasm(decoder, code.data, SIZE, address, 1, &decoded) == 1) {
        const char *last_operand = strrchr(decoded->op_str, '#');
        int kept = target && last_operand ? (int)(last_operand - decoded->op_str)
                                          : (int)strlen(decoded->op_str);
        kept -= kept && decoded->op_str[kept - 1] == ' ';
        snprintf(text, size, "%s%s%.*s", decoded->mnemonic, kept ? " " : "", kept, decoded->op_str);
        cs_free(decoded, 1);
    }
    cs_close(&decoder);
}
