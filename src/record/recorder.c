#include "record/recorder.h"

#include "profile/sums.h"
#include "record/accounting.h"
#include "record/outer_frames.h"
#include "record/waits.h"
#include "target/procfs.h"

#include <sys/param.h>

#define NAMING_INTERVAL (100 * MILLISECOND)
#define SETTLEMENT_INTERVAL (250 * MILLISECOND)
#define FLUSH_INTERVAL (950 * MILLISECOND)
#define COMMAND_LINE_RETRY MILLISECOND
#define CUT_SAMPLE_PATIENCE (100 * MILLISECOND)
#define MILLION 1000000

struct event_state {
    uint32_t metric;
    bool is_cpu_time;
    uint64_t placed;
};

struct recorder {
    struct output output;
    struct modules modules;
    struct tasks tasks;
    struct accounting accounting;
    struct locations locations;
    struct stacks stacks;
    VECTOR(struct event_state) events;
    struct sample_sums sums;
    bool keeps_samples;
    bool was_ever_paused;
    uint64_t next_naming;
    uint64_t next_settlement;
    uint64_t next_flush;
};

static void add_metrics(struct recorder *recorder, const struct recorder_options *options)
{
    struct output *output = &recorder->output;

    output->cpu_metric = NO_METRIC;
    output->wall_metric = NO_METRIC;
    if (options->with_wall_time)
        output->wall_metric = profile_metric(&output->profile, WALL_TIME_METRIC, TIME_UNIT,
                                             options->events[0].period);
    recorder->accounting.period = MILLISECOND;
    for (size_t i = 0; i < options->event_count; i++) {
        const struct recorded_event *event = &options->events[i];
        uint32_t metric =
            profile_metric(&output->profile, event->is_cpu_time ? CPU_TIME_METRIC : event->metric,
                           event->is_cpu_time ? TIME_UNIT : EVENT_UNIT, event->period);
        vector_push(&recorder->events, {metric, event->is_cpu_time, 0});
        if (event->is_cpu_time) {
            output->cpu_metric = metric;
            recorder->accounting.period = MAX(event->period, 1) * MICROSECOND;
        }
    }
}

struct recorder *recorder_create(const struct recorder_options *options)
{
    struct recorder *recorder = allocate(1, sizeof *recorder);
    struct output *output = &recorder->output;

    profile_init(&output->profile);
    vector_push(&output->profile.runs,
                {.cpu = HOST_CPU, .flags = options->sees.kernel ? RUN_SEES_KERNEL : 0});
    output->writer = profile_writer_create(options->descriptor, &output->profile);
    output->origin = options->origin;
    recorder->keeps_samples = options->descriptor < 0;
    if (recorder->keeps_samples)
        output->task_rows = options->is_live ? TASK_ROWS_DROPPED : TASK_ROWS_KEPT;
    recorder->was_ever_paused = options->starts_paused;
    recorder->modules = (struct modules){.output = output,
                                         .is_live = options->is_live,
                                         .sysroot = options->sysroot,
                                         .clock_offset = read_clock(CLOCK_REALTIME) - now()};
    recorder->tasks = (struct tasks){.output = output,
                                     .modules = &recorder->modules,
                                     .keeps_arguments = options->with_arguments,
                                     .starts_paused = options->starts_paused};
    recorder->accounting = (struct accounting){.output = output,
                                               .tasks = &recorder->tasks,
                                               .sees_kernel = options->sees.kernel,
                                               .sees_switches = options->sees.context_switches,
                                               .tick = options->sees.tick_ns};
    recorder->locations =
        (struct locations){.output = output,
                           .modules = &recorder->modules,
                           .namer = options->with_names ? namer_create(&recorder->modules) : NULL};
    recorder->stacks = (struct stacks){.output = output,
                                       .modules = &recorder->modules,
                                       .tasks = &recorder->tasks,
                                       .known = &recorder->locations,
                                       .sees_switches = options->sees.context_switches,
                                       .find_mappings = options->find_mappings,
                                       .context = options->context};
    add_metrics(recorder, options);
    recorder->next_naming = options->origin + NAMING_INTERVAL / 4;
    recorder->next_settlement = options->origin + SETTLEMENT_INTERVAL;
    recorder->next_flush = options->origin + FLUSH_INTERVAL;
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    locations_deinit(&recorder->locations);
    stacks_deinit(&recorder->stacks);
    tasks_deinit(&recorder->tasks);
    modules_deinit(&recorder->modules);
    profile_writer_destroy(recorder->output.writer);
    profile_deinit(&recorder->output.profile);
    vector_deinit(&recorder->events);
    sample_sums_deinit(&recorder->sums);
    free(recorder);
}

