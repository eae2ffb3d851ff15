/* A profile as the filters leave it: which samples count, and each stack as source-level steps.
 * Every report and export reads a profile through one. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* What is done about the functions that a regular expression matches. */
enum pattern_role {
    PATTERN_FOCUS,    /* only the stacks that have one are kept */
    PATTERN_IGNORE,   /* the stacks that have one are dropped */
    PATTERN_HIDE,     /* their frames are taken out of the stacks */
    PATTERN_COLLAPSE, /* their callees' frames are */
    PATTERN_KEEP,     /* all other frames are */
    PATTERN_ROLE_COUNT,
};

/* What is done about the files that were read and written, which end their stacks. */
enum io_files {
    IO_FILES_HIDDEN,
    IO_FILES_AS_LEAVES,
    IO_FILES_ALONE, /* the code is hidden instead */
};

/* All zeroes keeps everything. */
struct filter {
    const char *metric;
    /* Each of these is a list of IDs, a whole name, or else a regular expression. */
    const char *threads;
    const char *processes;
    const char *ranks;
    uint64_t from_us;
    uint64_t to_us; /* zero for the end */
    bool without_inlines;
    bool with_loops;
    bool with_interpreter; /* its own frames are shown beside those of the scripts that it runs */
    enum io_files io_files;
    text_vector patterns[PATTERN_ROLE_COUNT];
};

void filter_deinit(struct filter *filter);
/* Whether it goes by threads or time. */
bool filter_picks_samples(const struct filter *filter);

/* One frame of a stack, after inlined functions are spread out and hidden ones are dropped. Step 0
 * is the empty stack. A step comes after its parent. Equal steps are not merged. */
struct step {
    uint32_t parent;
    uint32_t frame;
    uint32_t location;
    bool is_inlined;
};

#define DROPPED_STACK UINT32_MAX

/* A stretch of time on the selection's clock. */
struct span {
    uint64_t begin_us;
    uint64_t end_us;
};

struct selection {
    struct profile *profile;
    uint32_t metric;
    bool is_partial;               /* some filter may drop samples */
    const char *unmatched_pattern; /* one that fits no function, as after a slip; or NULL */
    bool has_time_filter;
    struct span kept_span;
    bool *thread_is_kept;
    uint64_t *clock_offsets_us; /* for each thread; puts the ranks of a job on one clock */
    uint64_t *heap_peaks_us;    /* for each run, with --memory: when its heap was largest */
    uint32_t *step_of_stack;
    VECTOR(struct step) steps;
};

/* Every location of the profile must have a name. Deinitialize the selection even if this fails. */
bool selection_init(struct selection *selection, struct profile *profile,
                    const struct filter *filter, struct error *error);
void selection_deinit(struct selection *selection);

bool find_metric(const struct profile *profile, const char *name, uint32_t *metric,
                 struct error *error);
bool is_of_heap_or_io(const struct profile *profile, uint32_t metric);
/* What --memory or --io was given for; false if neither was. */
bool find_metric_of_bytes(const struct profile *profile, uint32_t *metric);

static inline uint64_t selection_time(const struct selection *selection,
                                      const struct sample *sample)
{
    return sample->time_us + selection->clock_offsets_us[sample->thread];
}

static inline bool stack_ends_in(const struct profile *profile, uint32_t stack, enum marker marker)
{
    const struct location *location =
        &profile->locations.items[profile->nodes.items[stack].location];

    return location->kind == LOCATION_MARKER && location->address == marker;
}

/* The heap's levels are worked out for the span, so only other tools' have no times. */
static inline bool metric_is_timeless(const struct profile *profile, uint32_t metric)
{
    const struct metric *row = &profile->metrics.items[metric];

    return row->combining == COMBINING_UNTIMED ||
           (row->combining == COMBINING_LEVEL && !row->is_of_heap);
}

/* The time that a sample's weight is spread over, evenly. A time of w that is entered at t covers
 * t - w to t, and one that no thread is known to have used covers its whole run. Any other metric's
 * sample is an instant. */
struct span sample_span(const struct selection *selection, const struct sample *sample);

/* The part of a sample's weight that lies in `part` and passes the filter on time. The parts in
 * neighbouring spans add up exactly. A level is in no span of time, so that filter drops it. */
uint64_t sample_weight_in(const struct selection *selection, const struct sample *sample,
                          struct span part);

/* What a kept sample counts for. Use this in place of its weight. */
static inline uint64_t selection_weight(const struct selection *selection,
                                        const struct sample *sample)
{
    if (!selection->has_time_filter)
        return sample->weight;
    /* Nearly every sample is wholly outside the span or wholly inside, which is quick to tell. */
    struct span kept = selection->kept_span;
    uint64_t time_us = selection_time(selection, sample);
    bool is_plain = sample->thread && !metric_is_timeless(selection->profile, sample->metric);
    if (time_us < kept.begin_us ||
        (is_plain && time_us >= kept.end_us && time_us - kept.end_us >= sample->weight))
        return 0;
    if (is_plain && time_us < kept.end_us && time_us - kept.begin_us >= sample->weight)
        return sample->weight;
    return sample_weight_in(selection, sample, kept);
}

/* Whether any of a sample passes the filters on threads and time. */
static inline bool selection_keeps(const struct selection *selection, const struct sample *sample)
{
    return !selection->is_partial ||
           (selection->thread_is_kept[sample->thread] &&
            (!selection->has_time_filter || selection_weight(selection, sample)));
}

/* The sample's innermost step, or DROPPED_STACK. Its metric is not looked at. */
static inline uint32_t selection_step(const struct selection *selection,
                                      const struct sample *sample)
{
    return selection_keeps(selection, sample) ? selection->step_of_stack[sample->stack]
                                              : DROPPED_STACK;
}

static inline const struct frame *step_frame(const struct selection *selection, uint32_t step)
{
    return &selection->profile->frames.items[selection->steps.items[step].frame];
}

static inline const struct function *step_function(const struct selection *selection, uint32_t step)
{
    return &selection->profile->functions.items[step_frame(selection, step)->function];
}

static inline const struct run *run_of_thread(const struct profile *profile, uint32_t thread)
{
    return &profile->runs
                .items[profile->processes.items[profile->threads.items[thread].process].run];
}

/* Whether a thread's row began with a new name, and not with the thread itself or an exec. */
static inline bool thread_was_renamed(const struct profile *profile, uint32_t index)
{
    const struct thread *thread = &profile->threads.items[index];

    return thread->continues &&
           profile->threads.items[thread->continues].process == thread->process;
}

/* A thread of the run that a sample is from, given the answer for the sample before it. Time that
 * no thread is known to have used names no run, but a run's samples stand together with it last. */
static inline uint32_t thread_for_run(const struct sample *sample, uint32_t previous)
{
    return sample->thread ? sample->thread : previous;
}

/* A process's command line, or failing that its name. */
const char *process_label(const struct profile *profile, uint32_t process);
