#include "base/text.h"
#include "events/catalog.h"
#include "test.h"

static bool parse(event_list *list, const char *text, struct error *error)
{
    struct catalog *catalog =
        catalog_create(&(struct catalog_options){.pmus_folder = "/none", .tables_folder = "/none"});
    bool is_parsed = event_list_parse(list, catalog, text, error);

    catalog_destroy(catalog);
    return is_parsed;
}

/* Each event as NAME/PERIOD/RATE/FLAGS/GROUP, or the error. */
static void assert_parses(const char *text, const char *expected)
{
    CLEANUP(event_list_deinit) event_list list = {0};
    AUTO_VECTOR char_vector result = {0};
    struct error error;

    if (!parse(&list, text, &error)) {
        if (!strstr(error.message, expected))
            fail_msg("'%s' gave: %s", text, error.message);
        return;
    }
    vector_each (event, &list)
        text_format(&result, "%s/%d/%d/%s%s%u/%u ", event->name, (int)event->period,
                    (int)event->rate, event->user_only ? "u" : "", event->kernel_only ? "k" : "",
                    event->precision, event->group);
    assert_string_equal(result.items, expected);
}

TEST(lists_are_read_as_people_type_them)
{
    assert_parses("\xef\xbb\xbf Page-Faults ;cs,\r\nCYCLES\r\n",
                  "Page-Faults/0/0/0/0 cs/0/0/0/0 CYCLES/0/0/0/0 ");
    assert_parses("cycles:999999 cycles@5 cycles@f300",
                  "cycles/999999/0/0/0 cycles/5/0/0/0 cycles/0/300/0/0 ");
    assert_parses("cycles:u:7;cycles:kpp;cycles:P",
                  "cycles:u/7/0/u0/0 cycles:kpp/0/0/k2/0 cycles:P/0/0/4/0 ");
    assert_parses("cs,{cycles, instructions@9}:u,faults",
                  "cs/0/0/0/0 cycles:u/0/0/u0/2 instructions:u/9/0/u0/2 faults/0/0/0/0 ");
}

TEST(each_mistake_has_its_own_message)
{
    assert_parses("cycles:0", "must be from 1");
    assert_parses("cycles@1e6", "whole number");
    assert_parses("cycles:-5", "whole number");
    assert_parses("cycles@99999999999999999999", "must be from 1");
    assert_parses("cycles@f9999999", "rate");
    assert_parses("CPUTIME:1", "microseconds");
    assert_parses("{cycles", "braces");
    assert_parses("cycles}", "braces");
    assert_parses("{}", "empty group");
    assert_parses(" ; ", "empty");
}

TEST(a_list_past_the_limit_is_refused_and_not_cut)
{
    AUTO_VECTOR char_vector text = {0};
    CLEANUP(event_list_deinit) event_list list = {0};
    struct error error;

    for (int i = 0; i < MAX_EVENTS; i++)
        text_append(&text, "page-faults;");
    assert_true(parse(&list, text.items, &error));
    assert_int_equal(list.count, MAX_EVENTS);
    assert_false(parse(&list, "cs", &error));
    assert_non_null(strstr(error.message, "at most 512"));
}

TEST(a_wall_clock_becomes_the_cpu_clock_and_goes_first)
{
    CLEANUP(event_list_deinit) event_list list = {0};
    bool wants_wall = false;
    struct error error;

    assert_true(parse(&list, "page-faults;cputime;FWallClock:5000", &error));
    event_list_prepare_sampling(&list, 997, &wants_wall);
    assert_true(wants_wall && list.count == 2);
    assert_true(list.items[0].kind == EVENT_CPU_TIME && list.items[0].period == 5000 &&
                list.items[1].rate == 997);
}

RUN_TESTS(CASE(lists_are_read_as_people_type_them), CASE(each_mistake_has_its_own_message),
          CASE(a_list_past_the_limit_is_refused_and_not_cut),
          CASE(a_wall_clock_becomes_the_cpu_clock_and_goes_first))
