/* caused-wait on made-up threads, whose true causes are known exactly. */
#include "analysis/blame/caused_wait.h"
#include "made_up.h"

#define PERIOD 1000ULL
#define LIBC "@/lib/libc.so.6"
#define AT_LOCK "main;visit;pthread_mutex_lock" LIBC ";[off-cpu: lock]"
#define AT_OUTER_LOCK "main;enter;pthread_mutex_lock" LIBC ";[off-cpu: lock]"
#define AT_CONDITION "worker;pthread_cond_wait" LIBC ";[off-cpu: lock]"
#define AT_JOIN "main;pthread_join" LIBC ";[off-cpu: join]"
#define AT_BARRIER "main;[openmp: barrier]"
#define AT_CRITICAL "main;[openmp: lock]"
#define IN_MPI "main;MPI_Barrier@libmpi.so"

struct scene {
    struct profile profile;
    uint64_t clocks_us[8]; /* how far each thread has come */
    struct wait_totals totals;
};

static void begin_scene(struct scene *scene)
{
    *scene = (struct scene){0};
    profile_init(&scene->profile);
    profile_metric(&scene->profile, WALL_TIME_METRIC, TIME_UNIT, PERIOD);
    profile_declare_caused_wait(&scene->profile);
}

static void scene_deinit(struct scene *scene)
{
    profile_deinit(&scene->profile);
}

/* Threads 1 to `count` of one process, whose main thread is 1. */
static void begin_threads(struct scene *scene, uint32_t count)
{
    begin_scene(scene);
    add_run(&scene->profile);
    scene->profile.processes.items[1].pid = scene->profile.threads.items[1].tid;
    while (scene->profile.threads.count <= count)
        add_thread(&scene->profile, "worker");
}

static void begin_team(struct scene *scene, uint32_t count)
{
    begin_threads(scene, count);
    for (uint32_t thread = 1; thread <= count; thread++)
        *vector_slot(&scene->profile.thread_teams, thread) = 1;
}

/* One sample of so many periods. */
static struct sample *pass(struct scene *scene, uint32_t thread, const char *stack,
                           uint64_t periods)
{
    struct sample *sample = add_sample(&scene->profile, thread, stack, periods * PERIOD);

    sample->time_us = scene->clocks_us[thread] += periods * PERIOD;
    return sample;
}

/* So many samples of one period. */
static void run_in(struct scene *scene, uint32_t thread, const char *stack, int periods)
{
    while (periods--)
        pass(scene, thread, stack, 1);
}

/* A sleep, of which the first `certain_us` are known to be for the holder. */
static void wait_for(struct scene *scene, uint32_t thread, const char *stack, uint64_t periods,
                     uint32_t holder, uint32_t certain_us)
{
    uint64_t begin_us = scene->clocks_us[thread] + 1;
    uint32_t node = pass(scene, thread, stack, periods)->stack;

    vector_push(&scene->profile.holds, {.begin_us = begin_us,
                                        .length_us = certain_us,
                                        .spacing_us = PERIOD,
                                        .waiter = thread,
                                        .holder = holder,
                                        .stack = scene->profile.nodes.items[node].parent});
}

static void infer(struct scene *scene, bool drops_idle)
{
    scene->totals = find_caused_wait(&scene->profile, &(struct search){0}, drops_idle);
    assert_true(scene->totals.is_known);
}

/* In periods, for the stacks that end in a function, or for all if that is NULL. */
static double cost_of(const struct scene *scene, uint32_t metric, const char *name)
{
    const struct profile *profile = &scene->profile;
    uint64_t sum = 0;

    vector_each (sample, &profile->samples) {
        uint32_t leaf =
            profile_outer_function(profile, profile->nodes.items[sample->stack].location);
        if (sample->metric == metric &&
            (!name || !strcmp(profile_text(profile, profile->functions.items[leaf].name), name)))
            sum += sample->weight;
    }
    return (double)sum / PERIOD;
}

static double caused(const struct scene *scene, const char *name)
{
    return cost_of(scene, scene->totals.metric, name);
}

TEST(a_wait_goes_to_what_the_holder_did_meanwhile)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_threads(&scene, 3);
    run_in(&scene, 1, "main;guilty", 30);
    pass(&scene, 1, "main;write" LIBC ";[off-cpu: io]", 10);
    run_in(&scene, 1, "main;innocent", 40);
    wait_for(&scene, 2, AT_LOCK, 40, 1, 40 * PERIOD - 1);
    run_in(&scene, 3, "main;bystander", 80);
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 30, 0.001);
    assert_near(caused(&scene, "[off-cpu: io]"), 10, 0.001);
    assert_near(caused(&scene, NULL), 40, 0.001);
}

