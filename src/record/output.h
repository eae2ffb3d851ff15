/* The profile being recorded, and the way that rows of tasks enter it. */
#pragma once

#include "base/clock.h"
#include "profile/writer.h"

/* A long recording may see any number of threads and processes, so their rows and those of their
 * mappings stay in memory only on request. */
enum task_rows {
    TASK_ROWS_WRITTEN, /* straight to the file */
    TASK_ROWS_KEPT,    /* in the profile, for one that is not written */
    TASK_ROWS_DROPPED, /* for a live view */
};

struct output {
    struct profile profile;
    struct profile_writer *writer;
    enum task_rows task_rows;
    uint32_t last_row[TABLE_COUNT]; /* of those three tables */
    uint64_t origin_ns;             /* the stream's time at the start of the run */
};

static inline struct run *output_run(struct output *output)
{
    return profile_edit_run(&output->profile, 0);
}

/* A time of the stream as a time of the profile. */
static inline uint64_t output_time_us(const struct output *output, uint64_t time_ns)
{
    return saturating_sub(time_ns, output->origin_ns) / MICROSECOND;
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
