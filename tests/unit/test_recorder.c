/* Scripted streams, whose right profile is known exactly. */
#include "base/clock.h"
#include "base/text.h"
#include "record/recorder.h"
#include "test.h"

#define PID 5000000 /* above any real one */

struct script {
    struct recorder *recorder;
    struct profile *profile;
    uint64_t time;
};

static struct script begin_with(bool sees_switches, bool with_wall_time)
{
    struct recorder_options options = {
        .descriptor = -1,
        .events = &(struct recorded_event){.kind = METRIC_OF_CPU_TIME, .period = 1000},
        .event_count = 1,
        .with_arguments = true,
        .with_wall_time = with_wall_time,
        .sees.context_switches = sees_switches,
        .origin_ns = SECOND,
        .sees.tick_ns = sees_switches ? 0 : 4 * MILLISECOND};
    struct recorder *recorder = recorder_create(&options);

    return (struct script){recorder, recorder_profile(recorder), SECOND};
}

static struct script begin(bool sees_switches)
{
    return begin_with(sees_switches, false);
}

static void script_deinit(struct script *script)
{
    recorder_destroy(script->recorder);
}

static void play(struct script *script, uint32_t pid, uint32_t tid, struct record record)
{
    struct sink sink = recorder_sink(script->recorder);

    record.pid = pid;
    record.tid = tid;
    record.time = script->time;
    deliver(&sink, &record);
}

static void map(struct script *script, uint32_t pid, uint64_t start, uint64_t size,
                const char *path)
{
    play(script, pid, pid, (struct record){RECORD_MAPPING, .mapping = {start, size, .path = path}});
}

static void exec(struct script *script, uint32_t pid, const char *name)
{
    play(script, pid, pid, (struct record){RECORD_EXEC, .task = {name, name}});
}

static void run_for(struct script *script, uint32_t pid, uint32_t tid, uint64_t pc,
                    int milliseconds)
{
    struct sample_record sample = {.weight = MILLISECOND};

    register_set(&sample.registers, REGISTER_PC, pc);
    register_set(&sample.registers, REGISTER_SP, 0x7000);
    while (milliseconds--) {
        script->time += MILLISECOND;
        if (pc)
            play(script, pid, tid, (struct record){RECORD_SAMPLE, .sample = &sample});
        recorder_tick(script->recorder, script->time);
    }
}

static void end(struct script *script, uint64_t cpu_time)
{
    struct error error;

    assert_true(recorder_finish(script->recorder, script->time, cpu_time, -1, &error));
}

/* The microseconds whose innermost frame is in a module or is a marker, in a program or in any. */
static uint64_t cost_of(const struct script *script, const char *place, const char *program)
{
    const struct profile *profile = script->profile;
    uint64_t cost = 0;

    vector_each (sample, &profile->samples) {
        const struct location *leaf =
            &profile->locations.items[profile->nodes.items[sample->stack].location];
        const struct process *process =
            &profile->processes.items[profile->threads.items[sample->thread].process];
        const char *name = leaf->module
                               ? profile_text(profile, profile->modules.items[leaf->module].path)
                               : marker_name(leaf->address);
        if (!strcmp(name, place) &&
            (!program || !strcmp(profile_text(profile, process->command), program)))
            cost += sample->weight;
    }
    return cost;
}

TEST(a_mapping_replaces_only_what_it_covers)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x3000, "/none/a");
    run_for(&script, PID, PID, 0x2800, 3);
    map(&script, PID, 0x2000, 0x1000, "/none/b");
    run_for(&script, PID, PID, 0x2800, 5);
    run_for(&script, PID, PID, 0x1fff, 7);
    run_for(&script, PID, PID, 0x3000, 11);
    run_for(&script, PID, PID, 0x4000, 13);
    end(&script, 0);
    assert_int_equal(cost_of(&script, "/none/a", NULL), 21000);
    assert_int_equal(cost_of(&script, "/none/b", NULL), 5000);
    assert_int_equal(cost_of(&script, "[unknown]", NULL), 13000);
}

