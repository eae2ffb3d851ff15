/* Scripted streams, whose right profile is known exactly. */
#include "base/clock.h"
#include "base/text.h"
#include "record/recorder.h"
#include "test.h"

#include <sys/param.h>

#define PID 5000000 /* above any real one */

struct script {
    struct recorder *recorder;
    struct profile *profile;
    uint64_t time;
};

static uint64_t metered_ns;

static uint64_t read_meter(void *unused)
{
    (void)unused;
    return metered_ns;
}

static struct script begin_seeing(struct visibility sees, bool with_wall_time)
{
    struct recorder_options options = {
        .descriptor = -1,
        .events = &(struct recorded_event){.kind = METRIC_OF_CPU_TIME, .period = 1000},
        .event_count = 1,
        .with_arguments = true,
        .with_wall_time = with_wall_time,
        .sees = sees,
        .cpu_meter.read = read_meter,
        .origin_ns = SECOND};
    struct recorder *recorder = recorder_create(&options);

    metered_ns = 0;
    return (struct script){recorder, recorder_profile(recorder), SECOND};
}

static struct script begin_with(bool sees_switches, bool with_wall_time)
{
    return begin_seeing((struct visibility){.context_switches = sees_switches,
                                            .tick_ns = sees_switches ? 0 : 4 * MILLISECOND},
                        with_wall_time);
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
    record.time_ns = script->time;
    deliver(&sink, &record);
}

static void map(struct script *script, uint32_t pid, uint64_t start, uint64_t size,
                const char *path)
{
    play(script, pid, pid, (struct record){RECORD_MAPPING, .mapping = {start, size, .path = path}});
}

static void exec(struct script *script, uint32_t pid, const char *name)
{
    play(script, pid, pid,
         (struct record){RECORD_EXEC, .task = {.name = name, .command_line = name}});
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
    assert_int_equal(script.profile->runs.items[0].blocked_us, 5000);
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

static void tick_in_kernel(struct script *script, uint64_t pc, uint64_t most_ns)
{
    struct sample_record sample = {.weight = most_ns, .in_kernel = true};

    register_set(&sample.registers, REGISTER_PC, pc);
    register_set(&sample.registers, REGISTER_SP, 0x7000);
    play(script, PID, PID, (struct record){RECORD_SYSTEM_TICK, .sample = &sample});
}

/* The microseconds of system time whose caller is in a module, or that has none for "". */
static uint64_t system_time_under(const struct script *script, const char *path)
{
    const struct profile *profile = script->profile;
    uint64_t cost = 0;

    vector_each (sample, &profile->samples) {
        struct node leaf = profile->nodes.items[sample->stack];
        uint32_t caller =
            profile->locations.items[profile->nodes.items[leaf.parent].location].module;
        if (leaf.location == profile->marker_locations[MARKER_KERNEL] &&
            !strcmp(profile_text(profile, profile->modules.items[caller].path), path))
            cost += sample->weight;
    }
    return cost;
}

TEST(ticks_share_system_time_equally_however_they_are_spaced)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/none/a");
    map(&script, PID, 0x2000, 0x1000, "/none/b");
    for (int round = 0; round < 200; round++) {
        run_for(&script, PID, PID, 0x1000, 4);
        run_for(&script, PID, PID, 0, 7);
        tick_in_kernel(&script, 0x1000, 7 * MILLISECOND);
        run_for(&script, PID, PID, 0, 1);
        tick_in_kernel(&script, 0x2000, MILLISECOND);
    }
    end(&script, 0);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 1600000);
    assert_in_range(system_time_under(&script, "/none/a"), 780000, 820000);
    assert_in_range(system_time_under(&script, "/none/b"), 780000, 820000);
}

TEST(system_time_that_no_tick_can_stand_for_gets_no_caller)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/none/a");
    run_for(&script, PID, PID, 0, 104); /* nearly all before the library's start */
    tick_in_kernel(&script, 0x1000, 4 * MILLISECOND);
    run_for(&script, PID, PID, 0, 1000);
    end(&script, 0);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 1104000);
    assert_int_equal(system_time_under(&script, "/none/a"), 4000);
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
    assert_int_equal(script.profile->runs.items[0].paused_us, 600000);
}

