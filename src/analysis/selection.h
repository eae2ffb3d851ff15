/* A profile as the filters leave it: which samples count, and each stack as source-level steps.
 * Every report and export reads a profile through one. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum pattern_role {
    PATTERN_FOCUS,
    PATTERN_IGNORE,
    PATTERN_HIDE,
    PATTERN_COLLAPSE,
    PATTERN_ROLE_COUNT,
};

/* All zeroes keeps everything. */
struct filter {
    const char *metric;
    const char *threads;
    const char *processes;
    const char *ranks;
    uint64_t from;
    uint64_t to; /* zero for the end */
    bool without_inlines;
    bool with_loops;
    text_vector patterns[PATTERN_ROLE_COUNT];
};

void filter_deinit(struct filter *filter);
/* Whether it goes by threads or time. */
bool filter_picks_samples(const struct filter *filter);
bool filter_check_pattern(const char *pattern, struct error *error);

/* One frame of a stack, after inlined functions are spread out and hidden ones are dropped. Step 0
 * is the empty stack. A step comes after its parent. Equal steps are not merged. */
struct step {
    uint32_t parent;
    uint32_t frame;
    uint32_t location;
    bool is_inlined;
};

#define DROPPED_STACK UINT32_MAX

struct selection {
    struct profile *profile;
    uint32_t metric;
    bool is_partial; /* some filter may drop samples */
    uint64_t from;
    uint64_t to;
    bool *thread_is_kept;
    uint64_t *thread_time_offset; /* puts the ranks of a job on one clock */
    uint32_t *step_of_stack;
    VECTOR(struct step) steps;
};

/* Every location of the profile must have a name. Deinitialize the selection even if this fails. */
bool selection_init(struct selection *selection, struct profile *profile,
                    const struct filter *filter, struct error *error);
void selection_deinit(struct selection *selection);

bool find_metric(const struct profile *profile, const char *name, uint32_t *metric,
                 struct error *error);

static inline uint64_t selection_time(const struct selection *selection,
                                      const struct sample *sample)
{
    return sample->time + selection->thread_time_offset[sample->thread];
}

/* Whether a sample passes the filters on threads and time. */
static inline bool selection_keeps(const struct selection *selection, const struct sample *sample)
{
    return !selection->is_partial || (selection->thread_is_kept[sample->thread] &&
                                      selection_time(selection, sample) >= selection->from &&
                                      selection_time(selection, sample) < selection->to);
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

/* A process's command line, or failing that its name. */
const char *process_label(const struct profile *profile, uint32_t process);
