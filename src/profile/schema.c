#include "profile/schema.h"

#include <xxhash.h>

#define FIELD(type, field)                                                                         \
    .offset = offsetof(struct type, field), .size = sizeof(((struct type *)0)->field)
#define NUMBER(type, field)                                                                        \
    {                                                                                              \
        FIELD(type, field), .coding = CODING_PLAIN                                                 \
    }
#define DELTA(type, field)                                                                         \
    {                                                                                              \
        FIELD(type, field), .coding = CODING_DELTA                                                 \
    }
#define CHOICE(type, field, count, other_case)                                                     \
    {                                                                                              \
        FIELD(type, field), .coding = CODING_PLAIN, .limit = (count), .other = (other_case)        \
    }
#define ROW(type, field, table)                                                                    \
    {                                                                                              \
        FIELD(type, field), .coding = CODING_NEW, .refers_to = (table)                             \
    }
#define EARLIER_ROW(type, field, table)                                                            \
    {                                                                                              \
        FIELD(type, field), .coding = CODING_BACKWARD, .refers_to = (table)                        \
    }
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
    NUMBER(run, started_us),
    NUMBER(run, elapsed_us),
    NUMBER(run, user_us),
    NUMBER(run, system_us),
    NUMBER(run, blocked_us),
    NUMBER(run, runnable_us),
    NUMBER(run, busiest_us),
    NUMBER(run, paused_us),
    NUMBER(run, lost),
    NUMBER(run, throttled),
    NUMBER(run, identity),
    NUMBER(run, series_length),
    TEXT(run, python_refusal),
    NUMBER(run, lost_calls),
    TEXT(run, unseen_allocator),
};

_Static_assert(COUNT_OF(run_columns) <= MAX_COLUMNS, "runs are the widest table");

static const struct column metric_columns[] = {
    TEXT(metric, name),         TEXT(metric, unit),
    NUMBER(metric, period),     NUMBER(metric, unscheduled),
    NUMBER(metric, is_scaled),  CHOICE(metric, combining, COMBINING_COUNT, COMBINING_SUM),
    TEXT(metric, foreign_name), TEXT(metric, foreign_unit),
    NUMBER(metric, is_of_heap),
};

static const struct column process_columns[] = {
    ROW(process, run, TABLE_RUNS),
    DELTA(process, pid),
    TEXT(process, name),
    TEXT(process, command),
    EARLIER_ROW(process, continues, TABLE_PROCESSES),
};

static const struct column thread_columns[] = {
    ROW(thread, process, TABLE_PROCESSES),         DELTA(thread, tid),      TEXT(thread, name),
    EARLIER_ROW(thread, continues, TABLE_THREADS), DELTA(thread, start_us), DELTA(thread, end_us),
};

static const struct column skipped_program_columns[] = {
    ROW(skipped_program, run, TABLE_RUNS), NUMBER(skipped_program, pid),
    NUMBER(skipped_program, count),        TEXT(skipped_program, name),
    TEXT(skipped_program, reason),
};

static const struct column usage_columns[] = {
    ROW(usage_reading, run, TABLE_RUNS),  DELTA(usage_reading, time_us),
    DELTA(usage_reading, resident_bytes), DELTA(usage_reading, peak_process_bytes),
    DELTA(usage_reading, read_bytes),     DELTA(usage_reading, written_bytes),
};

static const struct column module_columns[] = {
    TEXT(module, path),
    TEXT(module, build_id),
    CHOICE(module, kind, MODULE_KIND_COUNT, MODULE_OTHER),
    CHOICE(module, names, NAMES_KIND_COUNT, NAMES_NOT_SOUGHT),
    NUMBER(module, size),
    NUMBER(module, modified_ns),
    CHOICE(module, role, MODULE_ROLE_COUNT, ROLE_APPLICATION),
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
    CHOICE(location, kind, LOCATION_KIND_COUNT, LOCATION_NAME),
    DELTA(location, address),
};

static const struct column function_columns[] = {
    TEXT(function, name),      ROW(function, module, TABLE_MODULES),
    TEXT(function, file),      NUMBER(function, line),
    NUMBER(function, variant), CHOICE(function, kind, FUNCTION_KIND_COUNT, FUNCTION_ORDINARY),
};

static const struct column frame_columns[] = {
    ROW(frame, function, TABLE_FUNCTIONS),
    TEXT(frame, file),
    NUMBER(frame, line),
    EARLIER_ROW(frame, inlined_into, TABLE_FRAMES),
};

static const struct column location_frame_columns[] = {
    {.size = sizeof(uint32_t), .coding = CODING_NEW, .refers_to = TABLE_FRAMES},
};

static const struct column loop_columns[] = {
    EARLIER_ROW(loop, parent, TABLE_LOOPS),
    ROW(loop, frame, TABLE_FRAMES),
    DELTA(loop, address),
};