TEST(a_pause_leaves_out_its_share_of_what_only_the_kernel_counted)
{
    CLEANUP(script_deinit) struct script script = begin(true);

    exec(&script, PID, "app");
    run_for(&script, PID, PID, 0x1000, 100);
    play(&script, PID, PID, (struct record){.kind = RECORD_PAUSE});
    run_for(&script, PID, PID, 0x1000, 300);
    end(&script, 440 * MILLISECOND);
    assert_int_equal(cost_of(&script, "[unsampled]", NULL), 10000);
    assert_int_equal(script.profile->runs.items[0].paused_us, 330000);
}

TEST(one_sampled_short_thread_stands_for_the_three_that_were_missed)
{
    CLEANUP(script_deinit) struct script script = begin(false);
    struct sample_record first = {
        .weight = MILLISECOND, .thread_cpu_ns = MILLISECOND, .is_first = true};

    register_set(&first.registers, REGISTER_PC, 0x1000);
    register_set(&first.registers, REGISTER_SP, 0x7000);
    exec(&script, PID, "app");
    for (uint32_t tid = PID + 1; tid <= PID + 40; tid++) {
        play(&script, PID, tid, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
        script.time += MILLISECOND;
        if (tid % 4 == PID % 4)
            play(&script, PID, tid, (struct record){RECORD_SAMPLE, .sample = &first});
        play(&script, PID, tid, (struct record){RECORD_THREAD_TIMES, .times.cpu_ns = MILLISECOND});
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

static void find_asleep_at(struct script *script, enum wait_kind kind, uint64_t pc)
{
    struct sample_record wait = {
        .wait.kind = kind, .weight = MILLISECOND, .stack = {(const uint8_t *)"stack", 5}};

    register_set(&wait.registers, REGISTER_PC, pc);
    register_set(&wait.registers, REGISTER_SP, 0x7000);
    play(script, PID, PID, (struct record){RECORD_WAIT, .sample = &wait});
}

static void leave_cpu(struct script *script, bool was_preempted)
{
    play(script, PID, PID, (struct record){RECORD_SWITCH_OUT, .was_preempted = was_preempted});
}

static void return_after(struct script *script, uint64_t length_ns)
{
    script->time += length_ns;
    recorder_tick(script->recorder, script->time);
    play(script, PID, PID, (struct record){.kind = RECORD_SWITCH_IN});
}

static struct script begin_wall(bool sees_switches)
{
    struct script script = begin_with(sees_switches, true);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/missing/app");
    return script;
}

TEST(waiting_for_a_cpu_goes_where_the_thread_slept_or_was_preempted)
{
    CLEANUP(script_deinit) struct script script = begin_wall(true);

    leave_cpu(&script, false);
    find_asleep_at(&script, WAIT_LOCK, 0x1100);
    return_after(&script, 10 * MILLISECOND);
    run_for(&script, PID, PID, 0x1200, 5);
    leave_cpu(&script, true);
    return_after(&script, 3 * MILLISECOND);
    play(&script, PID, PID,
         (struct record){RECORD_THREAD_TIMES, .times.runnable_ns = 7 * MILLISECOND});
    end(&script, 5 * MILLISECOND);
    assert_int_equal(cost_of(&script, "[off-cpu: lock]", NULL), 6000);
    assert_int_equal(runnable_under(&script, 0x100), 4000);
    assert_int_equal(runnable_under(&script, 0x200), 3000);
}

TEST(a_preemption_far_from_any_sample_has_no_function)
{
    CLEANUP(script_deinit) struct script script = begin_wall(true);

    run_for(&script, PID, PID, 0x1200, 5);
    run_for(&script, PID, PID, 0, 3);
    leave_cpu(&script, true);
    return_after(&script, 900 * MILLISECOND);
    run_for(&script, PID, PID, 0, 3);
    run_for(&script, PID, PID, 0x1300, 5);
    end(&script, 16 * MILLISECOND);
    assert_int_equal(runnable_under(&script, MARKER_UNSAMPLED), 900000);
    assert_int_equal(cost_of(&script, "[off-cpu: runnable]", NULL), 900000);
}

TEST(a_short_sampled_sleep_does_not_stand_for_a_long_unsampled_one)
{
    for (int sees_switches = 0; sees_switches < 2; sees_switches++) {
        CLEANUP(script_deinit) struct script script = begin_wall(sees_switches);
        leave_cpu(&script, false);
        return_after(&script, 200 * MILLISECOND);
        leave_cpu(&script, false);
        find_asleep_at(&script, WAIT_IO, 0x1100);
        return_after(&script, 100 * MICROSECOND);
        end(&script, 0);
        assert_in_range(cost_of(&script, "[off-cpu: io]", NULL), 100, 11000);
        assert_in_range(cost_of(&script, "[off-cpu: other]", NULL), 189000, 200000);
    }
}

static uint64_t total_of(const struct script *script, uint32_t metric)
{
    uint64_t total = 0;

    vector_each (sample, &script->profile->samples)
        total += sample->metric == metric ? sample->weight : 0;
    return total;
}

static void rename_thread(struct script *script, const char *name)
{
    play(script, PID, PID, (struct record){RECORD_NAME, .task.name = name});
}

/* Whatever a thread does and whichever of it is sampled, its whole life is there, once. */
TEST(wall_time_adds_up_to_the_threads_life)
{
    for (unsigned seed = 1; seed <= 30; seed++) {
        CLEANUP(script_deinit) struct script script = begin_wall(true);
        uint64_t random = seed;
        uint64_t ran_ns = 0;
        for (int step = 0; step < 400; step++) {
            unsigned choice = next_random(&random) % 7;
            int milliseconds = 1 + next_random(&random) % 12;
            uint64_t length_ns = ((uint64_t)10 * MICROSECOND) << next_random(&random) % 16;
            if (choice < 2) {
                run_for(&script, PID, PID, choice ? 0x1200 : 0, milliseconds);
                ran_ns += milliseconds * MILLISECOND;
            } else if (choice == 2) {
                rename_thread(&script, step % 2 ? "odd" : "even");
            } else {
                leave_cpu(&script, choice == 3);
                if (choice > 4)
                    find_asleep_at(&script, WAIT_IO, 0x1100 + choice);
                return_after(&script, length_ns);
            }
        }
        end(&script, ran_ns);
        uint64_t life_us = (script.time - SECOND) / MICROSECOND;
        /* Each row is rounded to a microsecond. */
        assert_in_range(total_of(&script, 0), life_us - 100, life_us + 100);
        assert_in_range(total_of(&script, 1), ran_ns / MICROSECOND - 10, ran_ns / MICROSECOND + 10);
    }
}

TEST(a_process_with_the_id_of_an_ended_one_has_its_own_clock)
{
    CLEANUP(script_deinit) struct script script = begin(false);

    for (int turn = 0; turn < 2; turn++) {
        exec(&script, PID, turn ? "second" : "first");
        script.time += 50 * MILLISECOND;
        play(&script, PID, PID,
             (struct record){RECORD_THREAD_TIMES, .times.cpu_ns = 50 * MILLISECOND});
        play(&script, PID, PID, (struct record){.kind = RECORD_PROCESS_EXIT});
    }
    end(&script, 0);
    assert_int_equal(cost_of(&script, "[unsampled]", "first"), 50000);
    assert_int_equal(cost_of(&script, "[unsampled]", "second"), 50000);
}

static struct script begin_polled(void)
{
    struct script script = begin_seeing((struct visibility){.steady_timer = true}, false);

    exec(&script, PID, "app");
    map(&script, PID, 0x1000, 0x1000, "/none/a");
    return script;
}

/* A `pc` of zero is in the kernel, where no sample is taken. */
static void run_metered(struct script *script, uint32_t pid, uint64_t pc, int milliseconds)
{
    while (milliseconds--) {
        metered_ns += MILLISECOND;
        run_for(script, pid, pid, pc, 1);
    }
}

static void poll_clock(struct script *script, uint32_t pid, uint64_t cpu_ms, bool is_asleep)
{
    play(script, pid, pid,
         (struct record){RECORD_THREAD_TIMES,
                         .times = {.cpu_ns = cpu_ms * MILLISECOND, .is_exact = is_asleep}});
}

static void start_child(struct script *script, uint32_t pid, const char *name)
{
    play(script, pid, pid, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
    exec(script, pid, name);
}

/* The example in docs/architecture.md. */
TEST(the_worked_example)
{
    CLEANUP(script_deinit) struct script script = begin_polled();

    run_metered(&script, PID, 0x1000, 6);
    run_metered(&script, PID, 0, 2);
    poll_clock(&script, PID, 8, false);
    run_metered(&script, PID, 0, 2);
    script.time += 400 * MICROSECOND;
    metered_ns += 400 * MICROSECOND;
    end(&script, 10700 * MICROSECOND);
    assert_int_equal(cost_of(&script, "/none/a", NULL), 6000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 4000);
    assert_int_equal(cost_of(&script, "[unsampled]", NULL), 700);
}

static uint64_t markers_of(const struct script *script, const char *program)
{
    return cost_of(script, "[kernel]", program) + cost_of(script, "[unsampled]", program);
}

TEST(time_after_the_last_poll_goes_to_the_thread_that_was_running)
{
    CLEANUP(script_deinit) struct script script = begin_polled();

    start_child(&script, PID + 1, "sleep");
    start_child(&script, PID + 2, "dd");
    for (int poll = 1; poll <= 2; poll++) {
        run_metered(&script, PID + 2, 0, 30);
        poll_clock(&script, PID, 0, true);
        poll_clock(&script, PID + 1, 0, true);
        poll_clock(&script, PID + 2, poll * 30ULL, false);
    }
    run_metered(&script, PID + 2, 0, 40);
    play(&script, PID + 1, PID + 1, (struct record){.kind = RECORD_EXIT});
    play(&script, PID + 2, PID + 2, (struct record){.kind = RECORD_EXIT});
    end(&script, 100 * MILLISECOND);
    assert_in_range(markers_of(&script, "dd"), 99500, 100000);
    assert_in_range(markers_of(&script, "sleep"), 0, 250);
    assert_in_range(script.profile->runs.items[0].blocked_us, 199500, 200500);
}

TEST(an_ended_thread_does_not_take_what_a_live_one_may_have_used)
{
    CLEANUP(script_deinit) struct script script = begin_polled();

    start_child(&script, PID + 1, "sleep");
    run_metered(&script, PID, 0x1000, 200);
    script.time += 20 * MILLISECOND;
    poll_clock(&script, PID, 200, false);
    poll_clock(&script, PID + 1, 0, true);
    run_metered(&script, PID, 0, 20);
    play(&script, PID + 1, PID + 1, (struct record){.kind = RECORD_EXIT});
    run_metered(&script, PID, 0, 20);
    poll_clock(&script, PID, 240, true);
    end(&script, 240 * MILLISECOND);
    assert_in_range(markers_of(&script, "sleep"), 0, 250);
    assert_in_range(markers_of(&script, "app"), 39500, 40000);
}

TEST(brief_threads_do_not_take_the_time_of_samples_that_a_live_one_lost)
{
    CLEANUP(script_deinit) struct script script = begin_polled();

    /* The recorder is stopped meanwhile. The threads wait for the CPU, and hardly run. */
    for (uint32_t tid = PID + 1; tid <= PID + 100; tid++) {
        play(&script, PID, tid, (struct record){RECORD_BIRTH, .parent = {PID, PID}});
        script.time += MILLISECOND;
        play(&script, PID, tid, (struct record){.kind = RECORD_EXIT});
    }
    script.time += 900 * MILLISECOND;
    metered_ns = SECOND;
    play(&script, 0, 0, (struct record){RECORD_LOSS, .loss.count = 1000});
    recorder_tick(script.recorder, script.time);
    poll_clock(&script, PID, 1000, true);
    script.time += SECOND;
    recorder_tick(script.recorder, script.time);
    end(&script, SECOND);
    assert_in_range(total_of(&script, 0), 999900, 1000100);
}

TEST(system_time_before_an_exec_or_a_pause_stays_on_its_side)
{
    CLEANUP(script_deinit) struct script script = begin_polled();

    run_metered(&script, PID, 0, 30);
    exec(&script, PID, "idle");
    script.time += 30 * MILLISECOND;
    poll_clock(&script, PID, 30, true);
    exec(&script, PID, "half");
    play(&script, PID, PID, (struct record){.kind = RECORD_PAUSE});
    run_metered(&script, PID, 0, 20);
    play(&script, PID, PID, (struct record){.kind = RECORD_RESUME});
    run_metered(&script, PID, 0, 25);
    poll_clock(&script, PID, 75, true);
    end(&script, 75 * MILLISECOND);
    assert_int_equal(markers_of(&script, "app"), 30000);
    assert_int_equal(markers_of(&script, "idle"), 0);
    assert_int_equal(markers_of(&script, "half"), 25000);
    assert_int_equal(script.profile->runs.items[0].paused_us, 20000);
}

TEST(what_an_attached_thread_did_before_is_not_counted)
{
    CLEANUP(script_deinit)
    struct script script = begin_seeing((struct visibility){.steady_timer = true}, false);

    play(&script, PID, PID, (struct record){.kind = RECORD_PRESENCE});
    poll_clock(&script, PID, 5000, true);
    run_metered(&script, PID, 0x1000, 10);
    run_metered(&script, PID, 0, 30);
    poll_clock(&script, PID, 5040, true);
    end(&script, 0);
    assert_int_equal(total_of(&script, 0), 40000);
    assert_int_equal(cost_of(&script, "[kernel]", NULL), 30000);
}

/* Whenever the polls fall, and however late their readings are. */
TEST(a_polled_threads_total_is_its_clocks)
{
    for (unsigned seed = 1; seed <= 30; seed++) {
        CLEANUP(script_deinit) struct script script = begin_polled();
        uint64_t random = seed;
        for (int step = 0; step < 300; step++) {
            unsigned choice = next_random(&random) % 5;
            int milliseconds = 1 + next_random(&random) % 12;
            uint64_t ran_ms = metered_ns / MILLISECOND;
            if (choice < 2)
                run_metered(&script, PID, choice ? 0x1200 : 0, milliseconds);
            else if (choice == 2)
                rename_thread(&script, step % 2 ? "odd" : "even");
            else if (choice == 3)
                script.time += milliseconds * MILLISECOND;
            else if (choice == 4)
                poll_clock(&script, PID, ran_ms, true);
            /* The clock of a thread that is running is as of the last tick. */
            if (choice < 2 && next_random(&random) % 2)
                poll_clock(&script, PID, MAX(ran_ms, metered_ns / MILLISECOND / 4 * 4), false);
        }
        end(&script, 0);
        uint64_t ran_us = metered_ns / MICROSECOND;
        /* Each gap is rounded to a microsecond. */
        assert_in_range(total_of(&script, 0), ran_us - 100, ran_us + 100);
    }
}

RUN_TESTS(CASE(waiting_for_a_cpu_goes_where_the_thread_slept_or_was_preempted),
          CASE(a_preemption_far_from_any_sample_has_no_function),
          CASE(a_short_sampled_sleep_does_not_stand_for_a_long_unsampled_one),
          CASE(wall_time_adds_up_to_the_threads_life),
          CASE(a_process_with_the_id_of_an_ended_one_has_its_own_clock), CASE(the_worked_example),
          CASE(time_after_the_last_poll_goes_to_the_thread_that_was_running),
          CASE(an_ended_thread_does_not_take_what_a_live_one_may_have_used),
          CASE(brief_threads_do_not_take_the_time_of_samples_that_a_live_one_lost),
          CASE(system_time_before_an_exec_or_a_pause_stays_on_its_side),
          CASE(what_an_attached_thread_did_before_is_not_counted),
          CASE(a_polled_threads_total_is_its_clocks), CASE(a_mapping_replaces_only_what_it_covers),
          CASE(a_fork_copies_the_address_space_and_an_exec_empties_it),
          CASE(time_with_no_sample_goes_to_the_kernel_and_not_to_a_neighbour),
          CASE(ticks_share_system_time_equally_however_they_are_spaced),
          CASE(system_time_that_no_tick_can_stand_for_gets_no_caller),
          CASE(lost_samples_keep_their_time),
          CASE(threads_that_trade_ticks_do_not_inflate_the_total),
          CASE(a_pause_leaves_its_time_out),
          CASE(a_pause_leaves_out_its_share_of_what_only_the_kernel_counted),
          CASE(one_sampled_short_thread_stands_for_the_three_that_were_missed))
