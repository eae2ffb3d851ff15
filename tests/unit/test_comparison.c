/* Statistics against published values, comparisons, the gate's verdict, and formulas. */
#include "analysis/change_origins.h"
#include "analysis/derived.h"
#include "analysis/verdict.h"
#include "made_up.h"

#define LIMIT 0.1

struct pair {
    struct profile profiles[SIDE_COUNT];
    struct selection selections[SIDE_COUNT];
    struct comparison comparison;
};

static void pair_init(struct pair *pair)
{
    *pair = (struct pair){0};
    begin_profile(&pair->profiles[BEFORE]);
    begin_profile(&pair->profiles[AFTER]);
}

static void pair_deinit(struct pair *pair)
{
    comparison_deinit(&pair->comparison);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        selection_deinit(&pair->selections[side]);
        profile_deinit(&pair->profiles[side]);
    }
}

static void compare(struct pair *pair, const char *relative_to)
{
    const struct selection *sides[] = {&pair->selections[BEFORE], &pair->selections[AFTER]};
    struct comparison_options options = {.grouping = BY_FUNCTION, .relative_to = relative_to};
    struct error error;

    for (int side = BEFORE; side < SIDE_COUNT; side++)
        select_with(&pair->selections[side], &pair->profiles[side], (struct filter){0});
    assert_true(comparison_init(&pair->comparison, sides, &options, &error));
}

static const struct compared_row *row_with_key(const struct pair *pair, const char *key)
{
    vector_each (row, &pair->comparison.rows) {
        if (strcmp(interned(&pair->comparison.matching.keys, row->match.key), key) == 0)
            return row;
    }
    fail_msg("no row for %s", key);
    return NULL;
}

static struct estimate estimate_from(const double *values, size_t count)
{
    struct series series = {0};

    for (size_t i = 0; i < count; i++)
        series_add(&series, values[i]);
    return (struct estimate){.mean = series_mean(series),
                             .variance = series_variance(series) / (double)count,
                             .freedom = (double)count - 1};
}

TEST(students_quantiles_are_those_of_the_tables)
{
    static const double table[][3] = {{1, 0.05, 12.706},  {2, 0.05, 4.303},   {7, 0.05, 2.365},
                                      {14, 0.01, 2.977},  {3, 0.001, 12.924}, {1, 0.001, 636.62},
                                      {30, 0.002, 3.385}, {120, 0.1, 1.658},  {1e9, 0.05, 1.960}};

    for (size_t i = 0; i < COUNT_OF(table); i++)
        assert_near(student_quantile(table[i][0], table[i][1]), table[i][2], 0.002);
}

/* Cushny and Peebles's hours of extra sleep, for which Welch's interval is -3.3655 to 0.2055. */
TEST(welchs_interval_is_the_textbooks)
{
    static const double first[] = {0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2};
    static const double second[] = {1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4};

    assert_near(margin_of_difference(estimate_from(first, 10), estimate_from(second, 10), 0.05),
                1.7855, 0.001);
}

static uint64_t noisy(uint64_t mean, uint64_t *seed)
{
    uint64_t cost = mean - mean / 10;

    for (int i = 0; i < 4; i++)
        cost += next_random(seed) % (mean / 20);
    return cost;
}

TEST(margins_miss_about_one_time_in_twenty)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    uint64_t seed = 1;
    int misses = 0;

    for (int round = 0; round < 400; round++) {
        CLEANUP(pair_deinit) struct pair pair;
        bool is_any_significant = false;
        pair_init(&pair);
        for (int run = 0; run < 14; run++) {
            struct profile *profile = &pair.profiles[run < 6 ? BEFORE : AFTER];
            uint32_t thread = add_run(profile);
            for (size_t i = 0; i < COUNT_OF(names); i++)
                add_sample(profile, thread, names[i], noisy(100000 * (i + 1), &seed));
        }
        compare(&pair, NULL);
        vector_each (row, &pair.comparison.rows)
            is_any_significant |= change_is_significant(&row->change);
        misses += is_any_significant;
    }
    assert_in_range(misses, 8, 32);
}

TEST(time_of_no_known_thread_counts_in_its_own_run)
{
    CLEANUP(pair_deinit) struct pair pair;

    pair_init(&pair);
    for (int run = 0; run < 6; run++) {
        struct profile *profile = &pair.profiles[run / 3];
        add_sample(profile, add_run(profile), "steady", 1000);
        add_sample(profile, 0, "[unsampled]", 100 + 100 * (run % 3));
    }
    compare(&pair, "steady");
    /* 100, 200 and 300 on each side; t is 3.961 for 4 degrees of freedom and a risk of 0.05 / 3. */
    assert_near(whole_change(&pair.comparison)->sides[AFTER].mean, 1200, 1e-9);
    assert_near(whole_change(&pair.comparison)->margin, 3.961 * 100 * sqrt(2.0 / 3), 0.002);
}

