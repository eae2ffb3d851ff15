/* What a recording of `perf record` says about itself. As a file it has a header, a list of events,
 * the records, and features such as build IDs. As written to a pipe it has only records, some of
 * which bring the events and features. With --threads, more records are in files beside it. */
#pragma once

#include "base/error.h"
#include "base/interner.h"
#include "sources/perf/decoder.h"

#define DAMAGED_PERF_DATA "is damaged perf.data: "
/* The kernel's name among the build IDs, and the start of its name among the mappings. */
#define PERF_KERNEL_NAME "[kernel.kallsyms"
/* In the folder that --threads or --kcore makes. */
#define PERF_FILE_IN_FOLDER "data"

/* The records that perf itself adds to the kernel's. */
enum {
    RECORD_OF_PERF = 64,            /* the first of them */
    RECORD_ATTRIBUTE = 64,          /* an event and its IDs */
    RECORD_EVENT_TYPE = 65,         /* an event's name, by its config */
    RECORD_TRACING_DATA = 66,       /* the layouts of tracepoints follow it */
    RECORD_BUILD_ID = 67,           /* as in the feature */
    RECORD_ROUND_END = 68,          /* perf has emptied each ring once more */
    RECORD_TRACE_INFO = 70,         /* the kind of a hardware trace */
    RECORD_COUNTS_CONFIG = 75,      /* how perf stat counted */
    RECORD_EVENT_UPDATE = 78,       /* an event's name or unit, by its ID */
    RECORD_FEATURE = 80,            /* a feature's number and contents */
    RECORD_COMPRESSED = 81,         /* a piece of a zstd stream of other records */
    RECORD_COMPRESSED_ALIGNED = 83, /* the same, after its size, and padded */
};

struct listed_build_id {
    struct bytes id;
    bool is_ambiguous; /* several files had the path */
};

/* Its texts are empty where the recording does not say. */
struct perf_data {
    struct perf_decoder decoder; /* a layout's event is its own index */
    text_vector event_names;
    const char *host;
    const char *release;
    const char *architecture;
    const char *processor;
    char_vector command;
    struct bytes kernel_build_id;
    const char *vmlinux; /* where perf found the kernel's file */

    /* The file's own records; then the caller adds those of each thread's file. */
    VECTOR(struct bytes) parts;
    bool is_in_folder;  /* it is from --threads */
    bool is_unfinished; /* perf was killed, or the file was cut short */

    struct interner texts;
    VECTOR(struct listed_build_id) build_ids; /* by the number of a path among the texts */
};

bool is_perf_data(struct bytes file);

/* The file's bytes must outlive it. Errors are predicates that follow the file's name. Deinitialize
 * it even if this fails. */
bool perf_data_init(struct perf_data *data, struct bytes file, struct error *error);
void perf_data_deinit(struct perf_data *data);

/* Empty if it is not known. */
struct bytes perf_data_build_id(struct perf_data *data, const char *path);
/* Zero for a CPU that Sonde does not run on. */
enum cpu perf_data_cpu(const struct perf_data *data);

/* Takes a whole record off the front. If there is none the cursor stays, and it fails if what is
 * there cannot be a record. */
bool perf_next_record(struct cursor *cursor, struct bytes *record);
