/* The threads, processes and metrics that the headers of `perf script` text stand for. */
#pragma once

#include "formats/perf/script_line.h"
#include "profile/profile.h"

/* Set `profile`; the rest starts as zeroes. The maps lead to a row plus one. */
struct script_rows {
    struct profile *profile;
    struct map thread_by_identity;
    struct map thread_by_tid; /* its latest */
    struct map process_by_identity;
    struct map metric_by_event;
    uint32_t clock_metric; /* the one that counts nanoseconds, plus one */
    uint64_t clock_ns;
    size_t metrics_of_samples; /* those that count samples, since the text has no periods */
};

void script_rows_deinit(struct script_rows *rows);

/* The sample of a header, with no stack yet, and with its time on perf's clock. */
struct sample script_rows_sample(struct script_rows *rows, const struct script_header *header);
/* Makes times count from the first sample, and settles the metrics' names and order. */
void script_rows_finish(struct script_rows *rows);