TEST(a_reference_with_few_samples_widens_the_margins)
{
    CLEANUP(pair_deinit) struct pair pair;

    pair_init(&pair);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        uint32_t thread = add_run(&pair.profiles[side]);
        add_sample(&pair.profiles[side], thread, "reference", side == BEFORE ? 100 : 85);
        add_sample(&pair.profiles[side], thread, "work", 100000);
    }
    compare(&pair, "reference");
    assert_near(change_size(&row_with_key(&pair, "work")->change), 17647, 0.001);
    assert_false(change_is_significant(&row_with_key(&pair, "work")->change));
}

TEST(an_import_with_no_period_is_no_finer_than_its_lightest_row)
{
    CLEANUP(pair_deinit) struct pair pair;

    pair_init(&pair);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        uint32_t thread = add_run(&pair.profiles[side]);
        pair.profiles[side].metrics.items[0].period = 0;
        add_sample(&pair.profiles[side], thread, "rare", 1 << 19);
        add_sample(&pair.profiles[side], thread, "work", (side == BEFORE ? 20 : 23) << 19);
    }
    compare(&pair, NULL);
    assert_false(change_is_significant(&row_with_key(&pair, "work")->change));
}

static enum verdict verdict_on(uint64_t cost_after, uint64_t spread)
{
    CLEANUP(pair_deinit) struct pair pair;

    pair_init(&pair);
    for (int run = 0; run < 8; run++) {
        struct profile *profile = &pair.profiles[run / 4];
        uint64_t cost = run < 4 ? 1000 : cost_after;
        add_sample(profile, add_run(profile), "work", run % 2 ? cost + spread : cost - spread);
    }
    compare(&pair, NULL);
    return judge_row(&pair.comparison, row_with_key(&pair, "work"), LIMIT);
}

TEST(a_regression_is_beyond_both_the_limit_and_the_margin)
{
    assert_int_equal(verdict_on(1090, 5), VERDICT_PASSED);
    assert_int_equal(verdict_on(1110, 5), VERDICT_REGRESSION);
    assert_int_equal(verdict_on(1110, 200), VERDICT_TOO_NOISY);
    assert_int_equal(verdict_on(1000, 200), VERDICT_TOO_NOISY);
    assert_int_equal(verdict_on(300, 200), VERDICT_PASSED);
}

/* Checks a series whose last run is as given against a sound one, on each side in turn. */
static void assert_flaw(struct run last, const char *stack, uint64_t cost, const char *words)
{
    for (int broken = BEFORE; broken < SIDE_COUNT; broken++) {
        CLEANUP(pair_deinit) struct pair pair;
        struct profile *profile = &pair.profiles[broken];
        struct error flaw;
        pair_init(&pair);
        for (int run = 0; run < 4; run++)
            add_sample(&pair.profiles[run / 2], add_run(&pair.profiles[run / 2]), "work", 100);
        add_sample(profile, add_run(profile), stack, cost);
        *vector_last(&profile->runs) = last;
        compare(&pair, NULL);
        assert_true(check_side(&pair.comparison, !broken, LIMIT, &flaw));
        bool is_sound =
            check_side(&pair.comparison, broken, LIMIT, &flaw) && check_run_count(profile, &flaw);
        assert_int_equal(is_sound, !words);
        if (words)
            assert_string_equal(flaw.message, words);
    }
}

TEST(each_kind_of_broken_run_is_named)
{
    const uint32_t ended = RUN_FINISHED | RUN_HAS_STATUS;
    const struct run sound = {.flags = ended};

    assert_flaw(sound, "work", 100, NULL);
    assert_flaw(sound, "[unsampled];[off-cpu: runnable]", 100, NULL);
    assert_flaw((struct run){0}, "work", 100, "run 3 is unfinished");
    assert_flaw((struct run){.flags = ended, .wait_status = 1 << 8}, "work", 100, "run 3 exited 1");
    assert_flaw((struct run){.flags = ended, .wait_status = 11}, "work", 100,
                "run 3 was killed by SIGSEGV");
    assert_flaw((struct run){.flags = ended, .series_length = 8}, "work", 100,
                "it has only 3 of the series' 8 runs");
    assert_flaw(sound, "work", 0, "run 3 has no cpu-time");
    assert_flaw(sound, "[lost]", 100, "100.0% of run 3 is [lost] or [unsampled]");
    assert_flaw(sound, "[unsampled];[off-cpu: other]", 100,
                "100.0% of run 3 is [lost] or [unsampled]");
}

static void add_builds(struct pair *pair)
{
    struct profile *before = &pair->profiles[BEFORE];
    struct profile *after = &pair->profiles[AFTER];

    pair_init(pair);
    add_sample(before, add_run(before), "main@old;work@old@p.c", 10);
    add_sample(before, 1, "main@old;work@old@q.c", 20);
    add_sample(before, 1, "main@old;lib.so+0x10@lib.so;[kernel]", 30);
    add_sample(after, add_run(after), "main@new;work@new@moved/p.c", 40);
    add_sample(after, 1, "main@new;lib.so+0x20@lib.so;[kernel]", 50);
}

