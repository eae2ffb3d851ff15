/* The model under every report, export and view: tables of rows that refer to each other by index.
 * docs/format.md gives each field's meaning.
 *
 * Row 0 of every table but runs, metrics and samples means "none". A row refers only to earlier
 * rows of its own table. Fields that hold text are indexes into `strings`. Times are microseconds,
 * counted from the start of the row's run. A profile belongs to one thread at a time. */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "base/source_frame.h"

#include <stdbool.h>

#define CPU_TIME_METRIC "cpu-time"
#define WALL_TIME_METRIC "wall-time"
#define TIME_UNIT "us"
#define EVENT_UNIT "events"

enum run_flag {
    RUN_FINISHED = 1 << 0,
    RUN_HAS_STATUS = 1 << 1,
    RUN_SEES_KERNEL = 1 << 2,
    RUN_HAS_RANK = 1 << 3,
    RUN_HAS_TIMES = 1 << 4, /* user, system, blocked and runnable were measured */
};

/* One recording. */
struct run {
    uint32_t engine;
    uint32_t command;
    uint32_t host;
    uint32_t system;
    uint32_t processor;
    uint32_t recorder;
    uint32_t job;
    uint32_t cpu; /* enum cpu */
    uint32_t flags;
    uint32_t wait_status;
    uint32_t rank;
    uint32_t rank_count;
    uint32_t ring_size;
    uint32_t stack_copy_size;
    uint32_t unsampled_programs;
    uint64_t started; /* since 1970 */
    uint64_t elapsed;
    uint64_t user;
    uint64_t system_time;
    uint64_t blocked;
    uint64_t runnable;
    uint64_t busiest; /* the CPU time of the thread that used most */
    uint64_t paused;
    uint64_t lost;
    uint64_t throttled;
};

struct metric {
    uint32_t name;
    uint32_t unit;
    uint64_t period;      /* zero if it varied */
    uint32_t unscheduled; /* millionths of the time that multiplexing left it uncounted */
    uint32_t is_scaled;   /* the weights have been raised to make up for that */
};

/* One program run by one process. An exec begins a row that `continues` the one before. */
struct process {
    uint32_t run;
    uint32_t pid;
    uint32_t name;
    uint32_t command;
    uint32_t continues;
};

struct thread {
    uint32_t process;
    uint32_t tid;
    uint32_t name;
    uint32_t continues;
    uint64_t start;
    uint64_t end;
};

enum module_kind {
    MODULE_FILE,
    MODULE_VDSO,
    MODULE_KERNEL,
    MODULE_JIT,
    MODULE_KIND_COUNT,
};

/* The best source of names that a module had. */
enum module_names {
    NAMES_NOT_SOUGHT,
    NAMES_FILE_MISSING,
    NAMES_FILE_CHANGED,
    NAMES_EXPORTS_ONLY,
    NAMES_SYMBOLS,
    NAMES_DEBUG_INFO,
    NAMES_KIND_COUNT,
};

struct module {
    uint32_t path;
    uint32_t build_id; /* in hexadecimal */
    uint32_t kind;
    uint32_t names;
    uint64_t size;
    uint64_t modified; /* nanoseconds since 1970 */
};

/* Where a sampled module sat in a process. */
struct mapping {
    uint32_t process;
    uint32_t module;
    uint64_t start;
    uint64_t size;
    uint64_t link_start;
};

struct function {
    uint32_t name;
    uint32_t module; /* none for a marker */
    uint32_t file;
    uint32_t line;
    uint32_t variant; /* tells apart functions that agree in all the rest */
};

/* A line of a function; `inlined_into` is the line that its body was inlined at. */
struct frame {
    uint32_t function;
    uint32_t file;
    uint32_t line;
    uint32_t inlined_into;
};

enum location_kind {
    LOCATION_INSTRUCTION,
    LOCATION_RETURN,   /* the address follows a call */
    LOCATION_FUNCTION, /* only the function is certain, not the place in it */
    LOCATION_MARKER,   /* the address is an enum marker */
    LOCATION_NAME,     /* from a format with no addresses; the address only tells locations apart */
    LOCATION_KIND_COUNT,
};

