/* What record and top share: the options that say how to sample. */
#pragma once

#include "cli/measure.h"
#include "record/recorder.h"

enum engine_choice {
    ENGINE_AUTO,
    ENGINE_PERF,
    ENGINE_PRELOAD,
};

struct sampling_options {
    struct measure_options measure; /* its events are prepared for sampling */
    struct recorder_options recorder;
    enum engine_choice engine;
    uint64_t rate;
    bool is_quiet;
    bool is_rank;
};

/* A child parser that includes measure_parser; its input is a struct sampling_options. */
extern const struct argp sampling_parser;
