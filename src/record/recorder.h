/* Turns a stream of records into a profile, and writes it out as it grows. It applies each record
 * as it comes, unwinds each sample at once and keeps none of the program's memory. */
#pragma once

#include "base/error.h"
#include "profile/sums.h"
#include "sources/stream.h"

struct recorded_event {
    const char *metric;
    bool is_cpu_time;
    uint64_t period; /* microseconds for CPU time; zero if it varies */
};

struct recorder_options {
    int descriptor; /* negative to keep it in memory; a live one then has no threads */
    const struct recorded_event *events;
    size_t event_count;
    bool with_wall_time;
    bool with_names;
    bool with_arguments;
    bool starts_paused;
    const char *sysroot;
    uint64_t origin; /* the stream's time at the start */

    bool is_live; /* the stream's processes are running on this machine now */
    struct visibility sees;
    void (*find_mappings)(void *context, uint32_t pid, uint32_t tid);
    void *context;
};

struct recorder;

struct recorder *recorder_create(const struct recorder_options *options);
void recorder_destroy(struct recorder *recorder);

/* The caller fills in what it knows of `runs[0]`. Samples leave the profile as they are written. */
struct profile *recorder_profile(struct recorder *recorder);
struct sink recorder_sink(struct recorder *recorder);
/* For a stream whose times count from its start, and not from that of CLOCK_MONOTONIC. */
void recorder_set_clock_start(struct recorder *recorder, uint64_t start_ns);

/* Call this after each drain of the source. It settles accounts and writes a chunk when they are
 * due. Returns the time by which to call it again. */
uint64_t recorder_tick(struct recorder *recorder, uint64_t time);

/* For a live view: moves the samples since the last call into `sums`, after waiting a moment for
 * their names. */
void recorder_take_interval(struct recorder *recorder, struct sample_sums *sums);
/* Shows `read` the profile with these sums for its samples. */
void recorder_read_sums(struct recorder *recorder, const struct sample_sums *sums,
                        void (*read)(struct profile *profile, void *context), void *context);

/* Writes what there is so far. */
bool recorder_flush(struct recorder *recorder, struct error *error);

/* Nanoseconds of CPU time used by the recorded processes that are still alive. */
uint64_t recorder_live_cpu_time(const struct recorder *recorder);

/* Ends the recording and writes the rest. `cpu_time` is the kernel's total for it, or zero.
 * `interruption` is as for namer_finish. */
bool recorder_finish(struct recorder *recorder, uint64_t time, uint64_t cpu_time, int interruption,
                     struct error *error);

struct task_counts {
    size_t processes;
    size_t threads;
};

/* Puts the sum of the written samples for each stack and metric back in the profile, so that a
 * summary need not read the file, and counts the tasks, whose rows have gone. */
struct task_counts recorder_restore_sums(struct recorder *recorder);
