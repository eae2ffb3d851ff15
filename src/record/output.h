/* The profile being recorded, and the way that rows enter it. */
#pragma once

#include "base/clock.h"
#include "profile/writer.h"

#define NO_METRIC UINT32_MAX

/* A long recording may see any number of threads and processes, so their rows and those of their
 * mappings stay in memory only on request. */
enum task_rows {
    TASK_ROWS_WRITTEN,
    TASK_ROWS_KEPT,
    TASK_ROWS_DROPPED,
};

struct output {
    struct profile profile;
    struct profile_writer *writer;
    enum task_rows task_rows;
    uint32_t last_row[TABLE_COUNT]; /* of those three tables */
    uint64_t origin;                /* the stream's time at the start of the run */
    uint32_t cpu_metric;            /* or NO_METRIC */
    uint32_t wall_metric;           /* or NO_METRIC */
};

static inline struct run *output_run(struct output *output)
{
    return &output->profile.runs.items[0];
}

static inline uint64_t output_time(const struct output *output, uint64_t stream_time)
{
    return excess(stream_time, output->origin) / MICROSECOND;
}

static inline void output_task_row(struct output *output, enum table table, uint32_t id,
                                   const void *row)
{
    if (output->task_rows == TASK_ROWS_WRITTEN)
        profile_writer_put(output->writer, table, id, row);
    else if (output->task_rows == TASK_ROWS_KEPT)
        any_vector_set(table_rows(&output->profile, table), id, row, schema[table].row_size);
}

static inline uint32_t output_new_task_row(struct output *output, enum table table, const void *row)
{
    output_task_row(output, table, ++output->last_row[table], row);
    return output->last_row[table];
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
