/* OpenMP's context and parallel efficiency, on profiles whose every figure is known. */
#include "analysis/activity.h"
#include "analysis/efficiency.h"
#include "analysis/openmp/openmp.h"
#include "made_up.h"

#define MILLISECOND_US 1000
#define FORK "__kmpc_fork_call@libomp.so.5;"
#define INVOKE "x@libomp.so.5;__kmp_invoke_microtask@libomp.so.5;"
#define OPENS FORK "__kmp_fork_call@libomp.so.5;" INVOKE
#define JOINS FORK "y@libomp.so.5;z@libomp.so.5"
#define WORKER "clone3@libc.so.6;start_thread@libc.so.6;w@libomp.so.5;"
#define WAITS WORKER "z@libomp.so.5"
#define TEAM "[openmp: workers inferred];"
#define REGION "region in f at _omp_fn.0"

struct team {
    struct profile profile;
    uint32_t opener;
    uint32_t worker;
};

static void team_init(struct team *team, const char *metric)
{
    profile_init(&team->profile);
    profile_metric(&team->profile, metric, TIME_UNIT, MILLISECOND_US);
    team->opener = add_run(&team->profile);
    team->worker = add_thread(&team->profile, "worker");
}

static void team_deinit(struct team *team)
{
    profile_deinit(&team->profile);
}

/* A sample for each millisecond. */
static void run(struct profile *profile, uint32_t thread, uint64_t from, uint64_t to,
                const char *stack)
{
    for (uint64_t end = from + 1; end <= to; end++)
        add_sample(profile, thread, stack, MILLISECOND_US)->time_us = end * MILLISECOND_US;
}

/* In milliseconds. */
static double cost_of(const struct profile *profile, uint32_t thread, const char *stack)
{
    double cost = 0;

    vector_each (sample, &profile->samples) {
        AUTO_FREE char *text = copy_text("");
        for (uint32_t node = sample->stack; node; node = profile->nodes.items[node].parent) {
            uint32_t function =
                profile_outer_function(profile, profile->nodes.items[node].location);
            char *longer = format_text(
                "%s%s%s", profile_text(profile, profile->functions.items[function].name),
                *text ? ";" : "", text);
            free(text);
            text = longer;
        }
        if (sample->thread == thread && strcmp(text, stack) == 0)
            cost += (double)sample->weight / MILLISECOND_US;
    }
    return cost;
}

static struct efficiency judge(struct profile *profile)
{
    CLEANUP(selection_deinit) struct selection selection;
    struct efficiency efficiency;

    put_openmp_in_context(profile, NULL);
    select_with(&selection, profile, (struct filter){0});
    efficiency_init(&efficiency, &selection);
    return efficiency;
}

TEST(a_worker_follows_the_opener_from_caller_to_caller)
{
    CLEANUP(team_deinit) struct team team;

    team_init(&team, CPU_TIME_METRIC);
    run(&team.profile, team.opener, 0, 10, "main;big;" OPENS "f._omp_fn.0");
    run(&team.profile, team.opener, 10, 90, "main;big;" JOINS);
    run(&team.profile, team.opener, 90, 100, "main;small;" OPENS "f._omp_fn.0");
    run(&team.profile, team.worker, 0, 100, WORKER INVOKE "f._omp_fn.0");
    put_openmp_in_context(&team.profile, NULL);

    assert_true(cost_of(&team.profile, team.worker, "main;big;" TEAM REGION) == 90);
    assert_true(cost_of(&team.profile, team.worker, "main;small;" TEAM REGION) == 10);
    assert_true(cost_of(&team.profile, team.opener, "main;big;" TEAM REGION ";[openmp: barrier]") ==
                80);
    assert_int_equal(team_of_thread(&team.profile, team.worker), team.opener);
}

TEST(callers_that_take_turns_between_samples_are_left_alone)
{
    uint64_t seed = 1;

    for (unsigned tenths = 5; tenths <= 8; tenths++) {
        CLEANUP(team_deinit) struct team team;
        team_init(&team, CPU_TIME_METRIC);
        for (uint64_t at = 0; at < 2000; at++)
            run(&team.profile, team.opener, at, at + 1,
                next_random(&seed) % 10 < tenths ? "main;big;" OPENS "f._omp_fn.0"
                                                 : "main;small;" OPENS "f._omp_fn.0");
        run(&team.profile, team.worker, 0, 2000, WORKER INVOKE "f._omp_fn.0");
        put_openmp_in_context(&team.profile, NULL);
        assert_true(cost_of(&team.profile, team.worker, "main;[openmp: unknown caller];" REGION) >
                    1800);
    }
}

TEST(a_region_that_the_opener_slept_through_gets_no_caller)
{
    CLEANUP(team_deinit) struct team team;

    team_init(&team, CPU_TIME_METRIC);
    run(&team.profile, team.opener, 0, 10, "main;small;" OPENS "f._omp_fn.0");
    run(&team.profile, team.worker, 0, 10, WORKER INVOKE "f._omp_fn.0");
    run(&team.profile, team.opener, 10, 20, "main;between");
    run(&team.profile, team.worker, 21, 71, WORKER INVOKE "f._omp_fn.0");
    run(&team.profile, team.opener, 72, 80, "main;after");
    put_openmp_in_context(&team.profile, NULL);

    assert_true(cost_of(&team.profile, team.worker, "[openmp: unknown caller];" REGION) == 50);
}