void recorder_set_clock_start(struct recorder *recorder, uint64_t start_ns)
{
    recorder->modules.clock_start_ns = start_ns;
}

struct profile *recorder_profile(struct recorder *recorder)
{
    return &recorder->output.profile;
}

static void take_sample(struct recorder *recorder, struct live_thread *thread,
                        const struct record *record)
{
    struct stacks *stacks = &recorder->stacks;
    const struct sample_record *taken = record->sample;

    if (taken->event >= recorder->events.count)
        return;
    struct event_state *event = &recorder->events.items[taken->event];
    struct sample sample = {output_time(&recorder->output, record->time),
                            taken->weight,
                            thread->row,
                            0,
                            event->metric,
                            0};
    if (event->is_cpu_time)
        sample.weight = accounting_sample(&recorder->accounting, thread, record);
    if (thread->process->is_paused || !sample.weight)
        return;
    event->placed += sample.weight;
    thread->process->row_is_used = true;

    sample.quality = stacks_unwind(stacks, thread, record);
    if (sample.quality == QUALITY_STACK_CUT) {
        outer_frames_add_cut(stacks, thread, record, sample);
        return;
    }
    sample.stack = stacks_intern(stacks, thread, sample.quality);
    thread->stacks.last_stack = thread->stacks.last_running_stack = sample.stack;
    output_sample(&recorder->output, sample);
    if (stacks->unwinder.stop == STOP_THREAD_ENTRY)
        outer_frames_witness(stacks, thread, record->time);
}

static void end_thread(struct recorder *recorder, struct live_thread *thread, uint64_t time)
{
    if (thread->end)
        return;
    accounting_advance(&recorder->accounting, thread, time);
    outer_frames_expire(&recorder->stacks, thread, UINT64_MAX);
    tasks_end_thread(&recorder->tasks, thread, time);
    accounting_end_thread(&recorder->accounting, thread);
}

static void take_birth(struct recorder *recorder, const struct record *record)
{
    struct live_thread *same_tid = tasks_find(&recorder->tasks, record->tid);

    /* Attaching may meet a thread twice: in the list of threads, and being born. */
    if (same_tid && !same_tid->end && same_tid->process->pid == record->pid &&
        !same_tid->process->start)
        return;
    if (same_tid)
        end_thread(recorder, same_tid, record->time);
    accounting_switch(&recorder->accounting, tasks_birth(&recorder->tasks, record),
                      ACTIVITY_RUNNABLE, record);
}

static void end_other_threads(struct recorder *recorder, const struct live_thread *thread,
                              const struct record *record)
{
    for (size_t i = 0;
         thread->process->running_count > !thread->end && i < recorder->tasks.threads.count; i++) {
        struct live_thread *other = recorder->tasks.threads.items[i];
        if (other->process == thread->process && other != thread)
            end_thread(recorder, other, record->time);
    }
}

static void take_exec(struct recorder *recorder, struct live_thread *thread,
                      const struct record *record)
{
    end_other_threads(recorder, thread, record);
    outer_frames_expire(&recorder->stacks, thread, UINT64_MAX);
    if (recorder->output.wall_metric != NO_METRIC)
        waits_settle(&recorder->stacks, thread, record->time);
    thread->stacks.witness_count = 0;
    thread->stacks.last_stack = 0;
    thread->stacks.last_running_stack = thread->stacks.last_sleeping_stack = 0;
    tasks_exec(&recorder->tasks, thread, record);
    accounting_switch(&recorder->accounting, thread, ACTIVITY_RUNNING, record);
}

