/* Filters, trees and balance, on profiles whose every figure is known. */
#include "analysis/balance.h"
#include "analysis/census.h"
#include "analysis/names.h"
#include "made_up.h"
#include "report/hot_path.h"

#define LETTERS 5
#define MOST_DEPTH 7
#define STACK_COUNT 200
#define END_US 4000

static uint64_t kept_cost(struct profile *profile, struct filter filter)
{
    CLEANUP(selection_deinit) struct selection selection;
    CLEANUP(tree_deinit) struct tree tree;

    select_with(&selection, profile, filter);
    tree_init(&tree, &selection, BY_FUNCTION);
    assert_int_equal(tree_whole(&tree), metric_total(profile, selection.metric));
    return tree_total(&tree, 0);
}

static uint64_t cost_between(struct profile *profile, uint64_t from_us, uint64_t to_us)
{
    return kept_cost(profile, (struct filter){.from_us = from_us, .to_us = to_us});
}

TEST(a_wait_is_clipped_to_the_span)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    add_sample(&profile, add_run(&profile), "main;[off-cpu: sleep]", 700)->time_us = 1000;
    assert_int_equal(cost_between(&profile, 0, 300), 0);
    assert_int_equal(cost_between(&profile, 0, 350), 50);
    assert_int_equal(cost_between(&profile, 400, 900), 500);
    assert_int_equal(cost_between(&profile, 990, 0), 10);
    assert_int_equal(cost_between(&profile, 1000, 0), 0);
}

TEST(time_of_no_known_thread_covers_the_run)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    add_run(&profile);
    struct sample *rest = add_sample(&profile, 0, "[unsampled]", 100);
    rest->time_us = 1000;
    rest->quality = QUALITY_NOT_A_SAMPLE;
    assert_int_equal(cost_between(&profile, 200, 500), 30);
}

TEST(an_event_is_an_instant_and_a_level_is_in_no_span)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    struct error error;

    profile_init(&profile);
    profile_metric(&profile, "allocated", BYTES_UNIT, 0);
    add_sample(&profile, add_run(&profile), "main", 700)->time_us = 1000;
    assert_int_equal(cost_between(&profile, 0, 1000), 0);
    assert_int_equal(cost_between(&profile, 1000, 1001), 700);
    profile.metrics.items[0].combining = COMBINING_LEVEL;
    assert_int_equal(kept_cost(&profile, (struct filter){0}), 700);
    assert_false(selection_init(&selection, &profile, &(struct filter){.from_us = 1}, &error));
    assert_non_null(strstr(error.message, "--time"));
}

TEST(ranks_are_put_on_one_clock)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    for (uint32_t rank = 0; rank < 2; rank++) {
        add_sample(&profile, add_run(&profile), "main", 100 + rank)->time_us = 200;
        *vector_last(&profile.runs) =
            (struct run){.flags = RUN_HAS_RANK, .rank = rank, .started_us = 5000 + 1000 * rank};
    }
    assert_int_equal(cost_between(&profile, 0, 1000), 100);
    assert_int_equal(cost_between(&profile, 1000, 2000), 101);
    assert_int_equal(kept_cost(&profile, (struct filter){.ranks = "1"}), 101);
}

TEST(a_renamed_thread_has_each_name_in_turn_and_is_still_one_thread)
{
    static const char *const names[] = {"parse", "render", "parse"};
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    CLEANUP(tree_deinit) struct tree by_thread;
    CLEANUP(tree_deinit) struct tree by_function;
    CLEANUP(balance_deinit) struct balance balance;

    begin_profile(&profile);
    uint32_t thread = add_run(&profile);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct thread renamed = profile.threads.items[thread];
        renamed.name = profile_string(&profile, names[i]);
        renamed.continues = thread;
        thread = vector_push(&profile.threads, renamed);
        add_sample(&profile, thread, "work", 1 << i);
    }
    assert_int_equal(kept_cost(&profile, (struct filter){.threads = "parse"}), 5);
    assert_int_equal(kept_cost(&profile, (struct filter){.threads = "101"}), 7);
    assert_int_equal(take_census(&profile).threads, 1);
    select_with(&selection, &profile, (struct filter){0});
    tree_init(&by_thread, &selection, BY_THREAD);
    assert_int_equal(by_thread.nodes.count, 3);
    assert_int_equal(tree_total(&by_thread, child_named(&by_thread, 0, "parse")), 5);
    tree_init(&by_function, &selection, BY_FUNCTION);
    balance_init(&balance, &by_function);
    assert_int_equal(balance.members.count, 1);
    assert_int_equal(balance.members.items[0].costs[OCCUPATION_COMPUTING], 7);
}

