/* Machines larger than any that the tests run on, described by numbers or played as streams. */
#include "analysis/shortened_stacks.h"
#include "base/clock.h"
#include "made_up.h"
#include "record/recorder.h"
#include "record/thinning.h"
#include "sources/perf/ring_plan.h"

#include <sys/param.h>

static const size_t page_sizes[] = {4 * KIB, 16 * KIB, 64 * KIB};

/* With the kernel's default settings. */
static struct ring_room machine(size_t cpus, size_t page_size, size_t locked_limit, uint32_t ranks)
{
    return (struct ring_room){.page_size = page_size,
                              .free_allowance = (512 * KIB + page_size) * cpus,
                              .locked_limit = locked_limit,
                              .ranks = ranks};
}

/* As the kernel's perf_mmap counts: each ring is a power of two of pages, and one more. */
static size_t locked_by(struct ring_sizes sizes, size_t page_size, size_t cpus)
{
    size_t pages = 0;

    for (size_t ring = 0; ring < (sizes.tasks ? 2 : 1); ring++) {
        size_t data_pages = (ring ? sizes.tasks : sizes.samples) / page_size;
        assert_int_equal(__builtin_popcountll(data_pages), 1);
        pages += data_pages + 1;
    }
    return pages * page_size * cpus;
}

TEST(one_recorder_always_fits_with_half_a_mebibyte_of_samples_for_each_cpu)
{
    const size_t limits[] = {0, 64 * KIB, MIB, 8 * MIB, 64 * MIB};

    for (size_t cpus = 1; cpus <= 1024; cpus++) {
        for (size_t i = 0; i < COUNT_OF(page_sizes) * COUNT_OF(limits); i++) {
            size_t page_size = page_sizes[i % COUNT_OF(page_sizes)];
            struct ring_room room = machine(cpus, page_size, limits[i / COUNT_OF(page_sizes)], 0);
            struct ring_sizes sizes = plan_rings(&room, cpus);
            assert_true(sizes.samples >= 512 * KIB);
            assert_true(locked_by(sizes, page_size, cpus) <=
                        room.free_allowance + room.locked_limit);
        }
    }
}

TEST(rings_are_as_large_as_is_of_use_where_there_is_room)
{
    struct ring_room laptop = machine(2, 4 * KIB, 8 * MIB, 0);
    struct ring_room server = machine(256, 4 * KIB, SIZE_MAX, 0);

    assert_int_equal(plan_rings(&laptop, 2).samples, 4 * MIB);
    assert_int_equal(plan_rings(&laptop, 2).tasks, 256 * KIB);
    assert_int_equal(plan_rings(&server, 256).samples, MIB);
    assert_int_equal(plan_rings(&server, 256).tasks, 64 * KIB);
}

TEST(the_bound_ranks_of_a_node_take_under_half_a_gibibyte_together)
{
    for (uint32_t ranks = 2; ranks <= 256; ranks *= 2) {
        for (size_t i = 0; i < COUNT_OF(page_sizes); i++) {
            struct ring_room room = machine(256, page_sizes[i], SIZE_MAX, ranks);
            size_t own_cpus = 256 / ranks;
            struct ring_sizes sizes = plan_rings(&room, own_cpus);
            assert_false(rings_are_roomy(&room, 256));
            assert_true(rings_are_roomy(&room, own_cpus));
            assert_true(locked_by(sizes, room.page_size, own_cpus) * ranks < 512 * MIB);
        }
    }
}

TEST(bound_ranks_all_fit_the_free_allowance)
{
    for (size_t i = 0; i < COUNT_OF(page_sizes); i++) {
        struct ring_room room = machine(128, page_sizes[i], 64 * KIB, 128);
        struct ring_sizes sizes = plan_rings(&room, 1);
        assert_int_equal(sizes.samples, 512 * KIB);
        assert_true(locked_by(sizes, room.page_size, 1) * 128 <= room.free_allowance);
    }
}

TEST(unbound_ranks_have_rings_on_every_cpu_only_on_a_small_node)
{
    struct ring_room small = machine(16, 4 * KIB, SIZE_MAX, 16);
    struct ring_room large = machine(128, 4 * KIB, SIZE_MAX, 128);

    assert_true(rings_are_roomy(&small, 16));
    assert_true(locked_by(plan_rings(&small, 16), 4 * KIB, 16) * 16 < 512 * MIB);
    /* So small that the preload engine is chosen. */
    assert_true(plan_rings(&large, 128).samples < 512 * KIB);
}