TEST(functions_match_by_name_and_namesakes_by_file)
{
    CLEANUP(pair_deinit) struct pair pair;

    add_builds(&pair);
    compare(&pair, NULL);
    assert_near(change_size(&row_with_key(&pair, "work\np.c")->change), 30, 0);
    assert_near(change_size(&row_with_key(&pair, "work\nq.c")->change), -20, 0);
    assert_true(row_with_key(&pair, "[unnamed in lib.so]")->match.is_pooled);
    assert_int_equal(pair.comparison.rows.count, 6);
}

TEST(a_change_in_the_standard_library_arises_in_its_caller)
{
    CLEANUP(pair_deinit) struct pair pair;
    CLEANUP(comparison_deinit) struct comparison paths;

    pair_init(&pair);
    for (int side = BEFORE; side < SIDE_COUNT; side++) {
        struct profile *profile = &pair.profiles[side];
        uint32_t thread = add_run(profile);
        add_sample(profile, thread, "main;other", 5000);
        add_sample(profile, thread,
                   side == BEFORE
                       ? "main;add;find@app@/usr/include/c++/12/map;memcmp@/lib/libc.so.6"
                       : "main;add;hash@app@/usr/include/c++/12/unordered_map",
                   side == BEFORE ? 9000 : 2000);
    }
    compare(&pair, NULL);
    comparison_init_paths(&paths, &pair.comparison);
    AUTO_VECTOR origin_list origins = find_change_origins(&paths);
    assert_int_equal(origins.count, 1);
    assert_near(origins.items[0].size, -7000, 0);
    assert_string_equal(
        interned(&paths.matching.keys, paths.rows.items[origins.items[0].row].match.key), "add");
}

/* The value where cpu-time is 12, cycles:u 30 and cycles-busy 5, or NAN if it is refused. */
static double value_of(const char *definition)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(derived_list_deinit) derived_list list = {0};
    struct error error;

    begin_profile(&profile);
    profile_metric(&profile, "cycles:u", EVENT_UNIT, 0);
    profile_metric(&profile, "cycles-busy", EVENT_UNIT, 0);
    if (!derived_list_add(&list, &profile, definition, &error))
        return NAN;
    return derived_value(list.items, (const uint64_t[]){12, 30, 5});
}

TEST(formulas_follow_arithmetic_and_take_the_longest_name)
{
    static const char *const refused[] = {"x", "=1", "x=", "x=1+", "x=(1", "x=1 2", "x=cyclist"};

    assert_near(value_of("x=1+2*3-8/4/2"), 6, 0);
    assert_near(value_of(" x = -(CPU-TIME - 2) * -2 "), 20, 0);
    assert_near(value_of("x=cycles-busy"), 5, 0);
    assert_near(value_of("x=cycles-cycles-busy-cpu-time"), 13, 0);
    assert_true(isinf(value_of("x=cycles/0")));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_true(isnan(value_of(refused[i])));
}

/* Appends a formula with every parenthesis written out, and gives its value. */
static double draw_formula(char_vector *text, int depth, uint64_t *seed)
{
    uint64_t choice = next_random(seed) % (depth ? 5 : 2);

    if (choice < 2) {
        text_append(text, choice ? "cpu-time" : "1.5");
        return choice ? 12 : 1.5;
    }
    char operation = "+-*"[choice - 2];
    text_append(text, "(");
    double left = draw_formula(text, depth - 1, seed);
    text_format(text, " %c ", operation);
    double right = draw_formula(text, depth - 1, seed);
    text_append(text, ")");
    if (operation == '*')
        return left * right;
    return operation == '+' ? left + right : left - right;
}

TEST(random_formulas_have_their_values)
{
    for (uint64_t round = 0; round < 300; round++) {
        AUTO_VECTOR char_vector text = {0};
        uint64_t seed = round;
        text_append(&text, "x=");
        double expected = draw_formula(&text, 6, &seed);
        assert_near(value_of(text.items), expected, 1e-9);
    }
}

RUN_TESTS(CASE(students_quantiles_are_those_of_the_tables), CASE(welchs_interval_is_the_textbooks),
          CASE(margins_miss_about_one_time_in_twenty),
          CASE(time_of_no_known_thread_counts_in_its_own_run),
          CASE(a_reference_with_few_samples_widens_the_margins),
          CASE(an_import_with_no_period_is_no_finer_than_its_lightest_row),
          CASE(a_regression_is_beyond_both_the_limit_and_the_margin),
          CASE(each_kind_of_broken_run_is_named),
          CASE(functions_match_by_name_and_namesakes_by_file),
          CASE(a_change_in_the_standard_library_arises_in_its_caller),
          CASE(formulas_follow_arithmetic_and_take_the_longest_name),
          CASE(random_formulas_have_their_values))