TEST(a_fork_copies_the_address_space_and_an_exec_empties_it)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "shell");
    map(&script, PID, 0x1000, 0x1000, "/none/shell");
    play(&script, PID + 1, PID + 1, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
    map(&script, PID, 0x1000, 0x1000, "/none/later");
    play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_OUT});
    play(&script, PID + 1, PID + 1, (struct record){.kind = RECORD_SWITCH_IN});
    run_for(&script, PID + 1, PID + 1, 0x1000, 2);
    exec(&script, PID + 1, "cc a.c");
    run_for(&script, PID + 1, PID + 1, 0x1000, 3);
    end(&script, 0);
    assert_int_equal(cost_of(&script, "/none/shell", "shell"), 2000);
    assert_int_equal(cost_of(&script, "[unknown]", "cc a.c"), 3000);
    assert_int_equal(cost_of(&script, "/none/later", NULL), 0);
    assert_int_equal(script.profile->runs.items[0].blocked, 5000);
}

TEST(time_with_no_sample_goes_to_the_kernel_and_not_to_a_neighbour)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/none/a");
    for (int round = 0; round < 100; round++) {
        run_for(&script, PID, PID, 0x1000, 3);
        run_for(&script, PID, PID, 0, 7);
    }
    script.time += 400 * MICROSECOND;
    end(&script, 1002 * MILLISECOND);
    assert_int_equal(cost_of(&script, "/none/a", NULL), 300000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 700000);
    assert_int_equal(cost_of(&script, "[unsampled]", NULL), 2000);
}

TEST(lost_samples_keep_their_time)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    run_for(&script, PID, PID, 0x1000, 10);
    script.time += 50 * MILLISECOND;
    play(&script, 0, 0, (struct record){RECORD_LOSS, .loss.count = 50});
    run_for(&script, PID, PID, 0x1000, 10);
    end(&script, 70 * MILLISECOND);
    assert_int_equal(cost_of(&script, "[lost]", NULL), 50000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 0);
    assert_int_equal(script.profile->runs.items[0].lost, 50);
}

TEST(threads_that_trade_ticks_do_not_inflate_the_total)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    play(&script, PID, PID + 1, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
    for (int round = 0; round < 1000; round++) {
        script.time += MILLISECOND / 2;
        play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_OUT});
        play(&script, PID, PID + 1, (struct record){.kind = RECORD_SWITCH_IN});
        script.time -= MILLISECOND / 2;
        run_for(&script, PID, PID + 1, 0x1000, 1);
        play(&script, PID, PID + 1, (struct record){.kind = RECORD_SWITCH_OUT});
        play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_IN});
    }
    end(&script, SECOND);
    assert_int_equal(cost_of(&script, "[unknown]", NULL), 1000000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL) + cost_of(&script, "[unsampled]", NULL), 0);
}

TEST(a_pause_leaves_its_time_out)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    run_for(&script, PID, PID, 0x1000, 10);
    play(&script, PID, PID, (struct record){.kind = RECORD_PAUSE});
    run_for(&script, PID, PID, 0x1000, 600);
    play(&script, PID, PID, (struct record){.kind = RECORD_RESUME});
    run_for(&script, PID, PID, 0x1000, 20);
    end(&script, 630 * MILLISECOND);
    assert_int_equal(cost_of(&script, "[unknown]", NULL), 30000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL) + cost_of(&script, "[unsampled]", NULL), 0);
    assert_int_equal(script.profile->runs.items[0].paused, 600000);
}