static void take_pause(struct recorder *recorder, struct live_process *process,
                       const struct record *record)
{
    if (process->is_paused == (record->kind == RECORD_PAUSE))
        return;
    vector_each (thread, &recorder->tasks.threads) {
        if ((*thread)->process != process)
            continue;
        accounting_advance(&recorder->accounting, *thread, record->time);
        if (recorder->output.wall_metric != NO_METRIC)
            waits_settle(&recorder->stacks, *thread, record->time);
    }
    process->is_paused = record->kind == RECORD_PAUSE;
    recorder->was_ever_paused = true;
}

static void take_loss(struct recorder *recorder, const struct record *record)
{
    output_run(&recorder->output)->lost += record->loss.count;
    if (!record->loss.has_mappings)
        accounting_lose(&recorder->accounting, record->loss.count);
    vector_each (process, &recorder->tasks.processes)
        (*process)->space.is_doubtful |= record->loss.has_mappings;
}

static void take_total(struct recorder *recorder, const struct record *record)
{
    struct output *output = &recorder->output;
    struct event_state *event = &recorder->events.items[record->total.event];
    uint64_t rest = recorder->was_ever_paused ? 0 : excess(record->total.count, event->placed);

    output_accounted(output, record->time, output->last_row[TABLE_THREADS] == 1, event->metric,
                     rest, output_run(output)->lost ? MARKER_LOST : MARKER_UNSAMPLED);
    output->profile.metrics.items[event->metric].unscheduled =
        (uint32_t)((1 - record->total.share_counted) * MILLION);
    profile_writer_revise(output->writer, TABLE_METRICS, event->metric);
}

static void take_about_thread(struct recorder *recorder, struct live_thread *thread,
                              const struct record *record)
{
    struct accounting *accounting = &recorder->accounting;

    switch (record->kind) {
    case RECORD_SAMPLE:
        take_sample(recorder, thread, record);
        break;
    case RECORD_SWITCH_IN:
        accounting_switch(accounting, thread, ACTIVITY_RUNNING, record);
        break;
    case RECORD_SWITCH_OUT:
        accounting_switch(accounting, thread,
                          record->was_preempted ? ACTIVITY_RUNNABLE : ACTIVITY_BLOCKED, record);
        break;
    case RECORD_MAPPING:
        address_space_map(&recorder->modules, &thread->process->space, record);
        break;
    case RECORD_MAPPINGS_CLEARED:
        address_space_forget_mappings(&thread->process->space);
        break;
    case RECORD_EXEC:
        take_exec(recorder, thread, record);
        break;
    case RECORD_NAME:
        tasks_rename(&recorder->tasks, thread, record->task.name);
        break;
    case RECORD_PROCESS_EXIT:
        end_other_threads(recorder, thread, record);
        end_thread(recorder, thread, record->time);
        break;
    case RECORD_EXIT:
        end_thread(recorder, thread, record->time);
        break;
    case RECORD_THREAD_TIMES:
        accounting_times(accounting, thread, record);
        if (recorder->output.wall_metric != NO_METRIC)
            waits_place_runnable(&recorder->stacks, thread, record->time);
        break;
    case RECORD_WAIT:
        waits_add(&recorder->stacks, thread, record);
        break;
    case RECORD_WAIT_GOES_ON:
    case RECORD_WAIT_ENDED:
        waits_extend(thread, record->time);
        thread->waits.is_asleep &= record->kind == RECORD_WAIT_GOES_ON;
        break;
    case RECORD_PAUSE:
    case RECORD_RESUME:
        take_pause(recorder, thread->process, record);
        break;
    default:
        break;
    }
}