#define CPUS 256
#define PERIOD (1003 * MICROSECOND)
#define RING_ENDURANCE (14 * MILLISECOND)
#define PASSING_COST 400

/* A recorder on a made-up clock, with a busy thread on each CPU. */
struct replay {
    uint64_t longest_lag;
    uint64_t unwound;
    uint64_t charged[CPUS];
    uint64_t in_phase; /* the weight of the samples from one period in four */
};

static struct replay replay(uint32_t cpus, uint64_t periods, uint64_t stack_cost)
{
    struct thinning thinning = {0};
    struct thinned_thread threads[CPUS] = {0};
    struct replay result = {0};
    uint64_t clock = 0;

    for (uint64_t i = 0; i < periods * cpus; i++) {
        uint32_t cpu = i % cpus;
        uint64_t time = SECOND + i * PERIOD / cpus;
        uint64_t weight = thinning_weigh(&thinning, &threads[cpu], cpu, time, 1);
        clock = MAX(clock, time) + (weight ? stack_cost : PASSING_COST);
        if (weight && thinning.is_crowded)
            thinning_spend(&thinning, stack_cost);
        result.longest_lag = MAX(result.longest_lag, clock - time);
        result.unwound += weight != 0;
        result.charged[cpu] += weight;
        result.in_phase += i / cpus % 4 ? 0 : weight;
    }
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        assert_int_equal(result.charged[cpu] + threads[cpu].carried_weight, periods);
    return result;
}

TEST(the_recorder_keeps_up_with_256_busy_threads_however_dear_their_stacks)
{
    const uint64_t periods = 4000;

    for (uint64_t cost = 2 * MICROSECOND; cost < 200 * MICROSECOND; cost = cost * 3 / 2) {
        struct replay result = replay(CPUS, periods, cost);
        double spread = sqrt(0.25 * 0.75 / (double)result.unwound);
        assert_true(result.longest_lag < RING_ENDURANCE / 2);
        assert_true(result.unwound * cost > periods * PERIOD / 4);
        assert_true(fabs((double)result.in_phase / (CPUS * periods) - 0.25) < 6 * spread);
        for (uint32_t cpu = 0; cpu < CPUS; cpu++)
            assert_true(result.charged[cpu] > periods - 200);
    }
}

TEST(nothing_is_thinned_on_a_small_machine_or_while_there_is_time)
{
    assert_int_equal(replay(8, 1000, 200 * MICROSECOND).unwound, 8 * 1000);
    assert_int_equal(replay(32, 1000, 10 * MICROSECOND).unwound, 32 * 1000);
}

#define PID 5000000 /* above any real one */

/* Samples a nanosecond apart are too many for any machine. */
TEST(a_thinned_recording_has_every_threads_whole_time)
{
    const uint32_t periods = 2000;
    struct recorder *recorder = recorder_create(&(struct recorder_options){
        .descriptor = -1,
        .is_live = true,
        .events = &(struct recorded_event){.kind = METRIC_OF_CPU_TIME, .period = 1000},
        .event_count = 1});
    struct sink sink = recorder_sink(recorder);
    struct sample_record sample = {.weight = MILLISECOND};
    uint64_t weights[CPUS + 1] = {0};
    uint64_t unsampled = 0;

    register_set(&sample.registers, REGISTER_PC, 0x1000);
    register_set(&sample.registers, REGISTER_SP, 0x7000);
    for (uint32_t i = 0; i < periods * CPUS; i++) {
        sample.thread_cpu_ns = (i / CPUS + 1) * MILLISECOND;
        deliver(&sink, &(struct record){RECORD_SAMPLE, .pid = PID, .tid = PID + i % CPUS,
                                        .cpu = i % CPUS, .time_ns = i + 1, .sample = &sample});
    }
    assert_true(recorder_finish(recorder, periods * MILLISECOND, 0, -1, &(struct error){0}));
    const sample_list *samples = &recorder_profile(recorder)->samples;
    vector_each (row, samples) {
        assert_in_range(row->thread, 1, CPUS);
        weights[row->thread] += row->weight;
        unsampled += row->quality == QUALITY_NOT_A_SAMPLE ? row->weight : 0;
    }
    for (uint32_t thread = 1; thread <= CPUS; thread++)
        assert_int_equal(weights[thread], periods * 1000);
    assert_true(samples->count < periods * CPUS / 2);
    assert_true(unsampled < (uint64_t)periods * 1000 * CPUS / 10);
    recorder_destroy(recorder);
}

