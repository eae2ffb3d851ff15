/* The model under every report, export and view: tables of the rows in profile/rows.h.
 *
 * Row 0 of most tables means "none", and a row refers only to earlier rows of its own table. Rows
 * may be appended freely, but one that a file may already hold is changed only through the
 * functions here, which have it written again. A profile belongs to one thread at a time. */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "base/source_frame.h"
#include "profile/rows.h"

#define CPU_TIME_METRIC "cpu-time"
#define WALL_TIME_METRIC "wall-time"
#define CAUSED_WAIT_METRIC "caused-wait"
#define READ_METRIC "read-bytes"
#define WRITTEN_METRIC "written-bytes"
#define RECEIVED_METRIC "received-bytes"
#define SENT_METRIC "sent-bytes"
#define ALLOCATED_METRIC "allocated-bytes"
#define ALLOCATIONS_METRIC "allocations"
#define PEAK_METRIC "peak-bytes"
#define UNFREED_METRIC "unfreed-bytes"
#define TIME_UNIT "us"
#define BYTES_UNIT "bytes"
#define EVENT_UNIT "events"

/* The tables, each after those that it refers to. A new one may go anywhere: the numbers in a file
 * are others, which profile/schema.c gives. */
enum table {
    TABLE_NONE,
    TABLE_STRINGS,
    TABLE_RUNS,
    TABLE_METRICS,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_SKIPPED_PROGRAMS,
    TABLE_USAGE,
    TABLE_MODULES,
    TABLE_MAPPINGS,
    TABLE_LOCATIONS,
    TABLE_FUNCTIONS,
    TABLE_FRAMES,
    TABLE_LOCATION_FRAMES,
    TABLE_LOOPS,
    TABLE_LOCATION_LOOPS,
    TABLE_SOURCES,
    TABLE_NODES,
    TABLE_HOLDS,
    TABLE_HEAP_BLOCKS,
    TABLE_SAMPLES,
    TABLE_COUNT,
};

typedef VECTOR(struct sample) sample_list;
typedef VECTOR(uint64_t) cost_vector;

/* How much of a table a writer has put in its file, and which of those rows have changed since. */
struct saved_rows {
    size_t count;
    id_vector changed;
};

struct profile {
    struct interner strings;
    VECTOR(struct run) runs;
    VECTOR(struct metric) metrics;
    VECTOR(struct process) processes;
    VECTOR(struct thread) threads;
    VECTOR(struct skipped_program) skipped_programs;
    VECTOR(struct usage_reading) usage;
    VECTOR(struct module) modules;
    VECTOR(struct mapping) mappings;
    VECTOR(struct location) locations;
    VECTOR(struct function) functions;
    VECTOR(struct frame) frames;
    id_vector location_frames; /* each location's innermost frame; may be shorter than locations */
    VECTOR(struct loop) loops;
    id_vector location_loops; /* each location's innermost loop, where it was sought */
    VECTOR(struct source_file) sources;
    VECTOR(struct node) nodes;
    VECTOR(struct hold) holds;
    VECTOR(struct heap_block) heap_blocks;
    sample_list samples;

    id_vector thread_teams;        /* worked out on reading; see team_of_thread */
    struct map outlined_functions; /* the same; see function_as_compiled */

    struct saved_rows saved[TABLE_COUNT];

    struct row_index location_index;
    struct row_index function_index;
    struct row_index frame_index;
    struct row_index loop_index;
    struct row_index source_index;
    struct map node_index; /* covers only the nodes that profile_node added */
    uint32_t marker_locations[MARKER_COUNT];

    /* Set before reading: samples may be added up by stack, losing their times and threads. */
    bool may_sum;
    uint64_t summed[QUALITY_COUNT]; /* how many samples of each quality were added up */
};

void profile_init(struct profile *profile);
void profile_deinit(struct profile *profile);

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return interned(&profile->strings, string);
}

static inline uint32_t profile_string(struct profile *profile, const char *text)
{
    return intern(&profile->strings, text);
}

static inline bool metric_is_time(const struct profile *profile, uint32_t metric)
{
    return profile->metrics.items[metric].unit_kind == UNIT_TIME;
}

