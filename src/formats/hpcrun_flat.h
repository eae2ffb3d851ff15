/* HPCToolkit's flat profile: for each module and event, a histogram of the sampled instructions. */
#pragma once

#include "formats/format.h"

/* PAPI's histogram flags. With none, each period adds 1. */
enum histogram_flag {
    HISTOGRAM_RANDOM = 1 << 0,
    HISTOGRAM_COMPRESS = 1 << 1,
    HISTOGRAM_WEIGHTED = 1 << 2,
};

struct flat_options {
    bool combines_threads;
    unsigned flags;
    const text_vector *descriptions; /* for each metric; may be NULL */
    const text_vector *names;        /* the same */
};

bool parse_histogram_flags(const char *text, unsigned *flags, struct error *error);

/* Writes a file into a folder for each thread, or for each process. */
bool write_flat_files(const struct selection *selection, const char *folder,
                      const struct flat_options *options, struct error *error);
