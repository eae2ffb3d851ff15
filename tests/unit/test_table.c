#include "base/memory.h"
#include "report/table.h"
#include "test.h"

static void add_row(struct text_table *table, const char *name, const char *place)
{
    table_text(table, name);
    table_text(table, place);
    table_end_row(table, EMPHASIS_NONE);
}

TEST(a_minor_rows_long_name_cuts_nothing_of_a_major_row)
{
    CLEANUP(table_deinit) struct text_table table = {0};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    table_column(&table, "name", ALIGN_ELASTIC);
    table_column(&table, "where", ALIGN_ELASTIC);
    add_row(&table, "lock", "in pthread_mutex_lock, from take_turns");
    table.rows_are_minor = true;
    add_row(&table, "a_name_that_is_longer_than_all_the_others", "a.c");
    table_print(&table, stream, 60);
    fclose(stream);
    assert_string_equal(text, "name                  where\n"
                              "lock                  in pthread_mutex_lock, from take_turns\n"
                              "a_name_that_is_long…  a.c\n");
}

RUN_TESTS(CASE(a_minor_rows_long_name_cuts_nothing_of_a_major_row))
