/* Puts a perf.data file through the same recorder as a live run. */
#include "base/clock.h"
#include "formats/format.h"
#include "profile/merge.h"
#include "record/recorder.h"
#include "sources/perf/data.h"

#include <sys/param.h>

/* So that no sum overflows, whatever the file says. */
#define HEAVIEST_SAMPLE ((uint64_t)1 << 40)

struct import {
    VECTOR(struct recorded_event) events;
    struct recorder *recorder;
    struct sink to_recorder;
    id_vector event_of_layout; /* perf adds events that take no samples */
    uint64_t start_ns;         /* on perf's clock */
    uint64_t end_ns;           /* from the start */
};

static void take(void *context, const struct record *original)
{
    struct import *import = context;
    struct record record = *original;
    struct sample_record sample;

    /* What perf made up about the running processes has the time zero. */
    if (!import->start_ns && record.time_ns) {
        import->start_ns = record.time_ns;
        recorder_set_clock_start(import->recorder, import->start_ns);
    }
    record.time_ns = saturating_sub(record.time_ns, import->start_ns);
    import->end_ns = MAX(import->end_ns, record.time_ns);
    if (record.kind == RECORD_SAMPLE) {
        sample = *record.sample;
        sample.event = import->event_of_layout.items[sample.event];
        sample.weight = MIN(sample.weight, HEAVIEST_SAMPLE);
        record.sample = &sample;
    }
    deliver(&import->to_recorder, &record);
}

static bool is_software(const struct perf_event_attr *attribute, uint64_t config)
{
    return attribute->type == PERF_TYPE_SOFTWARE && attribute->config == config;
}

static void describe_run(struct profile *profile, const struct perf_data *data)
{
    struct run *run = profile_edit_run(profile, 0);

    run->engine = profile_string(profile, "perf.data");
    run->command = profile_string(profile, data->command.items);
    run->host = profile_string(profile, data->host);
    run->system = profile_string(profile, data->release);
    run->processor = profile_string(profile, data->processor);
}

/* Zero if it varies. */
static uint64_t period_of(const struct perf_event_attr *attribute, bool is_cpu_time)
{
    if (!attribute->freq)
        return is_cpu_time ? attribute->sample_period / MICROSECOND : attribute->sample_period;
    return is_cpu_time && attribute->sample_freq ? SECOND / attribute->sample_freq / MICROSECOND
                                                 : 0;
}

/* Of several clocks, only the first stands for CPU time. */
static void list_events(struct import *import, const struct perf_data *data)
{
    bool has_cpu_time = false;

    vector_each (layout, &data->decoder.layouts) {
        const struct perf_event_attr *attribute = &layout->attribute;
        bool is_cpu_time = !has_cpu_time && (is_software(attribute, PERF_COUNT_SW_CPU_CLOCK) ||
                                             is_software(attribute, PERF_COUNT_SW_TASK_CLOCK));
        uint32_t event = UINT32_MAX;
        has_cpu_time |= is_cpu_time;
        if (!is_software(attribute, PERF_COUNT_SW_DUMMY))
            event = vector_push(&import->events,
                                {.metric = data->event_names.items[layout->event],
                                 .kind = is_cpu_time ? METRIC_OF_CPU_TIME : METRIC_OF_EVENT,
                                 .period = period_of(attribute, is_cpu_time)});
        vector_push(&import->event_of_layout, event);
    }
}

static bool import_perf_data(struct profile *profile, const struct foreign_file *file,
                             struct error *error)
{
    CLEANUP(perf_data_deinit) struct perf_data data;
    struct import import = {0};

    if (!perf_data_init(&data, file->contents, error))
        return false;
    list_events(&import, &data);
    struct recorder_options options = {
        .descriptor = -1,
        .events = import.events.items,
        .event_count = import.events.count,
        .with_arguments = true,
        .sysroot = file->sysroot,
        .provenance = {.ended_ns = file->modified_ns, .is_of_this_kernel = true}};
    import.recorder = recorder_create(&options);
    import.to_recorder = recorder_sink(import.recorder);
    describe_run(recorder_profile(import.recorder), &data);
    bool is_read =
        (import.events.count || fail(error, "is perf.data with no event that takes samples")) &&
        perf_data_play(&data, &(struct sink){.deliver = take, .context = &import}, error) &&
        recorder_finish(import.recorder, import.end_ns, 0, -1, error);
    if (is_read)
        profile_merge(profile, recorder_profile(import.recorder));
    recorder_destroy(import.recorder);
    vector_deinit(&import.events);
    vector_deinit(&import.event_of_layout);
    return is_read;
}

const struct format perf_data_format = {
    .name = "perf.data", .recognize = is_perf_data, .import = import_perf_data};
