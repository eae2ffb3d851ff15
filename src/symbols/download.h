/* Fetches debug files from the servers in DEBUGINFOD_URLS. libdebuginfod is loaded on first use. */
#pragma once

#include "binary/image.h"

#include <stdatomic.h>

/* All zeroes is ready for use. */
struct downloader {
    atomic_bool is_off; /* any thread may set this; a stalled server sets it too */
    void *library;
    uint64_t last_progress_ns;
    long last_progress; /* bytes received */
};

/* NULL if no server has the file, or none answers within a few seconds. */
struct image *download_debug_file(struct downloader *downloader, const struct build_id *id);