TEST(one_sampled_short_thread_stands_for_the_three_that_were_missed)
{
    CLEANUP(script_deinit) struct script script = begin(false);
    struct sample_record first = {
        .weight = MILLISECOND, .thread_cpu_time = MILLISECOND, .is_first = true};

    register_set(&first.registers, REGISTER_PC, 0x1000);
    register_set(&first.registers, REGISTER_SP, 0x7000);
    exec(&script, PID, "app");
    for (uint32_t tid = PID + 1; tid <= PID + 40; tid++) {
        play(&script, PID, tid, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
        script.time += MILLISECOND;
        if (tid % 4 == PID % 4)
            play(&script, PID, tid, (struct record){RECORD_SAMPLE, .sample = &first});
        play(&script, PID, tid, (struct record){RECORD_THREAD_TIMES, .times.cpu = MILLISECOND});
        play(&script, PID, tid, (struct record){.kind = RECORD_EXIT});
    }
    end(&script, 40 * MILLISECOND);
    assert_int_equal(cost_of(&script, "[unknown]", NULL), 40000);
    assert_int_equal(cost_of(&script, "[unsampled]", NULL), 0);
}

static uint64_t runnable_under(const struct script *script, uint64_t address)
{
    const struct profile *profile = script->profile;
    uint64_t cost = 0;

    vector_each (sample, &profile->samples) {
        const struct node *leaf = &profile->nodes.items[sample->stack];
        if (leaf->location == profile->marker_locations[MARKER_OFF_CPU_RUNNABLE] &&
            profile->locations.items[profile->nodes.items[leaf->parent].location].address ==
                address)
            cost += sample->weight;
    }
    return cost;
}

static void find_asleep(struct script *script, enum wait_kind kind)
{
    struct sample_record wait = {
        .wait.kind = kind, .weight = MILLISECOND, .stack = {(const uint8_t *)"stack", 5}};

    register_set(&wait.registers, REGISTER_PC, 0x1100);
    register_set(&wait.registers, REGISTER_SP, 0x7000);
    play(script, PID, PID, (struct record){RECORD_WAIT, .sample = &wait});
}

/* A look bears the time at which its round began, which can be before the thread left its CPU. */
TEST(a_wait_that_began_during_a_look_keeps_its_own_time)
{
    for (int late = 0; late < 2; late++) {
        CLEANUP(script_deinit) struct script script = begin_with(true, true);
        exec(&script, PID, "app");
        for (int turn = 0; turn < 2; turn++) {
            if (turn == late)
                find_asleep(&script, turn ? WAIT_JOIN : WAIT_IO);
            script.time += 1;
            play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_OUT});
            if (turn != late)
                find_asleep(&script, turn ? WAIT_JOIN : WAIT_IO);
            run_for(&script, PID, PID, 0, 1);
            play(&script, PID, PID, (struct record){.kind = RECORD_WAIT_GOES_ON});
            run_for(&script, PID, PID, 0, 299);
            play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_IN});
            play(&script, PID, PID, (struct record){.kind = RECORD_WAIT_ENDED});
        }
        end(&script, 0);
        assert_in_range(cost_of(&script, "[off-cpu: io]", NULL), 299990, 300010);
        assert_in_range(cost_of(&script, "[off-cpu: join]", NULL), 299990, 300010);
    }
}

TEST(waiting_for_a_cpu_goes_where_the_thread_slept_or_was_preempted)
{
    CLEANUP(script_deinit) struct script script = begin_with(true, true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/missing/app");
    play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_OUT});
    find_asleep(&script, WAIT_LOCK);
    script.time += 10 * MILLISECOND;
    play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_IN});
    run_for(&script, PID, PID, 0x1200, 5);
    play(&script, PID, PID, (struct record){RECORD_SWITCH_OUT, .was_preempted = true});
    script.time += 3 * MILLISECOND;
    play(&script, PID, PID, (struct record){.kind = RECORD_SWITCH_IN});
    play(&script, PID, PID,
         (struct record){RECORD_THREAD_TIMES, .times.runnable = 7 * MILLISECOND});
    end(&script, 5 * MILLISECOND);
    assert_int_equal(runnable_under(&script, 0x100), 4000);
    assert_int_equal(runnable_under(&script, 0x200), 3000);
}

RUN_TESTS(CASE(a_wait_that_began_during_a_look_keeps_its_own_time),
          CASE(waiting_for_a_cpu_goes_where_the_thread_slept_or_was_preempted),
          CASE(a_mapping_replaces_only_what_it_covers),
          CASE(a_fork_copies_the_address_space_and_an_exec_empties_it),
          CASE(time_with_no_sample_goes_to_the_kernel_and_not_to_a_neighbour),
          CASE(lost_samples_keep_their_time),
          CASE(threads_that_trade_ticks_do_not_inflate_the_total),
          CASE(a_pause_leaves_its_time_out),
          CASE(one_sampled_short_thread_stands_for_the_three_that_were_missed))
