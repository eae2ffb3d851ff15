#include "profile/schema.h"

#include <xxhash.h>

#define COLUMN(type, field, coding, refers_to, limit)                                              \
    {                                                                                              \
        offsetof(struct type, field), sizeof(((struct type *)0)->field), coding, refers_to, limit  \
    }
#define NUMBER(type, field) COLUMN(type, field, CODING_PLAIN, TABLE_NONE, 0)
#define DELTA(type, field) COLUMN(type, field, CODING_DELTA, TABLE_NONE, 0)
#define CHOICE(type, field, limit) COLUMN(type, field, CODING_PLAIN, TABLE_NONE, limit)
#define ROW(type, field, table) COLUMN(type, field, CODING_NEW, table, 0)
#define EARLIER_ROW(type, field, table) COLUMN(type, field, CODING_BACKWARD, table, 0)
#define TEXT(type, field) ROW(type, field, TABLE_STRINGS)

/* Released columns keep their place. A new one goes last, and zero must suit older files. */

static const struct column run_columns[] = {
    TEXT(run, engine),
    TEXT(run, command),
    TEXT(run, host),
    TEXT(run, system),
    TEXT(run, processor),
    TEXT(run, recorder),
    TEXT(run, job),
    NUMBER(run, cpu),
    NUMBER(run, flags),
    NUMBER(run, wait_status),
    NUMBER(run, rank),
    NUMBER(run, rank_count),
    NUMBER(run, ring_size),
    NUMBER(run, stack_copy_size),
    NUMBER(run, unsampled_programs),
    NUMBER(run, started),
    NUMBER(run, elapsed),
    NUMBER(run, user),
    NUMBER(run, system_time),
    NUMBER(run, blocked),
    NUMBER(run, runnable),
    NUMBER(run, busiest),
    NUMBER(run, paused),
    NUMBER(run, lost),
    NUMBER(run, throttled),
};

_Static_assert(COUNT_OF(run_columns) <= MAX_COLUMNS, "runs are the widest table");

static const struct column metric_columns[] = {
    TEXT(metric, name),          TEXT(metric, unit),           NUMBER(metric, period),
    NUMBER(metric, unscheduled), CHOICE(metric, is_scaled, 2),
};

static const struct column process_columns[] = {
    ROW(process, run, TABLE_RUNS),
    DELTA(process, pid),
    TEXT(process, name),
    TEXT(process, command),
    EARLIER_ROW(process, continues, TABLE_PROCESSES),
};

static const struct column thread_columns[] = {
    ROW(thread, process, TABLE_PROCESSES),         DELTA(thread, tid),   TEXT(thread, name),
    EARLIER_ROW(thread, continues, TABLE_THREADS), DELTA(thread, start), DELTA(thread, end),
};

static const struct column module_columns[] = {
    TEXT(module, path),
    TEXT(module, build_id),
    CHOICE(module, kind, MODULE_KIND_COUNT),
    CHOICE(module, names, NAMES_KIND_COUNT),
    NUMBER(module, size),
    NUMBER(module, modified),
};

static const struct column mapping_columns[] = {
    ROW(mapping, process, TABLE_PROCESSES),
    ROW(mapping, module, TABLE_MODULES),
    DELTA(mapping, start),
    NUMBER(mapping, size),
    NUMBER(mapping, link_start),
};

static const struct column location_columns[] = {
    ROW(location, module, TABLE_MODULES),
    CHOICE(location, kind, LOCATION_KIND_COUNT),
    DELTA(location, address),
};

static const struct column function_columns[] = {
    TEXT(function, name),      ROW(function, module, TABLE_MODULES),
    TEXT(function, file),      NUMBER(function, line),
    NUMBER(function, variant),
};

static const struct column frame_columns[] = {
    ROW(frame, function, TABLE_FUNCTIONS),
    TEXT(frame, file),
    NUMBER(frame, line),
    EARLIER_ROW(frame, inlined_into, TABLE_FRAMES),
};

static const struct column location_frame_columns[] = {
    {0, sizeof(uint32_t), CODING_NEW, TABLE_FRAMES, 0},
};

static const struct column loop_columns[] = {
    EARLIER_ROW(loop, parent, TABLE_LOOPS),
    ROW(loop, frame, TABLE_FRAMES),
    DELTA(loop, address),
};

static const struct column location_loop_columns[] = {
    {0, sizeof(uint32_t), CODING_NEW, TABLE_LOOPS, 0},
};

static const struct column source_columns[] = {
    TEXT(source_file, path),
    NUMBER(source_file, size),
    NUMBER(source_file, hash_low),
    NUMBER(source_file, hash_high),
};

static const struct column node_columns[] = {
    EARLIER_ROW(node, parent, TABLE_NODES),
    ROW(node, location, TABLE_LOCATIONS),
};

static const struct column sample_columns[] = {
    DELTA(sample, time),
    NUMBER(sample, weight),
    ROW(sample, thread, TABLE_THREADS),
    ROW(sample, stack, TABLE_NODES),
    ROW(sample, metric, TABLE_METRICS),
    CHOICE(sample, quality, QUALITY_COUNT),
};

#define TABLE(field, has_none_row, columns)                                                        \
    {                                                                                              \
#field, offsetof(struct profile, field), sizeof *((struct profile *)0)->field.items,       \
            has_none_row, columns, COUNT_OF(columns)                                               \
    }

const struct table_schema schema[TABLE_COUNT] = {
    [TABLE_STRINGS] = {"strings", offsetof(struct profile, strings.texts), sizeof(char *), true,
                       NULL, 0},
    [TABLE_RUNS] = TABLE(runs, false, run_columns),
    [TABLE_METRICS] = TABLE(metrics, false, metric_columns),
    [TABLE_PROCESSES] = TABLE(processes, true, process_columns),
    [TABLE_THREADS] = TABLE(threads, true, thread_columns),
    [TABLE_MODULES] = TABLE(modules, true, module_columns),
    [TABLE_MAPPINGS] = TABLE(mappings, true, mapping_columns),
    [TABLE_LOCATIONS] = TABLE(locations, true, location_columns),
    [TABLE_FUNCTIONS] = TABLE(functions, true, function_columns),
    [TABLE_FRAMES] = TABLE(frames, true, frame_columns),
    [TABLE_LOCATION_FRAMES] = TABLE(location_frames, true, location_frame_columns),
    [TABLE_LOOPS] = TABLE(loops, true, loop_columns),
    [TABLE_LOCATION_LOOPS] = TABLE(location_loops, true, location_loop_columns),
    [TABLE_SOURCES] = TABLE(sources, false, source_columns),
    [TABLE_NODES] = TABLE(nodes, true, node_columns),
    [TABLE_SAMPLES] = TABLE(samples, false, sample_columns),
};

uint32_t chunk_checksum(const void *data, size_t size)
{
    return XXH32(data, size, 0);
}

struct chunk_header chunk_header_for(uint32_t kind, const void *payload, size_t size)
{
    struct chunk_header header = {kind, (uint32_t)size, chunk_checksum(payload, size), 0};

    header.header_checksum =
        chunk_checksum(&header, offsetof(struct chunk_header, header_checksum));
    return header;
}