TEST(blame_follows_a_chain_and_a_deadlock_ends)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_threads(&scene, 4);
    run_in(&scene, 4, "main;guilty", 50);
    wait_for(&scene, 3, AT_LOCK, 50, 4, 50 * PERIOD - 1);
    wait_for(&scene, 2, AT_OUTER_LOCK, 50, 3, 50 * PERIOD - 1);
    wait_for(&scene, 1, AT_JOIN, 50, 2, 50 * PERIOD - 1);
    wait_for(&scene, 1, "main;left;pthread_mutex_lock" LIBC ";[off-cpu: lock]", 10, 2, 9999);
    wait_for(&scene, 2, "main;right;pthread_mutex_lock" LIBC ";[off-cpu: lock]", 10, 1, 9999);
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 150, 0.001);
    assert_near(caused(&scene, "[off-cpu: lock]"), 20, 0.001);
}

TEST(brief_holds_go_where_one_was_seen_or_else_nowhere)
{
    for (int is_seen = 0; is_seen < 2; is_seen++) {
        CLEANUP(scene_deinit) struct scene scene;
        begin_threads(&scene, 2);
        for (int i = 0; i < 100; i++) {
            run_in(&scene, 1, i == 50 ? "main;guilty" : "main;innocent", 1);
            wait_for(&scene, 2, AT_LOCK, 1, 1, is_seen && i == 50 ? PERIOD - 1 : 50);
        }
        infer(&scene, false);
        assert_near(caused(&scene, "guilty"), 100 * is_seen, 0.001);
        assert_near(caused(&scene, NULL), 100 * is_seen, 0.001);
        assert_near(scene.totals.explained, 100 * PERIOD * is_seen, 0.001);
    }
}

TEST(an_idle_pool_blames_no_one_and_can_be_left_out)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_threads(&scene, 5);
    pass(&scene, 1, AT_CONDITION, 20);
    wait_for(&scene, 1, AT_JOIN, 80, 2, 80 * PERIOD - 1);
    pass(&scene, 2, AT_CONDITION, 100);
    pass(&scene, 3, "worker;epoll_wait" LIBC ";[off-cpu: io]", 100);
    pass(&scene, 4, "worker;nanosleep" LIBC ";[off-cpu: sleep]", 100);
    run_in(&scene, 5, "worker;innocent", 50);
    pass(&scene, 5, "worker;fsync" LIBC ";[off-cpu: io]", 50);
    infer(&scene, true);
    assert_true(caused(&scene, NULL) == 0 && scene.totals.explained == 0);
    assert_int_equal(scene.totals.by_state[STATE_IDLE], 300 * PERIOD);
    assert_int_equal(scene.totals.by_state[STATE_CONDITION], 20 * PERIOD);
    assert_int_equal(scene.totals.by_state[STATE_IO], 50 * PERIOD);
    assert_true(cost_of(&scene, 0, NULL) == 200);
}

TEST(ranks_that_take_turns_at_being_slow_are_seen_on_one_clock)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_scene(&scene);
    for (uint32_t rank = 0; rank < 3; rank++) {
        uint32_t thread = add_run(&scene.profile);
        struct run *run = vector_last(&scene.profile.runs);
        run->flags |= RUN_HAS_RANK;
        run->started_us = 1000 * PERIOD - 20 * PERIOD * rank;
        scene.clocks_us[thread] = 20 * PERIOD * rank;
        for (uint32_t step = 0; step < 6; step++) {
            run_in(&scene, thread, "main;innocent", 20);
            run_in(&scene, thread, step % 3 == rank ? "main;guilty" : IN_MPI, 20);
        }
        run_in(&scene, thread, "main;innocent", 20);
        run_in(&scene, thread, IN_MPI, 60); /* all transfer data, and none is waited for */
    }
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 240, 0.001);
    assert_near(caused(&scene, NULL), 240, 0.001);
    assert_int_equal(scene.totals.by_state[STATE_MPI], 420 * PERIOD);
    /* A run's samples still lie together. */
    for (size_t i = 1; i < scene.profile.samples.count; i++)
        assert_true(scene.profile.samples.items[i].thread >=
                    scene.profile.samples.items[i - 1].thread);
}

TEST(a_team_that_idles_during_mpi_waits_for_the_slow_thread_of_another_rank)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_scene(&scene);
    for (uint32_t rank = 0; rank < 2; rank++) {
        uint32_t first = add_run(&scene.profile);
        uint32_t second = add_thread(&scene.profile, "worker");
        vector_last(&scene.profile.runs)->flags |= RUN_HAS_RANK;
        *vector_slot(&scene.profile.thread_teams, first) = rank + 1;
        *vector_slot(&scene.profile.thread_teams, second) = rank + 1;
        run_in(&scene, first, rank ? AT_BARRIER : IN_MPI, 100);
        run_in(&scene, second, rank ? "main;guilty" : "worker;[openmp: idle]", 100);
        run_in(&scene, first, IN_MPI, 1);
    }
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 300, 0.02);
}