/* Whether `sonde merge` wrote the file. Release 0.1.0 did not say so, but only it joined runs. */
static inline bool is_merged(const struct profile *profile)
{
    return profile->runs.count > 1 || (profile->runs.items[0].flags & RUN_IS_COPY);
}

/* The innermost frame of a location, or none if it has not been named. */
static inline uint32_t profile_frame_of(const struct profile *profile, uint32_t location)
{
    return location < profile->location_frames.count ? profile->location_frames.items[location] : 0;
}

/* The function that a location's machine frame belongs to, whatever is inlined there. */
static inline uint32_t profile_outer_function(const struct profile *profile, uint32_t location)
{
    const struct frame *frame = &profile->frames.items[profile_frame_of(profile, location)];

    while (frame->inlined_into)
        frame = &profile->frames.items[frame->inlined_into];
    return frame->function;
}

/* An OpenMP region is shown under a name of its own. This gives the function that its file has. */
static inline uint32_t function_as_compiled(const struct profile *profile, uint32_t function)
{
    uint32_t outlined = map_get(&profile->outlined_functions, function);

    return outlined ? outlined : function;
}

/* Whether an OpenMP runtime was sampled. Its workers' callers are found from the samples' times. */
bool profile_has_openmp(const struct profile *profile);

static inline uint32_t profile_loop_of(const struct profile *profile, uint32_t location)
{
    return location < profile->location_loops.count ? profile->location_loops.items[location] : 0;
}

/* Each of these gives the index of an equal row, which it adds if need be. */
uint32_t profile_metric(struct profile *profile, const char *name, const char *unit,
                        uint64_t period);
uint32_t profile_location(struct profile *profile, struct location location);
uint32_t profile_function(struct profile *profile, struct function function);
uint32_t profile_frame(struct profile *profile, struct frame frame);
uint32_t profile_loop(struct profile *profile, struct loop loop);
uint32_t profile_node(struct profile *profile, uint32_t parent, uint32_t location);
uint32_t profile_marker_location(struct profile *profile, enum marker marker);
/* The stack `parent` with a marker as its innermost frame. */
uint32_t profile_marker_node(struct profile *profile, uint32_t parent, enum marker marker);

/* Leaves only the empty stack, for the nodes to be made anew. */
void profile_forget_nodes(struct profile *profile);
/* Says that the profile, which has wall-time, is to have caused-wait too when it is read. */
void profile_declare_caused_wait(struct profile *profile);
/* Whether some metric is worked out on reading, from the samples' times and threads. */
bool profile_has_inferred_metric(const struct profile *profile);

uint32_t profile_add_module(struct profile *profile, struct module module);

/* Each of these gives a row for the caller to change at once. */
struct run *profile_edit_run(struct profile *profile, uint32_t run);
struct metric *profile_edit_metric(struct profile *profile, uint32_t metric);
struct module *profile_edit_module(struct profile *profile, uint32_t module);

void profile_set_frame(struct profile *profile, uint32_t location, uint32_t frame);
void profile_set_loop(struct profile *profile, uint32_t location, uint32_t loop);

/* Names a location by its frames, innermost first. `function_rows`, which the caller keeps for each
 * source of names, remembers the row of each source_function by its number. */
void profile_name_location(struct profile *profile, uint32_t location,
                           const struct source_frame *frames, size_t count,
                           id_vector *function_rows);
void profile_place_in_loops(struct profile *profile, uint32_t location,
                            const struct loop_nest *nest, id_vector *function_rows);
/* Names a location by a function of which nothing else is known. */
void profile_label_location(struct profile *profile, uint32_t location, const char *name);
/* The same for code with no symbol, under a name that was made up from its module. */
void profile_label_unnamed(struct profile *profile, uint32_t location, const char *name);
/* The same for a file that was read or written. */
void profile_label_io_file(struct profile *profile, uint32_t location, const char *path);

/* A recording learns only at its end how much an event was multiplexed, so its weights are raised
 * on reading. */
void profile_scale_multiplexed(struct profile *profile);

const char *marker_name(enum marker marker);
