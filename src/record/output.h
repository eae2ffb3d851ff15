/* The profile being recorded, and the way that rows enter it. */
#pragma once

#include "base/clock.h"
#include "profile/writer.h"

#define NO_METRIC UINT32_MAX

struct output {
    struct profile profile;
    struct profile_writer *writer;
    uint64_t origin;      /* the stream's time at the start of the run */
    uint32_t cpu_metric;  /* or NO_METRIC */
    uint32_t wall_metric; /* or NO_METRIC */
};

static inline struct run *output_run(struct output *output)
{
    return &output->profile.runs.items[0];
}

static inline uint64_t output_time(const struct output *output, uint64_t stream_time)
{
    return excess(stream_time, output->origin) / MICROSECOND;
}

/* Adds a sample. Time on a CPU is wall-clock time too. */
static inline void output_sample(struct output *output, struct sample sample)
{
    vector_push(&output->profile.samples, sample);
    if (sample.metric == output->cpu_metric && output->wall_metric != NO_METRIC) {
        sample.metric = output->wall_metric;
        sample.quality = QUALITY_NOT_A_SAMPLE;
        vector_push(&output->profile.samples, sample);
    }
}

/* Adds cost that the kernel measured and no sample shows, under a marker. */
static inline void output_accounted(struct output *output, uint64_t time, uint32_t thread,
                                    uint32_t metric, uint64_t weight, enum marker marker)
{
    if (weight && metric != NO_METRIC)
        output_sample(output, (struct sample){output_time(output, time), weight, thread,
                                              profile_marker_node(&output->profile, 0, marker),
                                              metric, QUALITY_NOT_A_SAMPLE});
}