/* /proc goes on showing a thread for a while after its exit. */
static bool is_about_ended_thread(const struct recorder *recorder, const struct record *record)
{
    enum record_kind kind = record->kind;

    if (kind != RECORD_EXIT && kind != RECORD_ABSENCE && kind != RECORD_THREAD_TIMES &&
        kind != RECORD_WAIT && kind != RECORD_WAIT_GOES_ON && kind != RECORD_WAIT_ENDED)
        return false;
    const struct live_thread *thread = tasks_find(&recorder->tasks, record->tid);
    return !thread || thread->end;
}

static void take(void *context, const struct record *record)
{
    struct recorder *recorder = context;
    bool is_about_idle_or_reaped =
        record->pid == 0 || record->pid == UINT32_MAX || record->tid == UINT32_MAX;

    if (record->kind == RECORD_LOSS) {
        take_loss(recorder, record);
    } else if (record->kind == RECORD_THROTTLE) {
        output_run(&recorder->output)->throttled++;
        recorder->accounting.was_throttled = true;
    } else if (record->kind == RECORD_EVENT_TOTAL) {
        take_total(recorder, record);
    } else if (is_about_idle_or_reaped) {
        return;
    } else if (record->kind == RECORD_BIRTH) {
        take_birth(recorder, record);
    } else if (!is_about_ended_thread(recorder, record)) {
        take_about_thread(recorder, tasks_thread(&recorder->tasks, record), record);
    }
}

struct sink recorder_sink(struct recorder *recorder)
{
    return (struct sink){take, recorder};
}

static void settle(struct recorder *recorder, uint64_t time)
{
    accounting_settle(&recorder->accounting, time);
    vector_each (thread, &recorder->tasks.threads) {
        outer_frames_expire(&recorder->stacks, *thread,
                            (*thread)->end ? UINT64_MAX : excess(time, CUT_SAMPLE_PATIENCE));
        if (recorder->output.wall_metric != NO_METRIC)
            waits_settle(&recorder->stacks, *thread, time);
    }
    tasks_remove_ended(&recorder->tasks);
}

static void release_deleted_modules(struct recorder *recorder)
{
    struct modules *modules = &recorder->modules;
    AUTO_FREE bool *is_mapped = allocate(modules->all.count, sizeof *is_mapped);

    vector_each (process, &recorder->tasks.processes) {
        vector_each (range, &(*process)->space.code)
            is_mapped[range->owner] = true;
    }
    locations_release_deleted(&recorder->locations, is_mapped);
}

bool recorder_flush(struct recorder *recorder, struct error *error)
{
    struct output *output = &recorder->output;

    if (recorder->keeps_samples)
        return true;
    profile_writer_revise(output->writer, TABLE_RUNS, 0);
    bool written = output_run(output)->flags & RUN_FINISHED
                       ? profile_writer_finish(output->writer, error)
                       : profile_writer_flush(output->writer, error);
    sample_sums_add(&recorder->sums, &output->profile.samples);
    output->profile.samples.count = 0;
    return written;
}

uint64_t recorder_tick(struct recorder *recorder, uint64_t time)
{
    bool should_flush = time >= recorder->next_flush;

    recorder->locations.round++;
    tasks_read_command_lines(&recorder->tasks, time);
    modules_expire(&recorder->modules, should_flush);
    if (recorder->locations.namer && (time >= recorder->next_naming || should_flush)) {
        namer_exchange(recorder->locations.namer);
        recorder->next_naming = time + NAMING_INTERVAL;
    }
    if (time >= recorder->next_settlement || should_flush) {
        settle(recorder, time);
        recorder->next_settlement = time + SETTLEMENT_INTERVAL;
    }
    if (should_flush) {
        struct error reported_at_the_end;
        if (recorder->modules.is_live)
            release_deleted_modules(recorder);
        output_run(&recorder->output)->elapsed = output_time(&recorder->output, time);
        recorder_flush(recorder, &reported_at_the_end);
        recorder->next_flush = time + FLUSH_INTERVAL;
    }
    return recorder->tasks.command_lines_due ? time + COMMAND_LINE_RETRY : recorder->next_flush;
}