TEST(waits_briefer_than_a_sample_go_only_to_uneven_code)
{
    for (int is_uneven = 0; is_uneven < 2; is_uneven++) {
        CLEANUP(scene_deinit) struct scene scene;
        uint64_t seed = 1;
        begin_team(&scene, 2);
        for (uint32_t thread = 1; thread <= 2; thread++) {
            const char *other = is_uneven && thread == 1 ? "main;guilty" : AT_BARRIER;
            for (int i = 0; i < 3000; i++)
                run_in(&scene, thread, next_random(&seed) % 3 ? "main;innocent" : other, 1);
        }
        infer(&scene, false);
        assert_near(caused(&scene, "guilty"), 1000 * is_uneven, 0.1);
        assert_true(caused(&scene, "innocent") < 20);
    }
}

TEST(a_member_that_lacked_a_cpu_is_late_through_no_fault_of_its_code)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_team(&scene, 2);
    for (int step = 0; step < 5; step++) {
        run_in(&scene, 1, "main;innocent", 20);
        run_in(&scene, 1, AT_BARRIER, 80);
        pass(&scene, 2, "main;innocent;[off-cpu: runnable]", 20);
        run_in(&scene, 2, "main;innocent", 20);
        run_in(&scene, 2, "main;guilty", 60);
    }
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 300, 0.02);
    assert_near(caused(&scene, "[off-cpu: runnable]"), 100, 0.05);
    assert_true(caused(&scene, "innocent") == 0);
}

TEST(a_lock_with_two_possible_holders_has_no_known_cause)
{
    CLEANUP(scene_deinit) struct scene scene;

    begin_team(&scene, 3);
    run_in(&scene, 1, AT_CRITICAL, 100);
    run_in(&scene, 2, "main;either", 50);
    run_in(&scene, 3, "main;or", 50);
    run_in(&scene, 2, "main;guilty", 50);
    run_in(&scene, 3, AT_CRITICAL, 50);
    infer(&scene, false);
    assert_near(caused(&scene, "guilty"), 100, 0.02);
    assert_true(caused(&scene, NULL) == caused(&scene, "guilty"));
}

TEST(random_threads_cause_no_more_waiting_than_there_was)
{
    static const char *const stacks[] = {
        "main;a",     "main;b", AT_LOCK,    AT_OUTER_LOCK, AT_JOIN,
        AT_CONDITION, IN_MPI,   AT_BARRIER, AT_CRITICAL,   "main;a;[off-cpu: runnable]",
        "[kernel]"};

    for (uint64_t round = 0, seed = 7; round < 200; round++) {
        CLEANUP(scene_deinit) struct scene scene;
        uint64_t waited_us = 0;
        begin_team(&scene, 4);
        for (int i = 0; i < 60; i++) {
            uint32_t thread = 1 + next_random(&seed) % 4;
            const char *stack = stacks[next_random(&seed) % COUNT_OF(stacks)];
            uint64_t periods = next_random(&seed) % 40;
            if (strstr(stack, "pthread_"))
                wait_for(&scene, thread, stack, periods, next_random(&seed) % 5,
                         next_random(&seed) % 50000);
            else
                run_in(&scene, thread, stack, (int)periods);
        }
        infer(&scene, false);
        for (enum thread_state each = 0; each < STATE_COUNT; each++)
            waited_us += waits_for_a_thread(each) ? scene.totals.by_state[each] : 0;
        assert_true(scene.totals.explained <= waited_us + 10);
        assert_near(caused(&scene, NULL) * PERIOD, scene.totals.explained, 0.001);
    }
}

RUN_TESTS(CASE(a_wait_goes_to_what_the_holder_did_meanwhile),
          CASE(blame_follows_a_chain_and_a_deadlock_ends),
          CASE(brief_holds_go_where_one_was_seen_or_else_nowhere),
          CASE(an_idle_pool_blames_no_one_and_can_be_left_out),
          CASE(ranks_that_take_turns_at_being_slow_are_seen_on_one_clock),
          CASE(a_team_that_idles_during_mpi_waits_for_the_slow_thread_of_another_rank),
          CASE(waits_briefer_than_a_sample_go_only_to_uneven_code),
          CASE(a_member_that_lacked_a_cpu_is_late_through_no_fault_of_its_code),
          CASE(a_lock_with_two_possible_holders_has_no_known_cause),
          CASE(random_threads_cause_no_more_waiting_than_there_was))
