#include "formats/perf/script_rows.h"

#include "base/text.h"
#include "formats/perf/metrics.h"

#include <fnmatch.h>
#include <xxhash.h>

#define SAMPLES_METRIC "samples"

void script_rows_deinit(struct script_rows *rows)
{
    map_deinit(&rows->thread_by_identity);
    map_deinit(&rows->thread_by_tid);
    map_deinit(&rows->process_by_identity);
    map_deinit(&rows->metric_by_event);
}

static uint32_t string_of(struct profile *profile, struct slice slice)
{
    return intern_bytes(&profile->strings, slice.start, strnlen(slice.start, slice_length(slice)));
}

/* By default the text has no process IDs, and then threads of one name stand together. */
static uint32_t process_of(struct script_rows *rows, const struct script_header *header,
                           uint32_t name)
{
    struct profile *profile = rows->profile;
    uint64_t identity = header->has_pid ? header->pid : pair_key(name + 1, 0);
    uint32_t found = map_get(&rows->process_by_identity, identity);
    struct process process = {.pid = header->has_pid ? header->pid : 0, .name = name};
    bool is_main_thread = header->has_pid && header->pid == header->tid;

    if (found && (!is_main_thread || profile->processes.items[found - 1].name == name))
        return found - 1;
    /* A main thread with another name has called exec, unless only other threads were seen. */
    if (found && !map_get(&rows->thread_by_tid, header->tid)) {
        profile->processes.items[found - 1].name = name;
        return found - 1;
    }
    process.continues = found ? found - 1 : 0;
    uint32_t row = vector_push(&profile->processes, process);
    map_put(&rows->process_by_identity, identity, row + 1);
    return row;
}

static uint32_t thread_of(struct script_rows *rows, const struct script_header *header)
{
    uint32_t tid = header->has_tid ? header->tid : 0;
    uint64_t identity =
        XXH3_64bits_withSeed(header->thread_name.start, slice_length(header->thread_name),
                             pair_key(header->has_pid ? header->pid : 0, tid));
    uint32_t found = map_get(&rows->thread_by_identity, identity);

    if (found)
        return found - 1;
    uint32_t name = string_of(rows->profile, header->thread_name);
    uint32_t earlier = tid ? map_get(&rows->thread_by_tid, tid) : 0;
    uint32_t row = vector_push(&rows->profile->threads, {.process = process_of(rows, header, name),
                                                         .tid = tid,
                                                         .name = name,
                                                         .continues = earlier ? earlier - 1 : 0,
                                                         .start_us = UINT64_MAX});
    map_put(&rows->thread_by_identity, identity, row + 1);
    map_put(&rows->thread_by_tid, tid, row + 1);
    return row;
}

/* Only Sonde's own exports have events that are not counts. */
static const char *unit_of(const char *event)
{
    if (fnmatch("@(" CPU_TIME_METRIC "|" WALL_TIME_METRIC "|" CAUSED_WAIT_METRIC ")", event,
                FNM_EXTMATCH) == 0)
        return TIME_UNIT;
    return ends_with(event, "-bytes") ? BYTES_UNIT : EVENT_UNIT;
}

/* Of several clocks, only the first stands for CPU time. */
static uint32_t add_metric(struct script_rows *rows, const char *event, bool has_period)
{
    struct profile *profile = rows->profile;

    if (!has_period) {
        AUTO_FREE char *name = format_text("%s%s" SAMPLES_METRIC, event, *event ? "-" : "");
        rows->metrics_of_samples++;
        return profile_metric(profile, name, EVENT_UNIT, 1);
    }
    if (rows->clock_metric || fnmatch("@(cpu|task)-clock?([:/]*)", event, FNM_EXTMATCH) != 0)
        return profile_metric(profile, *event ? event : EVENT_UNIT, unit_of(event), 0);
    rows->clock_metric = profile_metric(profile, CPU_TIME_METRIC, TIME_UNIT, 0) + 1;
    return rows->clock_metric - 1;
}

static uint32_t metric_of(struct script_rows *rows, const struct script_header *header)
{
    uint32_t event = string_of(rows->profile, header->event);
    uint64_t key = pair_key(header->has_period, event);
    uint32_t found = map_get(&rows->metric_by_event, key);

    if (found)
        return found - 1;
    uint32_t metric = add_metric(rows, profile_text(rows->profile, event), header->has_period);
    map_put(&rows->metric_by_event, key, metric + 1);
    if (header->has_period)
        rows->profile->metrics.items[metric].period =
            metric + 1 == rows->clock_metric ? header->period / MICROSECOND : header->period;
    return metric;
}

struct sample script_rows_sample(struct script_rows *rows, const struct script_header *header)
{
    struct sample sample = {.time_us = header->has_time ? header->time_ns / MICROSECOND : 0,
                            .weight = header->has_period ? MIN(header->period, HEAVIEST_SAMPLE) : 1,
                            .thread = thread_of(rows, header),
                            .metric = metric_of(rows, header)};
    struct metric *metric = &rows->profile->metrics.items[sample.metric];
    bool is_of_clock = sample.metric + 1 == rows->clock_metric;

    if (metric->period != (is_of_clock ? sample.weight / MICROSECOND : sample.weight))
        metric->period = 0;
    if (is_of_clock)
        sample.weight = next_period_us(&rows->clock_ns, sample.weight);
    return sample;
}

void script_rows_finish(struct script_rows *rows)
{
    struct profile *profile = rows->profile;
    struct run *run = profile_edit_run(profile, 0);
    uint64_t first_us = UINT64_MAX;

    vector_each (sample, &profile->samples)
        first_us = MIN(first_us, sample->time_us ? sample->time_us : UINT64_MAX);
    vector_each (sample, &profile->samples) {
        struct thread *thread = &profile->threads.items[sample->thread];
        sample->time_us = saturating_sub(sample->time_us, first_us);
        thread->start_us = MIN(thread->start_us, sample->time_us);
        thread->end_us = MAX(thread->end_us, sample->time_us);
        run->elapsed_us = MAX(run->elapsed_us, sample->time_us);
    }
    /* So it compares with folded stacks. */
    if (rows->metrics_of_samples && profile->metrics.count == 1)
        profile->metrics.items[0].name = profile_string(profile, SAMPLES_METRIC);
    put_sampled_metric_first(profile);
}
