/* Which of perf's samples stand, as threads pass between it and the library. */
#include "base/clock.h"
#include "sources/hybrid/hand_over.h"
#include "test.h"

#define PID 100
#define CPU_EVENT 1

static struct hand_over begin(void)
{
    return (struct hand_over){.cpu_event = CPU_EVENT, .period_ns = MILLISECOND};
}

static void play(struct hand_over *hand_over, enum record_kind kind, uint32_t tid)
{
    assert_true(
        hand_over_admits(hand_over, &(struct record){.kind = kind, .pid = PID, .tid = tid}));
}

static bool admits_sample(struct hand_over *hand_over, uint32_t tid, uint32_t event)
{
    struct sample_record sample = {.event = event};

    return hand_over_admits(
        hand_over,
        &(struct record){.kind = RECORD_SAMPLE, .pid = PID, .tid = tid, .sample = &sample});
}

static void read_clock_of(struct hand_over *hand_over, uint32_t tid, uint64_t cpu_ns)
{
    hand_over_admits(hand_over, &(struct record){.kind = RECORD_THREAD_TIMES,
                                                 .pid = PID,
                                                 .tid = tid,
                                                 .times.cpu_ns = cpu_ns});
}

TEST(only_the_cpu_samples_of_the_librarys_threads_are_dropped)
{
    CLEANUP(hand_over_deinit) struct hand_over hand_over = begin();

    play(&hand_over, RECORD_EXEC, PID);
    play(&hand_over, RECORD_BIRTH, PID + 1);
    hand_over_to_library(&hand_over, PID, PID);
    assert_false(admits_sample(&hand_over, PID, CPU_EVENT));
    assert_true(admits_sample(&hand_over, PID, 0));
    assert_true(admits_sample(&hand_over, PID + 1, CPU_EVENT));
    play(&hand_over, RECORD_EXEC, PID);
    assert_true(admits_sample(&hand_over, PID, CPU_EVENT));
}

TEST(perf_is_needed_while_any_live_thread_is_its_own)
{
    CLEANUP(hand_over_deinit) struct hand_over hand_over = begin();

    assert_true(hand_over_needs_perf(&hand_over));
    for (uint32_t tid = PID; tid < PID + 3; tid++) {
        play(&hand_over, RECORD_BIRTH, tid);
        assert_true(hand_over_needs_perf(&hand_over));
        hand_over_to_library(&hand_over, PID, tid);
        assert_false(hand_over_needs_perf(&hand_over));
    }
    hand_over_to_perf(&hand_over, PID);
    assert_true(hand_over_needs_perf(&hand_over));
    play(&hand_over, RECORD_EXIT, PID);
    play(&hand_over, RECORD_EXIT, PID + 1);
    assert_false(hand_over_needs_perf(&hand_over));
    assert_false(admits_sample(&hand_over, PID + 2, CPU_EVENT));
    hand_over_process_to_perf(&hand_over, PID);
    assert_true(admits_sample(&hand_over, PID + 2, CPU_EVENT));
}

TEST(perf_stays_needed_once_a_birth_may_have_been_lost)
{
    CLEANUP(hand_over_deinit) struct hand_over hand_over = begin();

    hand_over_to_library(&hand_over, PID, PID);
    hand_over_admits(&hand_over, &(struct record){.kind = RECORD_LOSS, .loss.kind = LOSS_MAPPINGS});
    assert_true(hand_over_needs_perf(&hand_over));
}

TEST(a_silent_library_loses_its_thread_and_a_sleeping_one_does_not)
{
    CLEANUP(hand_over_deinit) struct hand_over hand_over = begin();
    int dropped = 0;

    for (uint64_t period = 1; period < 100; period++) {
        hand_over_to_library(&hand_over, PID, PID);
        read_clock_of(&hand_over, PID, period * SECOND);
        read_clock_of(&hand_over, PID, period * SECOND);
        assert_false(admits_sample(&hand_over, PID, CPU_EVENT));
    }
    read_clock_of(&hand_over, PID, 100 * SECOND);
    assert_true(hand_over_needs_perf(&hand_over));

    hand_over_to_library(&hand_over, PID, PID);
    for (int period = 0; period < 100; period++)
        dropped += !admits_sample(&hand_over, PID, CPU_EVENT);
    assert_int_equal(dropped, 50);
}

RUN_TESTS(CASE(only_the_cpu_samples_of_the_librarys_threads_are_dropped),
          CASE(perf_is_needed_while_any_live_thread_is_its_own),
          CASE(perf_stays_needed_once_a_birth_may_have_been_lost),
          CASE(a_silent_library_loses_its_thread_and_a_sleeping_one_does_not))
