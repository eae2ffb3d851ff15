/* A file of `perf record` as a stream. The file has a header, a list of events, the kernel's
 * records in the order in which perf read them, and optional parts such as build IDs. Playing it
 * sorts the records by time. */
#pragma once

#include "base/error.h"
#include "base/interner.h"
#include "sources/perf/decoder.h"

struct perf_data {
    struct perf_decoder decoder; /* a layout's event is its own index */
    text_vector event_names;
    const char *host;
    const char *release;
    const char *processor;
    char_vector command;

    struct bytes records;
    struct interner texts;
    VECTOR(struct bytes) build_ids; /* by the number of a path among the texts */
};

bool is_perf_data(struct bytes file);

/* The file's bytes must outlive it. Errors are predicates that follow the file's name. Deinitialize
 * it even if this fails. */
bool perf_data_init(struct perf_data *data, struct bytes file, struct error *error);
void perf_data_deinit(struct perf_data *data);

bool perf_data_play(struct perf_data *data, const struct sink *sink, struct error *error);