/* One machine frame. */
struct location {
    uint32_t module;
    uint32_t kind;
    uint64_t address; /* the link address */
};

/* A loop of machine code. A row with no frame stands for code that is in no loop. */
struct loop {
    uint32_t parent;
    uint32_t frame;
    uint64_t address; /* the link address at which it is entered */
};

/* What a source file held when the profile was recorded. */
struct source_file {
    uint32_t path;
    uint32_t size;
    uint64_t hash_low;
    uint64_t hash_high;
};

/* A stack: its innermost location and the stack that called it. */
struct node {
    uint32_t parent;
    uint32_t location;
};

enum quality {
    QUALITY_NOT_A_SAMPLE, /* time from the kernel's accounting, or a sample's second metric */
    QUALITY_COMPLETE,
    QUALITY_INFERRED,
    QUALITY_IMPORTED, /* another tool made the stack, and did not say how well */
    QUALITY_STACK_CUT,
    QUALITY_NO_RULE,
    QUALITY_UNKNOWN_CODE,
    QUALITY_BAD_FRAME,
    QUALITY_UNKNOWN_REGISTER,
    QUALITY_NO_STACK,
    QUALITY_COUNT,
    QUALITY_FIRST_TRUNCATED = QUALITY_STACK_CUT,
};

struct sample {
    uint64_t time;
    uint64_t weight;
    uint32_t thread;
    uint32_t stack;
    uint32_t metric;
    uint32_t quality;
};

typedef VECTOR(struct sample) sample_list;
typedef VECTOR(uint64_t) cost_vector;

enum marker {
    MARKER_TRUNCATED,
    MARKER_FRAMES_OMITTED,
    MARKER_KERNEL,
    MARKER_LOST,
    MARKER_UNSAMPLED,
    MARKER_UNKNOWN,
    MARKER_OFF_CPU_LOCK,
    MARKER_OFF_CPU_IO,
    MARKER_OFF_CPU_SLEEP,
    MARKER_OFF_CPU_JOIN,
    MARKER_OFF_CPU_RUNNABLE,
    MARKER_OFF_CPU_OTHER,
    MARKER_COUNT,
};

struct profile {
    struct interner strings;
    VECTOR(struct run) runs;
    VECTOR(struct metric) metrics;
    VECTOR(struct process) processes;
    VECTOR(struct thread) threads;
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
    sample_list samples;
    /* Set before reading, this lets samples be added up by stack, losing their times and threads.
     */
    bool may_sum;
    uint64_t summed[QUALITY_COUNT]; /* how many of each quality have been */

    struct row_index location_index;
    struct row_index function_index;
    struct row_index frame_index;
    struct row_index loop_index;
    struct row_index source_index;
    struct map node_index; /* covers only the nodes that profile_node added */
    uint32_t marker_locations[MARKER_COUNT];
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
    return strcmp(profile_text(profile, profile->metrics.items[metric].unit), TIME_UNIT) == 0;
}

/* The innermost frame of a location, or none if it has not been named. */
static inline uint32_t profile_frame_of(const struct profile *profile, uint32_t location)
{
    return location < profile->location_frames.count ? profile->location_frames.items[location] : 0;
}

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

/* Names a location by its frames, innermost first. `function_rows`, which the caller keeps for each
 * source of names, remembers the row of each source_function by its number. */
void profile_name_location(struct profile *profile, uint32_t location,
                           const struct source_frame *frames, size_t count,
                           id_vector *function_rows);
void profile_place_in_loops(struct profile *profile, uint32_t location,
                            const struct loop_nest *nest, id_vector *function_rows);
/* Names a location by a function of which nothing else is known. */
void profile_label_location(struct profile *profile, uint32_t location, const char *name);

/* A recording learns only at its end how much an event was multiplexed, so its weights are raised
 * on reading. */
void profile_scale_multiplexed(struct profile *profile);

const char *marker_name(enum marker marker);

/* The address to look up in a module's tables: inside the call, for a return address. */
static inline uint64_t location_code_address(const struct location *location)
{
    return location->address - (location->kind == LOCATION_RETURN);
}
