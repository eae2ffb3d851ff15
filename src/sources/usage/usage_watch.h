/* The source that reads the recorded processes' resident memory and I/O from /proc, a few times a
 * second, and delivers their sums. It learns of processes from the other sources. */
#pragma once

#include "sources/source.h"
#include "target/process_usage.h"

struct usage_watch_options {
    /* The processes all begin with the recording. Otherwise only what they do next counts. */
    bool is_from_start;
    const struct command_usage *command; /* NULL unless a command is what is recorded */
};

struct source *usage_watch_create(struct usage_watch_options options);
