/* Turns a stream of records into a profile, and writes it out as it grows. It applies each record
 * as it comes, unwinds each sample at once and keeps none of the program's memory. */
#pragma once

#include "base/error.h"
#include "profile/sums.h"
#include "sources/stream.h"

/* Each has a collector (record/collector.h). */
enum metric_kind {
    METRIC_OF_EVENT,     /* a hardware or software event that is counted */
    METRIC_OF_CPU_TIME,  /* time on a CPU */
    METRIC_OF_WALL_TIME, /* time on a CPU or waiting */
    METRIC_OF_HEAP,      /* allocations, with several metrics */
    METRIC_OF_IO,        /* bytes read and written */
};

struct recorded_event {
    const char *metric; /* its name, for METRIC_OF_EVENT */
    enum metric_kind kind;
    uint64_t period; /* microseconds for a time; zero if it varies */
};

/* Delivers those of a process's mappings that the stream has left out. */
struct mapping_finder {
    void (*find)(void *context, uint32_t pid, uint32_t tid); /* NULL where nothing can be found */
    void *context;
};

/* Gives the CPU time of all the recorded threads so far, the ended ones included. */
struct cpu_meter {
    uint64_t (*read)(void *context); /* NULL where no source counts that */
    void *context;
};

/* Appends the locations of a sample's kernel frames, outermost first. */
struct kernel_locator {
    /* NULL for the running kernel. */
    void (*append)(void *context, const struct call_chain *chain, id_vector *stack);
    void *context;
};

/* What is known of where and when a stream that is not live was recorded. */
struct provenance {
    uint64_t ended_ns; /* since 1970, at the latest */
    bool is_of_this_kernel;
};

struct recorder_options {
    int descriptor; /* negative to keep it in memory; a live one then has no threads */
    const struct recorded_event *events; /* in the order that samples number them by */
    size_t event_count;
    bool with_wall_time;
    bool with_memory;
    bool with_io;
    bool with_names;
    bool with_arguments;
    bool starts_paused;
    const char *sysroot;
    uint64_t origin_ns; /* the stream's time at the start */

    bool is_live; /* the stream's processes are running on this machine now */
    struct visibility sees;
    struct mapping_finder mapping_finder;
    struct cpu_meter cpu_meter;
    struct kernel_locator kernel_locator;
    struct provenance provenance;
};

struct recorder;

struct recorder *recorder_create(const struct recorder_options *options);
void recorder_destroy(struct recorder *recorder);

/* The caller fills in what it knows of `runs[0]`. Samples leave the profile as they are written. */
struct profile *recorder_profile(struct recorder *recorder);
struct sink recorder_sink(struct recorder *recorder);
/* For a stream whose times count from its start, and not from that of CLOCK_MONOTONIC. */
void recorder_set_clock_start(struct recorder *recorder, uint64_t start_ns);

/* Call this after each round of the sources. It settles accounts and writes a chunk when they are
 * due. Returns the time by which to call it again. */
uint64_t recorder_tick(struct recorder *recorder, uint64_t time_ns);

/* For a live view: moves the samples since the last call into `sums`, after waiting a moment for
 * their names. */
void recorder_take_interval(struct recorder *recorder, struct sample_sums *sums);
/* Shows `read` the profile with these sums for its samples. */
void recorder_read_sums(struct recorder *recorder, const struct sample_sums *sums,
                        void (*read)(struct profile *profile, void *context), void *context);

/* Writes what there is so far. */
bool recorder_flush(struct recorder *recorder, struct error *error);

/* The IDs of the recorded processes that are still alive. */
void recorder_live_processes(const struct recorder *recorder, id_vector *pids);

/* Ends the recording and writes the rest. `total_cpu_ns` is the kernel's count for it, or zero.
 * `interruption` is as for namer_finish. */
bool recorder_finish(struct recorder *recorder, uint64_t time_ns, uint64_t total_cpu_ns,
                     int interruption, struct error *error);

struct task_counts {
    size_t processes;
    size_t threads;
};

/* Puts the sum of the written samples for each stack and metric back in the profile, so that a
 * summary need not read the file, and counts the tasks, whose rows have gone. It works once. */
struct task_counts recorder_restore_sums(struct recorder *recorder);