TEST(only_direct_recursion_folds)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    CLEANUP(tree_deinit) struct tree tree;

    begin_profile(&profile);
    uint32_t thread = add_run(&profile);
    add_sample(&profile, thread, "sort;sort;sort;merge", 5);
    add_sample(&profile, thread, "sort;merge;sort", 2);
    select_with(&selection, &profile, (struct filter){0});
    tree_init(&tree, &selection, BY_FUNCTION | FOLDS_RECURSION);
    uint32_t sort = child_named(&tree, 0, "sort");
    uint32_t merge = child_named(&tree, sort, "merge");
    assert_true(tree.nodes.items[sort].is_recursive);
    assert_int_equal(child_named(&tree, sort, "sort"), 0);
    assert_int_equal(tree_total(&tree, merge), 7);
    assert_int_equal(tree_self(&tree, child_named(&tree, merge, "sort")), 2);
}

/* Each letter is a function. */
struct drawn_sample {
    char letters[MOST_DEPTH + 1];
    uint64_t weight;
    uint64_t time_us;
};

struct drawn_filter {
    char letters[PATTERN_ROLE_COUNT][2]; /* empty for no pattern */
    uint64_t from_us;
    uint64_t to_us;
};

struct expected_costs {
    uint64_t kept;
    uint64_t self[LETTERS];
    uint64_t total[LETTERS];
};

static struct drawn_sample draw_sample(struct profile *profile, uint32_t thread, uint64_t *seed)
{
    struct drawn_sample drawn = {.weight = 1 + next_random(seed) % 500};
    size_t depth = 1 + next_random(seed) % MOST_DEPTH;
    AUTO_VECTOR char_vector stack = {0};

    drawn.time_us = drawn.weight + next_random(seed) % (END_US - drawn.weight);
    for (size_t i = 0; i < depth; i++) {
        drawn.letters[i] = (char)('a' + next_random(seed) % LETTERS);
        text_format(&stack, "%s%c", i ? ";" : "", drawn.letters[i]);
    }
    add_sample(profile, thread, stack.items, drawn.weight)->time_us = drawn.time_us;
    return drawn;
}

/* The filters as the manual words them, one microsecond and one frame at a time. */
static void count_plainly(const struct drawn_sample *sample, const struct drawn_filter *filter,
                          struct expected_costs *costs)
{
    bool is_shown[LETTERS] = {0};
    uint64_t weight = 0;
    char leaf = '\0';

    if ((*filter->letters[PATTERN_FOCUS] &&
         !strpbrk(sample->letters, filter->letters[PATTERN_FOCUS])) ||
        strpbrk(sample->letters, filter->letters[PATTERN_IGNORE]))
        return;
    for (uint64_t time_us = sample->time_us - sample->weight; time_us < sample->time_us; time_us++)
        weight += time_us >= filter->from_us && time_us < filter->to_us;
    for (const char *letter = sample->letters; *letter; letter++) {
        char kept = *filter->letters[PATTERN_KEEP];
        if (*letter != *filter->letters[PATTERN_HIDE] && (!kept || *letter == kept)) {
            leaf = *letter;
            is_shown[leaf - 'a'] = true;
        }
        if (*letter == *filter->letters[PATTERN_COLLAPSE])
            break;
    }
    costs->kept += weight;
    for (int i = 0; i < LETTERS; i++) {
        costs->self[i] += leaf == 'a' + i ? weight : 0;
        costs->total[i] += is_shown[i] ? weight : 0;
    }
}

static void assert_costs(const struct selection *selection, unsigned grouping,
                         const struct expected_costs *expected)
{
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;
    CLEANUP(tree_deinit) struct tree bottom_up;

    tree_init(&tree, selection, grouping);
    tree_init_flat(&flat, &tree);
    tree_init_bottom_up(&bottom_up, &tree, 0, SIZE_MAX);
    assert_int_equal(tree_total(&tree, 0), expected->kept);
    for (int i = 0; i < LETTERS; i++) {
        const char name[] = {(char)('a' + i), '\0'};
        uint32_t row = child_named(&flat, 0, name);
        uint32_t root = child_named(&bottom_up, 0, name);
        assert_int_equal(row ? tree_self(&flat, row) : 0, expected->self[i]);
        assert_int_equal(row ? tree_total(&flat, row) : 0, expected->total[i]);
        assert_int_equal(root ? tree_total(&bottom_up, root) : 0, expected->self[i]);
    }
}

