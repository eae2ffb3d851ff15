/* The rows of a profile's tables, and the values that their fields take. A row refers to another by
 * its index, and a field that holds text is an index into the profile's strings. Times are
 * microseconds, counted from the start of the row's run. The numbers of each enum's cases are
 * stored in files, so a new case goes last. docs/format.md says how the rows are stored. */
#pragma once

#include "base/frame_address.h"

#include <stdbool.h>
#include <stdint.h>

enum run_flag {
    RUN_FINISHED = 1 << 0,      /* the recorder ended in order, and the file is whole */
    RUN_HAS_STATUS = 1 << 1,    /* the command ended, and wait_status says how */
    RUN_SEES_KERNEL = 1 << 2,   /* time in the kernel was sampled too */
    RUN_HAS_RANK = 1 << 3,      /* it is one rank of a parallel job */
    RUN_HAS_TIMES = 1 << 4,     /* user, system, blocked and runnable were measured */
    RUN_IS_COPY = 1 << 5,       /* `sonde merge` took it from another file */
    RUN_ALLOWS_HYBRID = 1 << 6, /* the hybrid engine could have recorded it */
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
    uint32_t cpu;   /* enum cpu */
    uint32_t flags; /* enum run_flag */
    uint32_t wait_status;
    uint32_t rank;
    uint32_t rank_count;
    uint32_t ring_size;
    uint32_t stack_copy_size;
    uint32_t unsampled_programs;
    uint32_t series_length;  /* how many runs --repeat asked for; zero without it */
    uint32_t python_refusal; /* text: the first Python whose frames could not be taken, and why */
    uint64_t started_us;     /* since 1970 */
    uint64_t elapsed_us;
    uint64_t user_us;
    uint64_t system_us;
    uint64_t blocked_us;
    uint64_t runnable_us;
    uint64_t busiest_us; /* the CPU time of the thread that used most */
    uint64_t paused_us;
    uint64_t lost;
    uint64_t throttled;
    uint64_t identity;         /* the same in every file that holds this run */
    uint64_t lost_calls;       /* of `lost`: those that --memory or --io would have counted */
    uint32_t unseen_allocator; /* the file whose malloc was called in place of the library's */
};

/* What one unit of a metric's weights is. */
enum unit_kind {
    UNIT_OTHER, /* something that only another tool knows; the unit's text says what */
    UNIT_TIME,  /* a microsecond */
    UNIT_BYTES, /* a byte */
    UNIT_COUNT, /* one occurrence of an event */
};

/* How a metric's samples add up. All of them add up across stacks and threads. */
enum combining {
    COMBINING_UNSTATED, /* only in old files; reading decides */
    COMBINING_SUM,      /* a weight is a cost that arose at the sample's time */
    COMBINING_LEVEL,    /* a weight is an amount held at one moment, such as live heap, so the
                           samples are no series in time */
    COMBINING_SPAN,     /* a weight w at time t is the stretch of time from t - w to t */
    COMBINING_INFERRED, /* as a sum, but readers work the samples out, and each is an instant */
    COMBINING_UNTIMED,  /* as a sum, but the tool that it came from did not say when costs arose */
    COMBINING_COUNT,
};

struct metric {
    uint32_t name;
    uint32_t unit;        /* as text, to show and to store */
    uint32_t unit_kind;   /* enum unit_kind: what that text means */
    uint32_t combining;   /* enum combining */
    uint64_t period;      /* the weight from one sample to the next; zero if it varied */
    uint32_t unscheduled; /* millionths of the time that multiplexing left it uncounted */
    uint32_t is_scaled;   /* the weights have been raised to make up for that */
    /* What the tool that it was imported from called it and its unit, for the way back. */
    uint32_t foreign_name;
    uint32_t foreign_unit;
    uint32_t is_of_heap; /* its samples are not stored; they follow from the heap blocks */
};

/* One program run by one process. An exec begins a row that `continues` the one before. */
struct process {
    uint32_t run;
    uint32_t pid;
    uint32_t name;
    uint32_t command;
    uint32_t continues;
};

/* One thread under one name. An exec or a new name begins a row that `continues` the one before. */
struct thread {
    uint32_t process;
    uint32_t tid;
    uint32_t name;
    uint32_t continues;
    uint64_t start_us;
    uint64_t end_us;
};

/* A program that the preloaded library stayed out of, for one reason. */
struct skipped_program {
    uint32_t run;
    uint32_t pid;    /* of the first such process; zero if that is not known */
    uint32_t count;  /* how many times it was started */
    uint32_t name;   /* its file's, with no arguments */
    uint32_t reason; /* text, such as "statically linked" */
};

