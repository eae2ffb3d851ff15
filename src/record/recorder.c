#include "record/recorder.h"

#include "record/task_events.h"
#include "target/procfs.h"

#include <sys/param.h>

#define NAMING_INTERVAL (100 * MILLISECOND)
#define SETTLEMENT_INTERVAL (250 * MILLISECOND)
#define FLUSH_INTERVAL (950 * MILLISECOND)
/* Writing more rows than this at once could take longer than a ring lasts. */
#define MOST_UNWRITTEN_ROWS 50000
#define COMMAND_LINE_RETRY MILLISECOND
#define CUT_SAMPLE_PATIENCE (100 * MILLISECOND)

struct recorder {
    struct output output;
    struct modules modules;
    struct locations locations;
    struct tasks tasks;
    struct accounting accounting;
    struct collection collection;
    struct sample_sums sums; /* of the samples that have been written */
    bool keeps_samples;
    bool may_lack_exits; /* records of tasks have been lost since the last settlement */
    uint64_t next_naming_ns;
    uint64_t next_settlement_ns;
    uint64_t next_flush_ns;
};

struct recorder *recorder_create(const struct recorder_options *options)
{
    struct recorder *recorder = allocate(1, sizeof *recorder);
    struct output *output = &recorder->output;

    profile_init(&output->profile);
    vector_push(&output->profile.runs,
                {.cpu = HOST_CPU, .flags = options->sees.kernel ? RUN_SEES_KERNEL : 0});
    output->writer = profile_writer_create(options->descriptor, &output->profile);
    output->origin_ns = options->origin_ns;
    recorder->keeps_samples = options->descriptor < 0;
    if (recorder->keeps_samples)
        output->task_rows = options->is_live ? TASK_ROWS_DROPPED : TASK_ROWS_KEPT;
    recorder->modules = (struct modules){.output = output,
                                         .is_live = options->is_live,
                                         .sysroot = options->sysroot,
                                         .provenance = options->provenance,
                                         .clock_offset_ns = read_clock(CLOCK_REALTIME) - now()};
    recorder->locations = (struct locations){.output = output, .modules = &recorder->modules};
    if (options->with_names)
        recorder->locations.namer = namer_create(&recorder->modules);
    recorder->tasks = (struct tasks){.output = output,
                                     .modules = &recorder->modules,
                                     .keeps_arguments = options->with_arguments,
                                     .starts_paused = options->starts_paused};
    accounting_init(&recorder->accounting, &recorder->tasks, options->sees, options->cpu_meter);
    recorder->collection = (struct collection){
        .output = output,
        .tasks = &recorder->tasks,
        .accounting = &recorder->accounting,
        .walker = {.locations = &recorder->locations, .mapping_finder = options->mapping_finder},
        .kernel_locator = options->kernel_locator,
        .was_ever_paused = options->starts_paused,
    };
    collection_add_collectors(&recorder->collection, options);
    recorder->next_naming_ns = options->origin_ns + NAMING_INTERVAL / 4;
    recorder->next_settlement_ns = options->origin_ns + SETTLEMENT_INTERVAL;
    recorder->next_flush_ns = options->origin_ns + FLUSH_INTERVAL;
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    vector_each (thread, &recorder->tasks.threads)
        collection_forget_thread(&recorder->collection, *thread);
    collection_deinit(&recorder->collection);
    accounting_deinit(&recorder->accounting);
    locations_deinit(&recorder->locations);
    tasks_deinit(&recorder->tasks);
    modules_deinit(&recorder->modules);
    profile_writer_destroy(recorder->output.writer);
    profile_deinit(&recorder->output.profile);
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

static void take_python_refusal(struct recorder *recorder, const struct record *record)
{
    struct run *run = output_run(&recorder->output);

    if (!run->python_refusal)
        run->python_refusal = profile_string(&recorder->output.profile, record->python_refusal);
}

static void take_loss(struct recorder *recorder, const struct record *record)
{
    output_run(&recorder->output)->lost += record->loss.count;
    if (record->loss.kind == LOSS_CALLS)
        output_run(&recorder->output)->lost_calls += record->loss.count;
    if (record->loss.kind == LOSS_SAMPLES)
        accounting_lose(&recorder->accounting, record->loss.count);
    else
        recorder->may_lack_exits = recorder->modules.is_live;
    vector_each (process, &recorder->tasks.processes)
        (*process)->space.is_doubtful |= record->loss.kind == LOSS_MAPPINGS;
}

static void take_usage(struct output *output, const struct record *record)
{
    const struct usage_record *usage = record->usage;

    vector_push(&output->profile.usage, {.time_us = output_time_us(output, record->time_ns),
                                         .resident_bytes = usage->resident_bytes,
                                         .peak_process_bytes = usage->peak_process_bytes,
                                         .read_bytes = usage->read_bytes,
                                         .written_bytes = usage->written_bytes});
}

static void take(void *context, const struct record *record)
{
    struct recorder *recorder = context;

    switch (record->kind) {
    case RECORD_LOSS:
        take_loss(recorder, record);
        break;
    case RECORD_PYTHON_REFUSAL:
        take_python_refusal(recorder, record);
        break;
    case RECORD_THROTTLE:
        output_run(&recorder->output)->throttled++;
        recorder->accounting.was_throttled = true;
        break;
    case RECORD_USAGE:
        take_usage(&recorder->output, record);
        break;
    case RECORD_EVENT_TOTAL:
        collection_take(&recorder->collection, NULL, record);
        break;
    default:
        task_events_take(&recorder->collection, record);
        break;
    }
}

struct sink recorder_sink(struct recorder *recorder)
{
    return (struct sink){.deliver = take, .context = recorder};
}

/* A thread whose exit was lost would otherwise seem to run for ever. */
static void end_vanished_threads(struct recorder *recorder)
{
    if (!recorder->may_lack_exits)
        return;
    recorder->may_lack_exits = false;
    vector_each (item, &recorder->tasks.threads) {
        struct live_thread *thread = *item;
        if (!thread_exists((pid_t)thread->process->pid, (pid_t)thread->tid))
            task_events_end_thread(
                &recorder->collection, thread,
                MAX(thread->account.counted_until_ns, thread->account.last_ran_ns));
    }
}

/* Follows a settlement of the accounting. */
static void settle_collectors(struct recorder *recorder, uint64_t time_ns)
{
    struct collection *collection = &recorder->collection;

    vector_each (item, &recorder->tasks.threads) {
        struct live_thread *thread = *item;
        bool has_ended = thread->end_ns != 0;
        collection_release_held(collection, thread,
                                has_ended ? UINT64_MAX
                                          : saturating_sub(time_ns, CUT_SAMPLE_PATIENCE));
        collection_settle(collection, thread, time_ns, has_ended);
        if (has_ended)
            collection_forget_thread(collection, thread);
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
    bool written = output_run(output)->flags & RUN_FINISHED
                       ? profile_writer_finish(output->writer, error)
                       : profile_writer_flush(output->writer, error);
    sample_sums_add(&recorder->sums, &output->profile.samples);
    output->profile.samples.count = 0;
    return written;
}

static void flush_if_much_is_unwritten(struct recorder *recorder)
{
    const struct profile *profile = &recorder->output.profile;
    size_t new_nodes = profile->nodes.count - profile->saved[TABLE_NODES].count;
    struct error reported_at_the_end;

    if (new_nodes + profile->samples.count > MOST_UNWRITTEN_ROWS)
        recorder_flush(recorder, &reported_at_the_end);
}

uint64_t recorder_tick(struct recorder *recorder, uint64_t time_ns)
{
    bool should_flush = time_ns >= recorder->next_flush_ns;

    recorder->locations.round++;
    tasks_read_command_lines(&recorder->tasks, time_ns);
    modules_expire(&recorder->modules, should_flush);
    if (recorder->locations.namer && (time_ns >= recorder->next_naming_ns || should_flush)) {
        namer_exchange(recorder->locations.namer);
        recorder->next_naming_ns = time_ns + NAMING_INTERVAL;
    }
    if (time_ns >= recorder->next_settlement_ns || should_flush) {
        end_vanished_threads(recorder);
        tasks_read_titles(&recorder->tasks, time_ns);
        accounting_settle(&recorder->accounting, time_ns);
        settle_collectors(recorder, time_ns);
        recorder->next_settlement_ns = time_ns + SETTLEMENT_INTERVAL;
    }
    if (should_flush) {
        struct error reported_at_the_end;
        if (recorder->modules.is_live)
            release_deleted_modules(recorder);
        output_run(&recorder->output)->elapsed_us = output_time_us(&recorder->output, time_ns);
        recorder_flush(recorder, &reported_at_the_end);
        recorder->next_flush_ns = time_ns + FLUSH_INTERVAL;
    }
    flush_if_much_is_unwritten(recorder);
    return recorder->tasks.command_lines_due ? time_ns + COMMAND_LINE_RETRY
                                             : recorder->next_flush_ns;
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

void recorder_live_processes(const struct recorder *recorder, id_vector *pids)
{
    vector_each (process, &recorder->tasks.processes) {
        if ((*process)->running_count)
            vector_push(pids, (*process)->pid);
    }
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
static bool lacks_processes(uint64_t total_cpu_ns, const struct accounting *accounting)
{
    return accounting->measured_ns > total_cpu_ns + total_cpu_ns / 10 + 20 * MILLISECOND;
}

/* Without getrusage, the samples say how the time divides, as the kernel's own ticks would. */
static void divide_cpu_time(struct run *run, const struct accounting *accounting)
{
    run->system_us = accounting->in_kernel_ns / MICROSECOND;
    run->user_us = accounting->charged_ns / MICROSECOND - run->system_us;
    run->flags |= RUN_HAS_TIMES;
}

bool recorder_finish(struct recorder *recorder, uint64_t time_ns, uint64_t total_cpu_ns,
                     int interruption, struct error *error)
{
    struct accounting *accounting = &recorder->accounting;
    struct run *run = output_run(&recorder->output);

    tasks_read_command_lines(&recorder->tasks, time_ns);
    end_vanished_threads(recorder);
    vector_each (thread, &recorder->tasks.threads)
        task_events_end_thread(&recorder->collection, *thread, time_ns);
    if (total_cpu_ns && lacks_processes(total_cpu_ns, accounting)) {
        total_cpu_ns = 0;
        run->user_us = 0;
        run->system_us = 0;
        run->flags &= ~RUN_HAS_TIMES;
    }
    accounting_finish(accounting, total_cpu_ns, time_ns);
    settle_collectors(recorder, time_ns);
    collection_finish(&recorder->collection, time_ns);
    tasks_deinit(&recorder->tasks);
    if (recorder->locations.namer)
        finish_names(recorder, interruption);

    if (!total_cpu_ns && recorder->modules.is_live && accounting->charge)
        divide_cpu_time(run, accounting);
    run->elapsed_us = output_time_us(&recorder->output, time_ns);
    run->blocked_us = accounting->blocked_ns / MICROSECOND;
    run->runnable_us = accounting->runnable_ns / MICROSECOND;
    run->busiest_us = accounting->busiest_ns / MICROSECOND;
    run->paused_us = accounting->paused_ns / MICROSECOND;
    run->flags |= RUN_FINISHED;
    return recorder_flush(recorder, error);
}

struct task_counts recorder_restore_sums(struct recorder *recorder)
{
    sample_sums_restore(&recorder->sums, &recorder->output.profile);
    sample_sums_deinit(&recorder->sums);
    return (struct task_counts){.processes = recorder->tasks.processes_seen,
                                .threads = recorder->tasks.threads_seen};
}
