/* A perf.data file as a stream. It deals with what perf records and Sonde's own engine does not:
 * groups whose leader samples for all, call stacks from last branch records, the idle task,
 * guests, other CPUs, and the kernel's own mappings. */
#pragma once

#include "sources/perf/data.h"

/* The kernel itself, one of its modules, or a function that it made, such as a BPF program. */
struct kernel_code {
    uint64_t start;
    uint64_t size;
    /* For the kernel itself, PERF_KERNEL_NAME and "]", and then a symbol that was at `landmark`. */
    const char *name;
    uint64_t landmark;
    struct bytes build_id;
    bool is_function;
};

struct perf_playback {
    struct sink sink; /* a sample's event is the index of its layout */
    void (*take_kernel_code)(void *context,
                             const struct kernel_code *code); /* with sink's context */
    bool has_unusable_stacks; /* a result: there were copies of another CPU's stacks */
};

bool perf_data_play(struct perf_data *data, struct perf_playback *playback, struct error *error);
