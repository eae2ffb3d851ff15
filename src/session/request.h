/* What to record and how: the input of every kind of recording. */
#pragma once

#include "record/recorder.h"
#include "target/job.h"
#include "target/workload.h"

enum engine_choice {
    ENGINE_AUTO,    /* perf where it is permitted and fits, and otherwise preload */
    ENGINE_PERF,    /* the kernel takes the samples, and nothing enters the program */
    ENGINE_PRELOAD, /* libsonde.so takes them, inside the program */
    ENGINE_HYBRID,  /* libsonde.so takes them where it can, and the kernel the rest */
};

struct recording_request {
    struct workload workload; /* its events are prepared for sampling */
    struct recorder_options recorder;
    enum engine_choice engine;
    struct job_place job;   /* all zeroes unless this is one rank of a parallel job */
    uint32_t series_length; /* how many runs --repeat asks for; zero without it */
    bool is_quiet;
};
