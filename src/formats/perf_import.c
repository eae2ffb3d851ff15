#include "formats/perf_import.h"

#include "base/clock.h"
#include "profile/merge.h"
#include "record/recorder.h"
#include "sources/perf/data.h"

#include <sys/param.h>

struct import {
    struct recorder_options options;
    struct recorder *recorder;
    struct sink to_recorder;
    id_vector event_of_layout; /* perf adds events that take no samples */
    uint64_t start;
    uint64_t end;
};

static void take(void *context, const struct record *original)
{
    struct import *import = context;
    struct record record = *original;
    struct sample_record sample;

    /* What perf made up about the running processes has the time zero. */
    if (!import->start && record.time) {
        import->start = record.time;
        recorder_set_clock_start(import->recorder, import->start);
    }
    record.time = excess(record.time, import->start);
    import->end = MAX(import->end, record.time);
    if (record.kind == RECORD_SAMPLE) {
        sample = *record.sample;
        sample.event = import->event_of_layout.items[sample.event];
        sample.weight = MIN(sample.weight, (uint64_t)1 << 40);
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
    struct run *run = profile->runs.items;

    run->engine = profile_string(profile, "perf.data");
    run->command = profile_string(profile, data->command.items);
    run->host = profile_string(profile, data->host);
    run->system = profile_string(profile, data->release);
    run->processor = profile_string(profile, data->processor);
}

bool import_perf_data(struct profile *profile, struct bytes file, const char *sysroot,
                      struct error *error)
{
    CLEANUP(perf_data_deinit) struct perf_data data;
    AUTO_VECTOR VECTOR(struct recorded_event) events = {0};
    struct import import = {
        .options = {.descriptor = -1, .with_arguments = true, .sysroot = sysroot}};
    bool has_clock = false;

    if (!perf_data_init(&data, file, error))
        return false;
    vector_each (layout, &data.decoder.layouts) {
        const struct perf_event_attr *attribute = &layout->attribute;
        bool is_clock = !has_clock && (is_software(attribute, PERF_COUNT_SW_CPU_CLOCK) ||
                                       is_software(attribute, PERF_COUNT_SW_TASK_CLOCK));
        uint64_t period =
            attribute->freq
                ? (is_clock && attribute->sample_freq ? SECOND / attribute->sample_freq : 0)
                : attribute->sample_period;
        has_clock |= is_clock;
        vector_push(&import.event_of_layout,
                    is_software(attribute, PERF_COUNT_SW_DUMMY) ? UINT32_MAX : events.count);
        if (!is_software(attribute, PERF_COUNT_SW_DUMMY))
            vector_push(&events, {.metric = data.event_names.items[layout->event],
                                  .kind = is_clock ? METRIC_OF_CPU_TIME : METRIC_OF_EVENT,
                                  .period = is_clock ? period / MICROSECOND : period});
    }
    import.options.events = events.items;
    import.options.event_count = events.count;
    import.recorder = recorder_create(&import.options);
    import.to_recorder = recorder_sink(import.recorder);
    describe_run(recorder_profile(import.recorder), &data);
    bool is_read = (events.count || fail(error, "is perf.data with no event that takes samples")) &&
                   perf_data_play(&data, &(struct sink){take, &import}, error) &&
                   recorder_finish(import.recorder, import.end, 0, -1, error);
    if (is_read)
        profile_merge(profile, recorder_profile(import.recorder));
    recorder_destroy(import.recorder);
    vector_deinit(&import.event_of_layout);
    return is_read;
}