static const struct column location_loop_columns[] = {
    {.size = sizeof(uint32_t), .coding = CODING_NEW, .refers_to = TABLE_LOOPS},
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

static const struct column hold_columns[] = {
    DELTA(hold, begin_us),
    NUMBER(hold, length_us),
    NUMBER(hold, spacing_us),
    ROW(hold, waiter, TABLE_THREADS),
    ROW(hold, holder, TABLE_THREADS),
    ROW(hold, stack, TABLE_NODES),
};

static const struct column heap_block_columns[] = {
    DELTA(heap_block, allocated_us),
    NUMBER(heap_block, lifetime_us),
    NUMBER(heap_block, size),
    NUMBER(heap_block, sample_weight),
    NUMBER(heap_block, pilot_weight),
    ROW(heap_block, thread, TABLE_THREADS),
    ROW(heap_block, stack, TABLE_NODES),
    NUMBER(heap_block, flags),
};

static const struct column sample_columns[] = {
    DELTA(sample, time_us),
    NUMBER(sample, weight),
    ROW(sample, thread, TABLE_THREADS),
    ROW(sample, stack, TABLE_NODES),
    ROW(sample, metric, TABLE_METRICS),
    CHOICE(sample, quality, QUALITY_COUNT, QUALITY_IMPORTED),
};

#define TABLE(field, column_list)                                                                  \
    .name = #field, .vector_offset = offsetof(struct profile, field),                              \
    .row_size = sizeof *((struct profile *)0)->field.items, .columns = (column_list),              \
    .column_count = COUNT_OF(column_list)

const struct table_schema schema[TABLE_COUNT] = {
    [TABLE_STRINGS] = {.number = 1,
                       .name = "strings",
                       .vector_offset = offsetof(struct profile, strings.texts),
                       .row_size = sizeof(char *),
                       .has_none_row = true},
    [TABLE_RUNS] = {.number = 2, TABLE(runs, run_columns)},
    [TABLE_METRICS] = {.number = 3, TABLE(metrics, metric_columns)},
    [TABLE_PROCESSES] = {.number = 4, TABLE(processes, process_columns), .has_none_row = true},
    [TABLE_THREADS] = {.number = 5, TABLE(threads, thread_columns), .has_none_row = true},
    [TABLE_SKIPPED_PROGRAMS] = {.number = 17, TABLE(skipped_programs, skipped_program_columns)},
    [TABLE_USAGE] = {.number = 18, TABLE(usage, usage_columns)},
    [TABLE_MODULES] = {.number = 6, TABLE(modules, module_columns), .has_none_row = true},
    [TABLE_MAPPINGS] = {.number = 7, TABLE(mappings, mapping_columns), .has_none_row = true},
    [TABLE_LOCATIONS] = {.number = 8, TABLE(locations, location_columns), .has_none_row = true},
    [TABLE_FUNCTIONS] = {.number = 9, TABLE(functions, function_columns), .has_none_row = true},
    [TABLE_FRAMES] = {.number = 10, TABLE(frames, frame_columns), .has_none_row = true},
    [TABLE_LOCATION_FRAMES] = {.number = 11,
                               TABLE(location_frames, location_frame_columns),
                               .has_none_row = true},
    [TABLE_LOOPS] = {.number = 12, TABLE(loops, loop_columns), .has_none_row = true},
    [TABLE_LOCATION_LOOPS] = {.number = 13,
                              TABLE(location_loops, location_loop_columns),
                              .has_none_row = true},
    [TABLE_SOURCES] = {.number = 14, TABLE(sources, source_columns)},
    [TABLE_NODES] = {.number = 15, TABLE(nodes, node_columns), .has_none_row = true},
    [TABLE_HOLDS] = {.number = 19, TABLE(holds, hold_columns), .has_none_row = true},
    [TABLE_HEAP_BLOCKS] = {.number = 20,
                           TABLE(heap_blocks, heap_block_columns),
                           .has_none_row = true},
    [TABLE_SAMPLES] = {.number = 16, TABLE(samples, sample_columns)},
};

enum table table_numbered(uint32_t number)
{
    for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        if (schema[table].number == number)
            return table;
    }
    return TABLE_NONE;
}

uint32_t chunk_checksum(const void *data, size_t size)
{
    return XXH32(data, size, 0);
}

struct chunk_header chunk_header_for(uint32_t table_number, const void *payload, size_t size)
{
    struct chunk_header header = {.table_number = table_number,
                                  .size = (uint32_t)size,
                                  .payload_checksum = chunk_checksum(payload, size)};

    header.header_checksum =
        chunk_checksum(&header, offsetof(struct chunk_header, header_checksum));
    return header;
}