TEST(random_filters_agree_with_plain_counting)
{
    for (uint64_t round = 0; round < 100; round++) {
        CLEANUP(profile_deinit) struct profile profile;
        CLEANUP(selection_deinit) struct selection selection;
        CLEANUP(filter_deinit) struct filter filter = {0};
        struct drawn_filter drawn = {0};
        struct expected_costs expected = {0};
        uint64_t seed = round;

        filter.from_us = drawn.from_us = next_random(&seed) % (END_US / 2);
        filter.to_us = drawn.to_us = filter.from_us + 1 + next_random(&seed) % END_US;
        for (int role = 0; role < PATTERN_ROLE_COUNT; role++) {
            if (next_random(&seed) % 2)
                continue;
            drawn.letters[role][0] = (char)('a' + next_random(&seed) % LETTERS);
            vector_push(&filter.patterns[role], drawn.letters[role]);
        }
        begin_profile(&profile);
        uint32_t thread = add_run(&profile);
        for (int i = 0; i < STACK_COUNT; i++) {
            struct drawn_sample sample = draw_sample(&profile, thread, &seed);
            count_plainly(&sample, &drawn, &expected);
        }
        select_with(&selection, &profile, filter);
        assert_costs(&selection, BY_FUNCTION, &expected);
        assert_costs(&selection, BY_FUNCTION | FOLDS_RECURSION, &expected);
        assert_costs(&selection, BY_FUNCTION | BY_THREAD, &expected);
    }
}

TEST(neighbouring_spans_add_up_to_the_whole)
{
    CLEANUP(profile_deinit) struct profile profile;
    uint64_t seed = 1;
    uint64_t sum = 0;

    begin_profile(&profile);
    uint32_t thread = add_run(&profile);
    profile.threads.items[thread].start_us = 100;
    for (int i = 0; i < STACK_COUNT; i++) {
        uint64_t weight = next_random(&seed) >> (20 + i % 44);
        add_sample(&profile, thread, "main", weight)->time_us = next_random(&seed) % END_US;
    }
    for (uint64_t from_us = 0; from_us < END_US; from_us += 97)
        sum += cost_between(&profile, from_us, from_us + 97);
    assert_int_equal(sum, metric_total(&profile, 0));
}

TEST(balance_tells_waiting_from_computing)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(balance_deinit) struct balance balance;

    begin_profile(&profile);
    uint32_t slow = add_run(&profile);
    uint32_t quick = add_thread(&profile, "quick");
    add_sample(&profile, slow, "main;GOMP_parallel@libgomp.so.1;solve;solve", 90);
    add_sample(&profile, slow, "main;mpi_setup", 4);
    add_sample(&profile, quick, "main;GOMP_parallel@libgomp.so.1;solve", 30);
    add_sample(&profile, quick, "main;wait@libgomp.so.1;syscall@libc.so.6;[off-cpu: lock]", 40);
    add_sample(&profile, quick, "main;mpi_barrier_@libmpi_mpifh.so;poll@libc.so.6", 20);
    add_sample(&profile, quick, "main;[off-cpu: io]", 7);
    select_with(&selection, &profile, (struct filter){0});
    tree_init(&tree, &selection, BY_FUNCTION);
    balance_init(&balance, &tree);

    const uint64_t expected[][OCCUPATION_COUNT] = {{[OCCUPATION_COMPUTING] = 94},
                                                   {[OCCUPATION_COMPUTING] = 30,
                                                    [OCCUPATION_OPENMP] = 40,
                                                    [OCCUPATION_MPI] = 20,
                                                    [OCCUPATION_BLOCKED] = 7}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_memory_equal(balance.members.items[i].costs, expected[i], sizeof expected[i]);
    uint32_t region = child_named(&tree, child_named(&tree, 0, "main"), "GOMP_parallel");
    struct spread solve =
        balance.functions.items[tree.nodes.items[child_named(&tree, region, "solve")].scope].total;
    assert_true(solve.least == 30 && solve.most == 90 && solve.sum == 120 && solve.slowest == 0);
    assert_int_equal(balance.sites.count, 1);
    assert_true(balance.sites.items[0].cost.least == 0 && balance.sites.items[0].cost.slowest == 1);
}