/* Each has a heavy trunk, a random recursion, and a leaf in the program or in libc. */
static void add_recursive_stacks(struct profile *profile)
{
    static const char *const leaves[] = {"", ";leaf", ";malloc@libc.so.6;mmap@libc.so.6",
                                         ";sort@app@/usr/include/c++/12/bits/stl_algo.h"};
    uint32_t thread = add_run(profile);
    unsigned seed = 1;

    for (int i = 0; i < 4000; i++) {
        AUTO_VECTOR char_vector stack = {0};
        text_append(&stack, i % 3 ? "main;f0;f1;f0;f0;f1;f0" : "main");
        for (int depth = rand_r(&seed) % 150; depth > 0; depth--)
            text_format(&stack, ";f%d", rand_r(&seed) % 5);
        text_append(&stack, leaves[rand_r(&seed) % COUNT_OF(leaves)]);
        add_sample(profile, thread, stack.items, 1 + rand_r(&seed) % 1000);
    }
}

/* What a summary goes by: each function's costs, the hot path, and who calls each library. */
static char *summarize(struct profile *profile)
{
    CLEANUP(selection_deinit) struct selection selection = {0};
    CLEANUP(tree_deinit) struct tree tree = {0};
    CLEANUP(tree_deinit) struct tree flat = {0};
    AUTO_VECTOR cost_vector by_caller = {0};
    char_vector text = {0};

    select_with(&selection, profile, (struct filter){0});
    tree_init(&tree, &selection, BY_FUNCTION | FOLDS_RECURSION);
    tree_init_flat(&flat, &tree);
    for (uint32_t row = flat.nodes.items[0].first_child; row;
         row = flat.nodes.items[row].next_sibling)
        text_format(&text, "%lu %lu;", tree_self(&flat, row), tree_total(&flat, row));
    for (uint32_t node = tree_hot_child(&tree, 0); tree_total(&tree, node) > tree_whole(&tree) / 10;
         node = tree_hot_child(&tree, node))
        text_format(&text, "%u %lu>", tree_scope(&tree, node)->function, tree_total(&tree, node));
    for (uint32_t node = 1; node < tree.nodes.count; node++) {
        const struct function *function =
            &profile->functions.items[tree_scope(&tree, node)->function];
        uint32_t caller = tree_scope(&tree, tree.nodes.items[node].parent)->function;
        if (function->file || function->module != module_named(profile, "app"))
            *vector_slot(&by_caller, caller) += tree_total(&tree, node);
    }
    vector_each (cost, &by_caller)
        text_format(&text, "%lu,", *cost);
    return text.items;
}

TEST(shortened_stacks_give_the_same_summary_from_a_tenth_of_the_nodes)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    add_recursive_stacks(&profile);
    size_t nodes = profile.nodes.count;
    AUTO_FREE char *before = summarize(&profile);
    assert_true(has_many_stacks(&profile));
    shorten_stacks(&profile);
    AUTO_FREE char *after = summarize(&profile);
    assert_string_equal(after, before);
    assert_true(profile.nodes.count < nodes / 10);
}

RUN_TESTS(CASE(one_recorder_always_fits_with_half_a_mebibyte_of_samples_for_each_cpu),
          CASE(rings_are_as_large_as_is_of_use_where_there_is_room),
          CASE(the_bound_ranks_of_a_node_take_under_half_a_gibibyte_together),
          CASE(bound_ranks_all_fit_the_free_allowance),
          CASE(unbound_ranks_have_rings_on_every_cpu_only_on_a_small_node),
          CASE(the_recorder_keeps_up_with_256_busy_threads_however_dear_their_stacks),
          CASE(nothing_is_thinned_on_a_small_machine_or_while_there_is_time),
          CASE(a_thinned_recording_has_every_threads_whole_time),
          CASE(shortened_stacks_give_the_same_summary_from_a_tenth_of_the_nodes))
