#include "base/cursor.h"
#include "base/interner.h"
#include "base/number_list.h"
#include "base/order.h"
#include "base/text.h"
#include "test.h"

TEST(a_map_agrees_with_an_array_under_random_changes)
{
    enum {
        KEYS = 500
    };
    CLEANUP(map_deinit) struct map map = {0};
    uint32_t expected[KEYS] = {0};
    uint64_t seed = 1;

    for (int step = 0; step < 100000; step++) {
        uint64_t key = next_random(&seed) % KEYS;
        expected[key] = next_random(&seed) % 3;
        if (expected[key])
            map_put(&map, key << 40, expected[key]);
        else
            map_remove(&map, key << 40);
        key = next_random(&seed) % KEYS;
        assert_int_equal(map_get(&map, key << 40), expected[key]);
    }
}

TEST(sorting_is_stable_and_searching_finds_the_floor)
{
    struct item {
        uint64_t key;
        size_t order;
    };
    AUTO_VECTOR VECTOR(struct item) items = {0};
    uint64_t seed = 2;

    for (size_t i = 0; i < 5000; i++)
        vector_push(&items, {(next_random(&seed) % 300 + 1) << next_random(&seed) % 50, i});
    vector_sort_by_key(&items);
    for (size_t i = 1; i < items.count; i++) {
        const struct item *item = &items.items[i];
        assert_true(item[-1].key < item->key ||
                    (item[-1].key == item->key && item[-1].order < item->order));
        if (item[-1].key < item->key)
            assert_ptr_equal(vector_floor(&items, item->key - 1), item - 1);
    }
    assert_null(vector_floor(&items, 0));
}

TEST(equal_strings_share_a_number_even_if_one_was_appended)
{
    struct interner strings;

    interner_init(&strings);
    interner_append(&strings, "alphabet", 5);
    assert_int_equal(intern(&strings, "alpha"), 1);
    assert_int_equal(intern(&strings, "alph"), 2);
    assert_int_equal(intern_bytes(&strings, "alpha", 0), 0);
    interner_deinit(&strings);
}

TEST(a_cursor_reads_dwarfs_examples_and_never_passes_its_end)
{
    struct cursor cursor = cursor_over("\xb9\x64\xff\x7e\x80", 5);

    assert_int_equal(cursor_uleb(&cursor), 12857);
    assert_int_equal(cursor_sleb(&cursor), -129);
    assert_false(cursor.failed);
    assert_int_equal(cursor_uleb(&cursor), 0);
    assert_true(cursor.failed);
    cursor = cursor_over("abc", 3);
    assert_string_equal(cursor_text(&cursor), "");
    assert_true(cursor.failed);
}

static void assert_printable(const char *text, const char *expected)
{
    AUTO_FREE char *safe = printable(text);

    assert_string_equal(safe, expected);
}

TEST(printable_text_has_no_control_and_no_bad_byte)
{
    assert_printable("größe 名前", "größe 名前");
    assert_printable("a\033[2Jb\n", "a\\x1b[2Jb\\x0a");
    assert_printable("\xc2\x9b\xff\xe2\x82", "\\xc2\\x9b\\xff\\xe2\\x82");
    assert_printable((const char[]){'\xe2', '\x80', '\xae', '\0'}, "\\xe2\\x80\\xae");
    assert_int_equal(text_width("größe 名前"), 10);
}

TEST(number_lists_take_ranges_and_spaces)
{
    AUTO_VECTOR number_list list = {0};

    assert_true(number_list_parse(" 0-3, 8\n", &list));
    assert_true(number_list_contains(&list, 3) && number_list_contains(&list, 8));
    assert_false(number_list_contains(&list, 4));
    assert_false(number_list_parse("3-1", &list) || number_list_parse("-1", &list) ||
                 number_list_parse("1x", &list) || number_list_parse("", &list));
}

RUN_TESTS(CASE(a_map_agrees_with_an_array_under_random_changes),
          CASE(sorting_is_stable_and_searching_finds_the_floor),
          CASE(equal_strings_share_a_number_even_if_one_was_appended),
          CASE(a_cursor_reads_dwarfs_examples_and_never_passes_its_end),
          CASE(printable_text_has_no_control_and_no_bad_byte),
          CASE(number_lists_take_ranges_and_spaces))