static struct frame frame_in_libc(struct profile *profile, const char *name, uint32_t first_line,
                                  uint32_t line)
{
    struct function function = {.name = profile_string(profile, name),
                                .module = module_named(profile, "/lib/libc.so.6"),
                                .file = profile_string(profile, "read.c"),
                                .line = first_line};

    return (struct frame){
        .function = profile_function(profile, function), .file = function.file, .line = line};
}

TEST(a_part_of_a_libc_function_under_its_inner_name_is_no_callee)
{
    for (uint32_t inner_line = 24; inner_line <= 25; inner_line++) {
        CLEANUP(profile_deinit) struct profile profile;
        CLEANUP(selection_deinit) struct selection selection;
        CLEANUP(tree_deinit) struct tree tree;

        begin_profile(&profile);
        uint32_t stack = add_sample(&profile, add_run(&profile), "read@/lib/libc.so.6", 7)->stack;
        struct frame inner = frame_in_libc(&profile, "__libc_read", inner_line, 26);
        inner.inlined_into = profile_frame(&profile, frame_in_libc(&profile, "read", 24, 24));
        profile_set_frame(&profile, profile.nodes.items[stack].location,
                          profile_frame(&profile, inner));
        select_with(&selection, &profile, (struct filter){0});
        tree_init(&tree, &selection, BY_LINE);
        uint32_t outer = child_named(&tree, 0, "read");
        assert_int_equal(tree_self(&tree, outer), inner_line == 24 ? 7 : 0);
        assert_int_equal(tree_scope(&tree, outer)->line, inner_line == 24 ? 26 : 24);
    }
}

TEST(only_javas_names_lose_their_types)
{
    static const char *const cases[][2] = {
        {"java.util.List[] a.b.Words.split(java.lang.String, int)", "a.b.Words.split"},
        {"void Words.<init>()", "Words.<init>"},
        {"StubRoutines (1)", "StubRoutines (1)"},
        {"JS:*sort app.js:3(x)", "JS:*sort app.js:3(x)"},
    };
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct function function = {.name = profile_string(&profile, cases[i][0]),
                                    .kind = FUNCTION_JIT};
        AUTO_FREE char *label =
            function_label(&profile, profile_function(&profile, function), false);
        assert_string_equal(label, cases[i][1]);
    }
}

static void assert_hot_path(const char *const *stacks, const char *expected)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(selection_deinit) struct selection selection;
    CLEANUP(tree_deinit) struct tree tree;
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    begin_profile(&profile);
    for (uint32_t thread = add_run(&profile); *stacks; stacks++) {
        char *stack;
        uint64_t weight = strtoul(*stacks, &stack, 10);
        add_sample(&profile, thread, stack + 1, weight);
    }
    select_with(&selection, &profile, (struct filter){0});
    tree_init(&tree, &selection, BY_FUNCTION);
    print_hot_path(stream, &tree, 100);
    fclose(stream);
    assert_string_equal(text, expected);
}

TEST(the_hot_path_names_where_the_cost_divides)
{
    assert_hot_path((const char *[]){"60 main;run;a;b;solve;dot", "40 main;run;print", NULL},
                    "Hot path: run 100% > … > solve 60% > dot\n");
    assert_hot_path((const char *[]){"70 [kernel]", "30 start;main;copy", NULL},
                    "Hot path: main 30% > copy\n");
    assert_hot_path((const char *[]){"70 [kernel]", NULL}, "");
}

RUN_TESTS(CASE(a_wait_is_clipped_to_the_span), CASE(time_of_no_known_thread_covers_the_run),
          CASE(an_event_is_an_instant_and_a_level_is_in_no_span), CASE(ranks_are_put_on_one_clock),
          CASE(a_renamed_thread_has_each_name_in_turn_and_is_still_one_thread),
          CASE(only_direct_recursion_folds), CASE(random_filters_agree_with_plain_counting),
          CASE(neighbouring_spans_add_up_to_the_whole), CASE(balance_tells_waiting_from_computing),
          CASE(a_part_of_a_libc_function_under_its_inner_name_is_no_callee),
          CASE(only_javas_names_lose_their_types), CASE(the_hot_path_names_where_the_cost_divides))
