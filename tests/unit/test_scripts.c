/* How interpreted code is named and shown, on made-up profiles. */
#include "made_up.h"
#include "runtimes/v8_name.h"

#define ENTRY "_start@/usr/bin/python3.11;start_main@/lib/libc.so.6;run@/usr/bin/python3.11;"
#define EVALUATE "evaluate@/usr/bin/python3.11"

static void turn_into_scripts(struct profile *profile)
{
    vector_each (function, &profile->functions) {
        struct module *module = &profile->modules.items[function->module];
        if (ends_with(profile_text(profile, module->path), ".py")) {
            module->kind = MODULE_SCRIPT;
            function->kind = FUNCTION_SCRIPT;
        }
    }
}

static void assert_shown_as(const char *stack, struct filter filter, const char *expected)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    AUTO_VECTOR char_vector shown = {0};

    begin_profile(&profile);
    uint32_t thread = add_run(&profile);
    add_sample(&profile, thread, stack, 1);
    add_sample(&profile, thread, ENTRY "other@other.py", 1);
    turn_into_scripts(&profile);
    select_with(&selection, &profile, filter);
    text_append(&shown, "");
    for (uint32_t step = selection_step(&selection, profile.samples.items); step;
         step = selection.steps.items[step].parent) {
        AUTO_FREE char *before = copy_text(shown.items);
        shown.count = 0;
        text_format(&shown, "%s%s%s", profile_text(&profile, step_function(&selection, step)->name),
                    *before ? ";" : "", before);
    }
    assert_string_equal(shown.items, expected);
}

TEST(only_the_interpreter_and_the_way_into_it_are_hidden)
{
    static const char *const cases[][2] = {
        {ENTRY "main@a.py;" EVALUATE, "main"},
        {ENTRY "main@a.py;" EVALUATE ";sort@numpy.so;" EVALUATE, "main;sort"},
        {ENTRY "main@a.py;" EVALUATE ";map@x.so;key@a.py;" EVALUATE ";read@/lib/libc.so.6",
         "main;map;key;read"},
        {ENTRY "collect@/usr/bin/python3.11;free@/lib/libc.so.6", "[interpreter];free"},
        {"main;run@libpython3.12.so.1.0;plug@a.py;" EVALUATE, "main;plug"},
        {"[truncated];main@a.py;[frames omitted];dgemm@blas.so", "main;[frames omitted];dgemm"},
        {"clone@/lib/libc.so.6;worker@blas.so", "clone;worker"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_shown_as(cases[i][0], (struct filter){0}, cases[i][1]);
    assert_shown_as(cases[0][0], (struct filter){.with_interpreter = true},
                    "_start;start_main;run;main;evaluate");
}

TEST(only_a_pattern_with_a_slash_keeps_by_path)
{
    static const char *const cases[][2] = {
        {"shop/", "main;total"}, {"shop", "[hidden]"}, {"^(loads|evaluate)$", "loads;evaluate"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(filter_deinit) struct filter filter = {0};
        vector_push(&filter.patterns[PATTERN_KEEP], cases[i][0]);
        assert_shown_as(ENTRY
                        "main@a.py@/shop/a.py;total@a.py@/shop/a.py;loads@j.py@/j.py;" EVALUATE,
                        filter, cases[i][1]);
    }
}

/* The function of a new location with this name, or none. */
static uint32_t v8_function(struct profile *profile, const char *name)
{
    uint32_t location = vector_push(&profile->locations, {.kind = LOCATION_INSTRUCTION});

    name_v8_location(profile, location, name);
    return profile->frames.items[profile_frame_of(profile, location)].function;
}

TEST(v8s_tiers_are_one_function)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    uint32_t fib = v8_function(&profile, "JS:~fib /a.js:3:13");
    assert_int_equal(v8_function(&profile, "JS:^fib /a.js:3:13"), fib);
    assert_int_equal(v8_function(&profile, "JS:*'fib file:///a.js:3:13"), fib);
    assert_int_equal(v8_function(&profile, "LazyCompile:*fib /a.js:3:13"), fib);
    assert_int_not_equal(v8_function(&profile, "JS:*fib /a.js:3:40"), fib);
    assert_int_not_equal(v8_function(&profile, "JS:*fib /b.js:3:13"), fib);
    assert_int_equal(v8_function(&profile, "RegExp:a b:1:2"), 0);
    assert_int_equal(v8_function(&profile, "JS:*fib"), 0);
}

TEST(a_v8_name_is_split_from_its_file)
{
    static const char *const cases[][3] = {
        {"JS:~get size /my app/a.js:7:1", "get size", "/my app/a.js"},
        {"JS:~Module._load node:internal/loader:7:24", "Module._load", "node:internal/loader"},
        {"Eval:~ /app/a.js:7:1", "(anonymous at a.js:7)", "/app/a.js"},
    };
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint32_t row = v8_function(&profile, cases[i][0]);
        const struct function *function = &profile.functions.items[row];
        assert_string_equal(profile_text(&profile, function->name), cases[i][1]);
        assert_string_equal(profile_text(&profile, function->file), cases[i][2]);
        assert_int_equal(function->line, 7);
    }
}

RUN_TESTS(CASE(only_the_interpreter_and_the_way_into_it_are_hidden),
          CASE(only_a_pattern_with_a_slash_keeps_by_path), CASE(v8s_tiers_are_one_function),
          CASE(a_v8_name_is_split_from_its_file))