TEST(one_sleep_is_cut_where_the_region_ends)
{
    CLEANUP(team_deinit) struct team team;

    team_init(&team, WALL_TIME_METRIC);
    run(&team.profile, team.opener, 0, 50, "main;" OPENS "f._omp_fn.0");
    run(&team.profile, team.opener, 50, 80, "main;after");
    add_sample(&team.profile, team.worker, WAITS ";futex@libc.so.6;[off-cpu: lock]", 70000)
        ->time_us = 80000;
    put_openmp_in_context(&team.profile, NULL);

    assert_true(cost_of(&team.profile, team.worker,
                        "main;" TEAM REGION ";[openmp: barrier];[off-cpu: lock]") == 40);
    assert_true(cost_of(&team.profile, team.worker, "[openmp: idle];[off-cpu: lock]") == 30);
}

TEST(a_wait_for_a_cpu_is_in_no_region_before_that_begins)
{
    CLEANUP(team_deinit) struct team team;

    team_init(&team, WALL_TIME_METRIC);
    run(&team.profile, team.opener, 0, 50, "main;before");
    run(&team.profile, team.opener, 50, 60, "main;" OPENS "f._omp_fn.0");
    run(&team.profile, team.worker, 10, 50, WORKER INVOKE "f._omp_fn.0;[off-cpu: runnable]");
    put_openmp_in_context(&team.profile, NULL);

    assert_true(cost_of(&team.profile, team.worker, "[openmp: idle];[off-cpu: runnable]") == 40);
}

/* Each thread computes for 60 ms, so their totals are even. */
TEST(a_serial_section_and_an_uneven_loop_do_not_cancel)
{
    for (int spins = 0; spins < 2; spins++) {
        CLEANUP(team_deinit) struct team team;
        team_init(&team, CPU_TIME_METRIC);
        run(&team.profile, team.opener, 0, 50, "main;setup");
        run(&team.profile, team.opener, 50, 60, "main;" OPENS "f._omp_fn.0");
        run(&team.profile, team.opener, 60, spins ? 110 : 0, "main;" JOINS);
        run(&team.profile, team.worker, 0, spins ? 50 : 0, WAITS);
        run(&team.profile, team.worker, 50, 110, WORKER INVOKE "f._omp_fn.0");
        CLEANUP(efficiency_deinit) struct efficiency efficiency = judge(&team.profile);

        assert_int_equal(efficiency.capacity_us, 220000);
        assert_int_equal(efficiency.computing_us, 120000);
        assert_int_equal(efficiency.lost_us[LOSS_SERIAL], 50000);
        assert_int_equal(efficiency.lost_us[spins ? LOSS_UNEVEN : LOSS_ASLEEP], 50000);
        assert_int_equal(efficiency.causes.count, 2);
    }
}

TEST(ranks_that_are_late_in_turn_do_not_cancel)
{
    CLEANUP(profile_deinit) struct profile profile;

    begin_profile(&profile);
    for (uint32_t rank = 0; rank < 2; rank++) {
        uint32_t thread = add_run(&profile);
        profile.runs.items[rank].flags |= RUN_HAS_RANK;
        profile.runs.items[rank].rank = rank;
        run(&profile, thread, 0, 30, rank ? "main;MPI_Barrier" : "main;pair");
        run(&profile, thread, 30, 60, rank ? "main;output" : "main;MPI_Barrier");
        run(&profile, thread, 60, 70, "main;MPI_Alltoall");
        /* A helper of the MPI library is no thread that could compute. */
        run(&profile, add_thread(&profile, "helper"), 0, 1, "progress");
    }
    CLEANUP(efficiency_deinit) struct efficiency efficiency = judge(&profile);

    assert_int_equal(efficiency.threads, 2);
    assert_int_equal(efficiency.computing_us, 60000);
    assert_int_equal(efficiency.lost_us[LOSS_RANKS], 60000);
    assert_int_equal(efficiency.lost_us[LOSS_MPI], 20000);
    assert_int_equal(efficiency.causes.count, 2);
    vector_each (cause, &efficiency.causes)
        assert_int_equal(cause->lost_us, 30000);
}

RUN_TESTS(CASE(a_worker_follows_the_opener_from_caller_to_caller),
          CASE(callers_that_take_turns_between_samples_are_left_alone),
          CASE(a_region_that_the_opener_slept_through_gets_no_caller),
          CASE(one_sleep_is_cut_where_the_region_ends),
          CASE(a_wait_for_a_cpu_is_in_no_region_before_that_begins),
          CASE(a_serial_section_and_an_uneven_loop_do_not_cancel),
          CASE(ranks_that_are_late_in_turn_do_not_cancel))
