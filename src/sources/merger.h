/* Joins any number of sources into one stream in time order. */
#pragma once

#include "sources/source.h"

struct merged_source {
    struct source *source;
    uint64_t next_record_ns;
    bool is_finished;
};

/* All zeroes, with a sink, is a merger with no sources. It does not own those that are added. */
struct merger {
    struct sink sink;
    VECTOR(struct merged_source) sources;
    const struct source *current; /* the one that is delivering */
    uint64_t delivered_ns;        /* the time of the latest record */
};

void merger_deinit(struct merger *merger);

/* Where records bear the same time, those of the source that was added first come first. */
void merger_add(struct merger *merger, struct source *source);

/* What the sources can see between them. */
struct visibility merger_visibility(const struct merger *merger);

/* Delivers every record up to a time that has passed. */
void merger_run_round(struct merger *merger, uint64_t round_ns);
uint64_t merger_next_round_ns(const struct merger *merger);

/* Asks each source for the mappings of a process that the stream may have left out. */
void merger_find_mappings(struct merger *merger, uint32_t pid, uint32_t tid);

/* Stops the sources, in their order, and delivers all that is left. */
void merger_finish(struct merger *merger);