/* The memory and I/O of a run's processes at one moment. A run's rows are in order of time. */
struct usage_reading {
    uint32_t run;
    uint64_t time_us;
    uint64_t resident_bytes;     /* of them all; a page that several share counts for each */
    uint64_t peak_process_bytes; /* the most that any one is known to have had resident so far */
    uint64_t read_bytes;         /* so far */
    uint64_t written_bytes;
};

enum module_kind {
    MODULE_FILE,   /* a program or library */
    MODULE_VDSO,   /* the library that the kernel maps into every process */
    MODULE_KERNEL, /* addresses count from the start of the kernel's text */
    MODULE_JIT,    /* code that was made at run time */
    MODULE_OTHER,  /* a kind that a later release added */
    MODULE_SCRIPT, /* a source file that an interpreter runs */
    MODULE_KIND_COUNT,
};

/* Whose code a module holds. */
enum module_role {
    ROLE_UNSTATED,       /* only in old files; reading decides */
    ROLE_APPLICATION,    /* the user's own, or none of those below */
    ROLE_KERNEL,         /* the kernel, or its vDSO */
    ROLE_LIBC,           /* the C library, with its threads library */
    ROLE_CXX_LIBRARY,    /* the C++ standard library */
    ROLE_MPI,            /* an implementation of MPI */
    ROLE_OPENMP,         /* an OpenMP runtime */
    ROLE_SONDE,          /* the library that Sonde preloads */
    ROLE_SYSTEM_LIBRARY, /* any other shared library in the system's folders */
    ROLE_INTERPRETER,    /* CPython itself */
    ROLE_SCRIPT_LIBRARY, /* Python's standard library or an installed package, native or not */
    MODULE_ROLE_COUNT,
};

/* The best source of names that a module had. */
enum module_names {
    NAMES_NOT_SOUGHT,   /* they are left to whoever reads the profile */
    NAMES_FILE_MISSING, /* none, since the file was not found */
    NAMES_FILE_CHANGED, /* none, since the file at that path was another */
    NAMES_EXPORTS_ONLY, /* the dynamic symbol table */
    NAMES_SYMBOLS,      /* a full symbol table */
    NAMES_DEBUG_INFO,   /* DWARF, with lines and inlined functions */
    NAMES_KIND_COUNT,
};

struct module {
    uint32_t path;
    uint32_t build_id; /* in hexadecimal */
    uint32_t kind;     /* enum module_kind */
    uint32_t names;    /* enum module_names */
    uint64_t size;
    uint64_t modified_ns; /* since 1970 */
    uint32_t role;        /* enum module_role */
};

/* Where a sampled module sat in a process. */
struct mapping {
    uint32_t process;
    uint32_t module;
    uint64_t start;
    uint64_t size;
    uint64_t link_start;
};

/* A frame that stands for no code, and says something about its stack or its cost. */
enum marker {
    MARKER_TRUNCATED,        /* the outer frames could not be found */
    MARKER_FRAMES_OMITTED,   /* frames are missing between its neighbours */
    MARKER_KERNEL,           /* time in the kernel, at no known place there */
    MARKER_LOST,             /* samples were taken, and dropped before they were read */
    MARKER_UNSAMPLED,        /* the kernel counted time that no sample shows */
    MARKER_UNKNOWN,          /* an address in no known code, or a marker of a later release */
    MARKER_OFF_CPU_LOCK,     /* waiting for a lock or a condition */
    MARKER_OFF_CPU_IO,       /* waiting for a file, pipe or socket */
    MARKER_OFF_CPU_SLEEP,    /* waiting for time to pass */
    MARKER_OFF_CPU_JOIN,     /* waiting for a thread or process to end */
    MARKER_OFF_CPU_RUNNABLE, /* ready to run, and waiting for a CPU */
    MARKER_OFF_CPU_OTHER,    /* waiting for anything else */
    MARKER_OPENMP_TEAM,      /* a region begins; for its workers, the callers are inferred */
    MARKER_OPENMP_NO_CALLER, /* the call that opened a worker's region is not known */
    MARKER_OPENMP_IDLE,      /* a worker waits for the next region */
    MARKER_OPENMP_BARRIER,   /* waiting for the rest of a team, or for tasks */
    MARKER_OPENMP_LOCK,      /* waiting to enter a critical section */
    MARKER_OFF_CPU_GIL,      /* waiting for Python's global interpreter lock */
    MARKER_UNSEEN_IO,        /* the kernel counted bytes read or written that no wrapper saw */
    MARKER_SONDE,            /* the work of the library that Sonde has put in the program */
    MARKER_COUNT,
};