void recorder_take_interval(struct recorder *recorder, struct sample_sums *sums)
{
    sample_list *samples = &recorder->output.profile.samples;

    if (recorder->locations.namer)
        namer_catch_up(recorder->locations.namer);
    sample_sums_add(sums, samples);
    samples->count = 0;
}

void recorder_read_sums(struct recorder *recorder, const struct sample_sums *sums,
                        void (*read)(struct profile *profile, void *context), void *context)
{
    struct profile *profile = &recorder->output.profile;
    sample_list newest = profile->samples;

    profile->samples = (sample_list){0};
    sample_sums_restore(sums, profile);
    read(profile, context);
    vector_deinit(&profile->samples);
    profile->samples = newest;
}

uint64_t recorder_live_cpu_time(const struct recorder *recorder)
{
    uint64_t total = 0;

    vector_each (process, &recorder->tasks.processes) {
        if ((*process)->running_count)
            total += process_cpu_time((pid_t)(*process)->pid);
    }
    return total;
}

static void finish_names(struct recorder *recorder, int interruption)
{
    struct profile *profile = &recorder->output.profile;
    AUTO_VECTOR cost_vector node_costs = {0};

    vector_resize(&node_costs, profile->nodes.count);
    vector_each (costs, &recorder->sums.by_metric) {
        for (size_t stack = 0; stack < costs->count; stack++)
            node_costs.items[stack] += costs->items[stack];
    }
    vector_each (sample, &profile->samples)
        node_costs.items[sample->stack] += sample->weight;
    locations_finish(&recorder->locations, &node_costs, interruption);
}

/* getrusage lacks the children that nobody waited for, as when their parent ignores SIGCHLD. The
 * margin is for what a hypervisor takes, which only our own count includes. */
static bool lacks_processes(uint64_t cpu_time, const struct accounting *accounting)
{
    return accounting->measured > (int64_t)(cpu_time + cpu_time / 10 + 20 * MILLISECOND);
}

bool recorder_finish(struct recorder *recorder, uint64_t time, uint64_t cpu_time, int interruption,
                     struct error *error)
{
    struct accounting *accounting = &recorder->accounting;
    struct run *run = output_run(&recorder->output);

    tasks_read_command_lines(&recorder->tasks, time);
    vector_each (thread, &recorder->tasks.threads)
        end_thread(recorder, *thread, time);
    if (cpu_time && lacks_processes(cpu_time, accounting)) {
        cpu_time = run->user = run->system_time = 0;
        run->flags &= ~RUN_HAS_TIMES;
    }
    /* Otherwise the kernel's total is the last word, in either direction. */
    if (cpu_time)
        accounting->measured = (int64_t)cpu_time;
    /* Threads whose exits were lost make their claims only now. */
    accounting->lost = accounting->ever_lost;
    settle(recorder, time);
    accounting_reconcile(accounting, cpu_time, time);
    tasks_deinit(&recorder->tasks);
    if (recorder->locations.namer)
        finish_names(recorder, interruption);

    run->elapsed = output_time(&recorder->output, time);
    run->blocked = accounting->blocked / MICROSECOND;
    run->runnable = accounting->runnable / MICROSECOND;
    /* Without getrusage, the samples say how the time divides, as the kernel's own ticks would. */
    if (!cpu_time && recorder->modules.is_live && recorder->output.cpu_metric != NO_METRIC) {
        run->system_time = MIN(accounting->in_kernel, accounting->placed) / MICROSECOND;
        run->user = accounting->placed / MICROSECOND - run->system_time;
        run->flags |= RUN_HAS_TIMES;
    }
    run->busiest = accounting->busiest / MICROSECOND;
    run->paused = accounting->paused / MICROSECOND;
    run->flags |= RUN_FINISHED;
    return recorder_flush(recorder, error);
}

struct task_counts recorder_restore_sums(struct recorder *recorder)
{
    sample_sums_restore(&recorder->sums, &recorder->output.profile);
    return (struct task_counts){recorder->tasks.processes_seen, recorder->tasks.threads_seen};
}
