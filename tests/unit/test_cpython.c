/* The walk over CPython's frames takes any bytes for memory: it ends, stays within what it may
 * read, and gives no frame that is not code. */
#include "channel/cpython.h"
#include "channel/python_hook.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define BASE 0x10000
#define WORDS 256
#define CODE_TYPE 0x7777
#define ROOM 8

static uint64_t memory[WORDS];

static const void *view(void *context, uint64_t address, size_t size)
{
    (void)context;
    if (address - BASE >= sizeof memory || size > sizeof memory - (address - BASE))
        return NULL;
    return (const char *)memory + (address - BASE);
}

/* Mostly words that lead somewhere, so that walks go far and run in circles. */
static void scramble(void)
{
    for (size_t i = 0; i < WORDS; i++) {
        const uint64_t choices[] = {0,
                                    CODE_TYPE,
                                    BASE + random() % WORDS * sizeof *memory,
                                    BASE + random() % WORDS * sizeof *memory,
                                    random() % 0x1000,
                                    (uint64_t)random() << 33 ^ random()};
        memory[i] = choices[random() % (sizeof choices / sizeof *choices)];
    }
}

/* Gives the number of frames. */
static size_t walk_from(const struct cpython_reader *reader, uint64_t address)
{
    struct cpython_frame frames[ROOM];
    struct cpython_stack stack = {.frames = frames, .capacity = ROOM};
    enum cpython_ending ending = cpython_walk(reader, address, &stack);
    struct cpython_code code;

    assert_true(ending == CPYTHON_CUT ? stack.count == ROOM : stack.count <= ROOM);
    assert_true(ending != CPYTHON_BROKEN || !stack.count);
    for (size_t i = 0; i < stack.count; i++)
        assert_memory_equal(view(NULL, frames[i].code + reader->layout->object.type, 8),
                            &reader->code_type, 8);
    if (cpython_read_code(reader, address, &code)) {
        assert_true(cpython_code_id(&code) != 0);
        cpython_line_at(&code, (int32_t)(random() % 1000));
    }
    return stack.count;
}

static void test_any_memory_can_be_walked(void **state)
{
    size_t found = 0;

    (void)state;
    srandom(1);
    for (uint32_t round = 0; round < 1400; round++) {
        uint32_t minor = 9 + round % 7;
        const struct cpython_reader reader = {
            .layout = cpython_layout_of(0x030000f0 | (minor > 14 ? 14 : minor) << 16, minor > 14),
            .code_type = CODE_TYPE,
            .view = view};
        scramble();
        for (size_t i = 0; i < WORDS; i++)
            found += walk_from(&reader, BASE + i * sizeof *memory);
    }
    assert_true(found > 100);
}

static void test_only_released_versions_are_known(void **state)
{
    const char *const known[] = {"3.9.0", "3.12.11 (main)", "3.14.0rc1", "3.13.2+"};
    const char *const unknown[] = {"3.8.20", "3.15.0", "3.14.0b4", "2.9.1", "4.9.0", "3.12", ""};

    (void)state;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        assert_non_null(cpython_layout_of(cpython_parse_version(known[i]), false));
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
        assert_null(cpython_layout_of(cpython_parse_version(unknown[i]), false));
    assert_null(cpython_layout_of(cpython_parse_version("3.13.1"), true));
}

static void test_the_hook_is_found_among_other_entries(void **state)
{
    const char *list = "/a:/lib/sonde/python:/dev/null/proc/1/fd/2:/b";
    struct hook_entries hook = find_hook(list);
    char setting[100];

    (void)state;
    assert_string_equal(hook.start, "/lib/sonde/python:/dev/null/proc/1/fd/2:/b");
    assert_string_equal(hook.channel, "/proc/1/fd/2:/b");
    assert_string_equal(hook.end, ":/b");
    assert_null(find_hook("/home/sonde/python:/b").start);
    write_hook_setting(setting, "", "/lib/libsonde.so", "/proc/1/fd/2");
    assert_string_equal(setting, "PYTHONPATH=/lib/sonde/python:/dev/null/proc/1/fd/2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_memory_can_be_walked),
        cmocka_unit_test(test_only_released_versions_are_known),
        cmocka_unit_test(test_the_hook_is_found_among_other_entries),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