enum function_kind {
    FUNCTION_UNSTATED, /* only in old files and on the way in; profile_function decides */
    FUNCTION_ORDINARY, /* code with a name from its file */
    FUNCTION_UNNAMED,  /* code with no symbol, which goes by its module and address */
    FUNCTION_JIT,      /* code made at run time, with the name that its runtime gave it */
    FUNCTION_MARKER,   /* no code: a note in brackets, such as [lost] */
    FUNCTION_OFF_CPU,  /* a marker for time spent waiting */
    FUNCTION_LOOP,     /* a loop, shown as a function of its own */
    FUNCTION_SCRIPT,   /* code that an interpreter runs, under the name that its language gives */
    FUNCTION_IO_FILE,  /* no code: the file that its caller read or wrote */
    FUNCTION_KIND_COUNT,
};

struct function {
    uint32_t name;
    uint32_t module; /* none for a marker */
    uint32_t file;
    uint32_t line;
    uint32_t variant; /* tells apart functions that agree in all the rest; for a marker, one more
                         than its enum marker */
    uint32_t kind;    /* enum function_kind */
};

static inline bool function_is_marker(const struct function *function, enum marker marker)
{
    return (function->kind == FUNCTION_MARKER || function->kind == FUNCTION_OFF_CPU) &&
           function->variant == marker + 1U;
}

/* A line of a function; `inlined_into` is the line that its body was inlined at. */
struct frame {
    uint32_t function;
    uint32_t file;
    uint32_t line;
    uint32_t inlined_into;
};

enum location_kind {
    LOCATION_INSTRUCTION, /* the address is that of the instruction that was running */
    LOCATION_RETURN,      /* the address follows a call */
    LOCATION_FUNCTION,    /* only the function is certain, not the place in it */
    LOCATION_MARKER,      /* the address is an enum marker */
    LOCATION_NAME,        /* the address only tells locations apart: from a format that has none,
                             or of a kind that a later release added */
    LOCATION_KIND_COUNT,
};

/* One machine frame. */
struct location {
    uint32_t module;
    uint32_t kind;    /* enum location_kind */
    uint64_t address; /* the link address */
};

/* The address to look up in a module's tables. */
static inline uint64_t location_code_address(const struct location *location)
{
    return address_for_lookup((struct frame_address){
        .link_address = location->address, .is_return = location->kind == LOCATION_RETURN});
}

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

/* A stretch of time in which one thread slept until another would release a lock, or end. */
struct hold {
    uint64_t begin_us;
    uint32_t length_us;  /* only as far as it is certain */
    uint32_t spacing_us; /* of the polls: about how much more such waiting it stands for */
    uint32_t waiter;     /* both are threads */
    uint32_t holder;
    uint32_t stack; /* the waiter's */
};

/* How far a sample's stack can be trusted. */
enum quality {
    QUALITY_NOT_A_SAMPLE,     /* time from the kernel's accounting, or a sample's second metric */
    QUALITY_COMPLETE,         /* unwind tables led to the thread's entry */
    QUALITY_INFERRED,         /* the entry was reached, in part by reading instructions; or Python's
                                 frames were read a moment after the sample */
    QUALITY_IMPORTED,         /* not known: another tool or a later release made the stack */
    QUALITY_STACK_CUT,        /* truncated where the copy of the stack ended */
    QUALITY_NO_RULE,          /* truncated at code whose frame nothing describes */
    QUALITY_UNKNOWN_CODE,     /* truncated at an address in no readable code */
    QUALITY_BAD_FRAME,        /* truncated at something that cannot be a caller */
    QUALITY_UNKNOWN_REGISTER, /* truncated for want of a register's value */
    QUALITY_NO_STACK,         /* only the sampled instruction was recorded */
    QUALITY_COUNT,
    QUALITY_FIRST_TRUNCATED = QUALITY_STACK_CUT,
};

enum block_flag {
    BLOCK_WAS_FREED = 1 << 0,    /* otherwise it lasted as long as its program */
    BLOCK_IS_REMAINDER = 1 << 1, /* no allocation, but what was left of a mapping that was cut */
};

/* An allocation or an anonymous mapping that was picked; see channel/heap_calls.h. */
struct heap_block {
    uint64_t allocated_us;
    uint64_t lifetime_us; /* zero if it was still live when the file was last written */
    uint64_t size;
    uint32_t sample_weight; /* how many like it it stands for; zero if it is only a pilot */
    uint32_t pilot_weight;  /* the same among the blocks that find the peak */
    uint32_t thread;
    uint32_t stack;
    uint32_t flags; /* enum block_flag */
};

/* A run's samples lie together. One with no thread belongs to the run of the sample before it. */
struct sample {
    uint64_t time_us;
    uint64_t weight;
    uint32_t thread;
    uint32_t stack;
    uint32_t metric;
    uint32_t quality; /* enum quality */
};
