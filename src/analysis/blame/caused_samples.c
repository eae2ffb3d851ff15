/* Enters what each sample has been charged with in the profile, as samples of caused-wait. */
#include "analysis/blame/blame.h"

#define LARGEST_WEIGHT 1e14
#define DROPPED_METRIC UINT32_MAX

struct new_sample {
    uint64_t weight;
    uint32_t cause; /* the sample that it follows */
    uint32_t stack;
};

struct new_samples {
    VECTOR(struct new_sample) all;
    uint32_t *number_of_stack; /* from 1; only if samples may be added up by stack */
    double carried_us;         /* fractions, so that the total is right */
};

static void add(struct new_samples *added, uint32_t cause, uint32_t stack, double amount_us)
{
    uint64_t weight = (uint64_t)MIN(amount_us + added->carried_us, LARGEST_WEIGHT);

    added->carried_us = MIN(added->carried_us + amount_us - (double)weight, 1);
    if (!weight)
        return;
    if (added->number_of_stack && added->number_of_stack[stack]) {
        added->all.items[added->number_of_stack[stack] - 1].weight += weight;
        return;
    }
    vector_push(&added->all, {.weight = weight, .cause = cause, .stack = stack});
    if (added->number_of_stack)
        added->number_of_stack[stack] = (uint32_t)added->all.count;
}

/* A stack of nothing but [off-cpu: runnable]. */
static uint32_t stack_for_lateness(const struct blame *blame, struct profile *profile)
{
    for (uint32_t stack = 1; blame->lateness.count && stack < profile->nodes.count; stack++) {
        if (blame->stacks[stack].is_runnable)
            return profile_node(profile, 0, profile->nodes.items[stack].location);
    }
    return 0;
}

static void find_new_samples(struct blame *blame, struct profile *profile,
                             struct new_samples *added)
{
    uint32_t no_cpu = stack_for_lateness(blame, profile);
    size_t next_late = 0;

    if (profile->may_sum)
        added->number_of_stack = allocate(profile->nodes.count, sizeof *added->number_of_stack);
    vector_sort_by_key(&blame->lateness);
    for (uint32_t id = 0; id < profile->samples.count; id++) {
        if (caused_by(blame, id) > 0)
            add(added, id, sample_at(blame, id)->stack, caused_by(blame, id));
        while (next_late < blame->lateness.count && blame->lateness.items[next_late].sample == id)
            add(added, id, no_cpu, blame->lateness.items[next_late++].amount_us);
    }
    free(added->number_of_stack);
}

/* Each goes right after its cause, since a run's samples must lie together. */
static void insert(sample_list *samples, const struct new_samples *added, uint32_t metric)
{
    size_t unmoved = samples->count;

    vector_resize(samples, samples->count + added->all.count);
    for (size_t left = added->all.count; left; left--) {
        const struct new_sample *next = &added->all.items[left - 1];
        struct sample *cause = &samples->items[next->cause];
        memmove(cause + 1 + left, cause + 1, (unmoved - next->cause - 1) * sizeof *cause);
        unmoved = next->cause + 1;
        cause[left] = (struct sample){.time_us = cause->time_us,
                                      .weight = next->weight,
                                      .thread = cause->thread,
                                      .stack = next->stack,
                                      .metric = metric};
    }
}

static void remove_dropped(sample_list *samples)
{
    size_t kept = 0;

    vector_each (sample, samples) {
        if (sample->metric != DROPPED_METRIC)
            samples->items[kept++] = *sample;
    }
    samples->count = kept;
}

void add_caused_samples(struct blame *blame, struct profile *profile, uint32_t metric,
                        const bool *is_dropped)
{
    struct new_samples added = {0};

    find_new_samples(blame, profile, &added);
    for (size_t id = 0; is_dropped && id < profile->samples.count; id++) {
        if (is_dropped[id])
            profile->samples.items[id].metric = DROPPED_METRIC;
    }
    insert(&profile->samples, &added, metric);
    if (is_dropped)
        remove_dropped(&profile->samples);
    vector_deinit(&added.all);
}
