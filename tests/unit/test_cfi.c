/* Every row of real libraries' call frame tables, against libdw's reading of them. */
#include "test.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <link.h>

static void compare_cfa(Dwarf_Frame *theirs, const struct row *ours)
{
    Dwarf_Op *operations;
    size_t count;

    assert_int_equal(dwarf_frame_cfa(theirs, &operations, &count), 0);
    if (count == 1 && operations[0].atom == DW_OP_bregx) {
        assert_int_equal(ours->cfa_expression.size, 0);
        assert_int_equal(ours->cfa_register, operations[0].number);
        assert_int_equal(ours->cfa_offset, operations[0].number2);
    } else {
        assert_true(ours->cfa_expression.size > operations[count - 1].offset);
        assert_int_equal(ours->cfa_expression.data[0], operations[0].atom);
    }
}

static void compare_register(Dwarf_Frame *theirs, const struct register_rule *ours, int number)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;

    assert_int_equal(dwarf_frame_register(theirs, number, room, &operations, &count), 0);
    if (count == 0) {
        /* libdw starts from the ABI's defaults, so only for the return address does "undefined"
         * come from the table. */
        assert_true(ours->kind == RULE_UNCHANGED || ours->kind == RULE_UNDEFINED);
        if (number == REGISTER_RETURN)
            assert_int_equal(ours->kind == RULE_UNDEFINED, operations == room);
    } else if (operations != room) {
        assert_int_equal(ours->kind, operations[count - 1].atom == DW_OP_stack_value
                                         ? RULE_IS_EXPRESSION
                                         : RULE_SAVED_AT_EXPRESSION);
        assert_int_equal(ours->expression[0], operations[1].atom);
    } else if (operations[0].atom == DW_OP_regx) {
        assert_int_equal(ours->kind, RULE_IN_REGISTER);
        assert_int_equal(ours->other_register, operations[0].number);
    } else if (number != REGISTER_SP || ours->kind != RULE_UNCHANGED) {
        assert_int_equal(ours->kind, operations[count - 1].atom == DW_OP_stack_value
                                         ? RULE_IS_OFFSET
                                         : RULE_SAVED_AT_OFFSET);
        assert_int_equal(ours->offset, count > 1 && operations[1].atom == DW_OP_plus_uconst
                                           ? operations[1].number
                                           : 0);
    }
}

static void compare_row(struct frame_table *table, Dwarf_Frame *theirs, uint64_t address)
{
    struct frame_entry entry;
    struct row ours;
    bool is_signal_frame;

    assert_true(frame_table_find(table, address, &entry));
    assert_true(cfi_row_at(&entry, address, &ours));
    dwarf_frame_info(theirs, NULL, NULL, &is_signal_frame);
    assert_int_equal(ours.is_signal_frame, is_signal_frame);
    compare_cfa(theirs, &ours);
    for (int number = 0; number <= REGISTER_RETURN; number++)
        compare_register(theirs, &ours.rules[number], number);
}

static void compare_library(const char *name, bool without_header)
{
    void *library = dlopen(name, RTLD_LAZY);
    struct link_map *loaded = NULL;
    struct frame_table table;
    size_t rows = 0;

    assert_true(library && dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0);
    AUTO_IMAGE struct image *image = loaded ? image_open(loaded->l_name) : NULL;
    if (!image) {
        fail_msg("cannot open %s", name);
        return;
    }
    Elf *elf = elf_memory((char *)image->file.data, image->file.size);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    const struct section *text = image_section(image, ".text");
    if (without_header)
        ((Elf64_Phdr *)image_segment(image, PT_GNU_EH_FRAME))->p_type = PT_NULL;
    frame_table_init(&table, image);
    for (Dwarf_Addr address = text->header.sh_addr, end;
         address < text->header.sh_addr + text->header.sh_size; address = end) {
        AUTO_FREE Dwarf_Frame *theirs = NULL;
        end = address + 1;
        if (dwarf_cfi_addrframe(cfi, address, &theirs) != 0) {
            assert_false(frame_table_find(&table, address, &(struct frame_entry){0}));
            continue;
        }
        dwarf_frame_info(theirs, NULL, &end, NULL);
        compare_row(&table, theirs, address);
        compare_row(&table, theirs, end - 1);
        rows++;
    }
    assert_true(rows > 10000);
    frame_table_deinit(&table);
    dwarf_cfi_end(cfi);
    elf_end(elf);
}

TEST(every_row_of_libc_matches_libdw)
{
    compare_library("libc.so.6", false);
}

TEST(every_row_of_libstdcxx_matches_libdw)
{
    compare_library("libstdc++.so.6", false);
}

TEST(the_rows_are_the_same_without_a_search_table)
{
    compare_library("libc.so.6", true);
}

static enum stop evaluate(const uint8_t *code, size_t size, uint64_t *result)
{
    static const uint64_t stack[] = {7, 0x1234};
    struct stack_memory memory = {.near = {1000, {(const uint8_t *)stack, sizeof stack}}};
    struct registers registers = {0};

    register_set(&registers, 7, 1000);
    register_set(&registers, 16, 0x40102b);
    return expression_evaluate((struct bytes){code, size}, &registers, &memory, NULL, result);
}

#define EVALUATE(result, ...)                                                                      \
    evaluate((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}), result)

TEST(expressions_give_what_dwarf_defines)
{
    uint64_t value;

    /* The rule of a PLT stub, past its push. */
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
                              DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
                     0);
    assert_int_equal(value, 1016);
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus_uconst, 8), 0);
    assert_int_equal(value, 0x123c);
    assert_int_equal(
        EVALUATE(&value, DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_minus, DW_OP_mul), 0);
    assert_int_equal(value, -3);
    assert_int_equal(EVALUATE(&value, DW_OP_breg3, 0), STOP_UNKNOWN_REGISTER);
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 16, DW_OP_deref), STOP_STACK_CUT);
    assert_int_equal(EVALUATE(&value, DW_OP_lit1, DW_OP_lit0, DW_OP_div), STOP_NO_RULE);
    assert_int_equal(EVALUATE(&value, DW_OP_skip, 0xfd, 0xff), STOP_NO_RULE);
}

TEST(random_programs_end_and_some_are_rejected)
{
    uint64_t seed = 3;
    size_t rejected = 0;
    uint8_t code[24];

    for (int round = 0; round < 50000; round++) {
        struct frame_entry entry = {{0, 100},
                                    {1, -8, REGISTER_RETURN, .pointer_encoding = 0},
                                    cursor_over(code, sizeof code)};
        struct row row;
        uint64_t value;
        for (size_t i = 0; i < sizeof code; i++)
            code[i] = (uint8_t)next_random(&seed) % (round % 2 ? 0x30 : 0xff);
        rejected += !cfi_row_at(&entry, 99, &row);
        rejected += evaluate(code, sizeof code, &value) != STOP_NOT_YET;
    }
    assert_in_range(rejected, 50000, 99999);
}

RUN_TESTS(CASE(every_row_of_libc_matches_libdw), CASE(every_row_of_libstdcxx_matches_libdw),
          CASE(the_rows_are_the_same_without_a_search_table),
          CASE(expressions_give_what_dwarf_defines),
          CASE(random_programs_end_and_some_are_rejected))
