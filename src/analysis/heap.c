#include "analysis/heap.h"

#include "base/order.h"
#include "base/text.h"

#include <math.h>
#include <sys/param.h>

#define UNFREED_BLOCKS_METRIC "unfreed-blocks"
/* The deviations of a normal distribution within which 95% of it lies. */
#define Z_95 1.96
/* A level counts for so many deviations less, so that a few heavy pilots make no peak. */
#define PEAK_CAUTION 2

static const char *const measure_names[HEAP_MEASURE_COUNT] = {
    [HEAP_ALLOCATED_BYTES] = ALLOCATED_METRIC,
    [HEAP_ALLOCATIONS] = ALLOCATIONS_METRIC,
    [HEAP_PEAK_BYTES] = PEAK_METRIC,
    [HEAP_UNFREED_BYTES] = UNFREED_METRIC,
    [HEAP_UNFREED_BLOCKS] = UNFREED_BLOCKS_METRIC,
};

enum heap_measure heap_measure_of(const struct profile *profile, uint32_t metric)
{
    const char *name = profile_text(profile, profile->metrics.items[metric].name);
    enum heap_measure measure = 0;

    if (!profile->metrics.items[metric].is_of_heap)
        return NOT_OF_HEAP;
    while (measure < HEAP_MEASURE_COUNT && strcmp(name, measure_names[measure]) != 0)
        measure++;
    return measure;
}

bool find_heap_metric(const struct profile *profile, enum heap_measure measure, uint32_t *metric)
{
    for (*metric = 0; *metric < profile->metrics.count; ++*metric) {
        if (heap_measure_of(profile, *metric) == measure)
            return true;
    }
    return false;
}

static uint32_t run_of_block(const struct profile *profile, const struct heap_block *block)
{
    return (uint32_t)(run_of_thread(profile, block->thread) - profile->runs.items);
}

struct span block_lifetime(const struct selection *selection, const struct heap_block *block)
{
    uint64_t begin_us = block->allocated_us + selection->clock_offsets_us[block->thread];

    return (struct span){.begin_us = begin_us,
                         .end_us = block->lifetime_us ? begin_us + block->lifetime_us : UINT64_MAX};
}

struct change {
    uint64_t time_us;
    uint32_t block;
    bool is_end;
};

typedef VECTOR(struct change) change_list;

static void add_changes(change_list *changes, const struct selection *selection, uint32_t id)
{
    struct span life = block_lifetime(selection, &selection->profile->heap_blocks.items[id]);

    vector_push(changes, {.time_us = life.begin_us, .block = id});
    if (life.end_us != UINT64_MAX)
        vector_push(changes, {.time_us = life.end_us, .block = id, .is_end = true});
}

static plateau_list plateaus_between(const struct profile *profile, change_list *changes)
{
    plateau_list plateaus = {0};
    __uint128_t bytes = 0;
    __uint128_t variance = 0;
    bool only_grew = true;

    vector_sort_by_key(changes);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const struct heap_block *block = &profile->heap_blocks.items[change->block];
        __uint128_t weight = (__uint128_t)block->size * block->pilot_weight;
        uint64_t next_us = i + 1 < changes->count ? change[1].time_us : UINT64_MAX;
        bytes += change->is_end ? -weight : weight;
        variance += (change->is_end ? -weight : weight) * (weight - block->size);
        only_grew &= !change->is_end;
        if (next_us == change->time_us)
            continue;
        vector_push(&plateaus,
                    {.span = {.begin_us = change->time_us, .end_us = next_us},
                     .score = fmax((double)bytes - PEAK_CAUTION * sqrt((double)variance), 0),
                     .only_grew = only_grew});
        only_grew = true;
    }
    return plateaus;
}

plateau_list find_plateaus(const struct selection *selection, const bool *counts)
{
    const struct profile *profile = selection->profile;
    AUTO_VECTOR change_list changes = {0};

    for (uint32_t id = 1; id < profile->heap_blocks.count; id++) {
        const struct heap_block *block = &profile->heap_blocks.items[id];
        if (block->pilot_weight && counts[block->thread])
            add_changes(&changes, selection, id);
    }
    return plateaus_between(profile, &changes);
}

/* The blocks that no pilot shows came and went on both sides of the plateau, so its middle is the
 * best guess. */
uint64_t choose_peak(const struct heap_plateau *plateaus, size_t count, struct span within,
                     double *score)
{
    const struct heap_plateau *best = NULL;

    *score = -1;
    for (const struct heap_plateau *plateau = plateaus; plateau < plateaus + count; plateau++) {
        if (plateau->span.end_us <= within.begin_us || plateau->span.begin_us >= within.end_us)
            continue;
        if (plateau->score > *score || (plateau->only_grew && best == plateau - 1))
            best = plateau;
        *score = fmax(*score, plateau->score);
    }
    if (!best)
        return within.end_us - 1;
    uint64_t begin_us = MAX(best->span.begin_us, within.begin_us);
    return begin_us + (MIN(best->span.end_us, within.end_us) - 1 - begin_us) / 2;
}

struct run_heap {
    change_list changes;
    uint64_t last_us; /* the latest time at which a block was live */
    uint64_t peak_us;
    uint64_t bytes_at_peak;
    uint64_t bytes_at_last;
};

static void note_block(struct run_heap *heap, const struct selection *selection, uint32_t id)
{
    const struct heap_block *block = &selection->profile->heap_blocks.items[id];
    struct span life = block_lifetime(selection, block);

    heap->last_us = MAX(heap->last_us, block->lifetime_us ? life.end_us - 1 : life.begin_us);
    if (block->pilot_weight)
        add_changes(&heap->changes, selection, id);
}

static void find_peak(struct run_heap *heap, const struct selection *selection)
{
    AUTO_VECTOR plateau_list plateaus = plateaus_between(selection->profile, &heap->changes);
    struct span within = selection->kept_span;
    double score;

    within.end_us = MIN(within.end_us, MAX(heap->last_us, within.begin_us) + 1);
    heap->last_us = within.end_us - 1;
    heap->peak_us = choose_peak(plateaus.items, plateaus.count, within, &score);
    vector_deinit(&heap->changes);
}

/* The end stands in for the pilots' choice if the samples make it larger, so that what is left at
 * the end is never more than the peak. */
static void find_peaks(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE struct run_heap *heaps = allocate(profile->runs.count, sizeof *heaps);

    for (uint32_t id = 1; id < profile->heap_blocks.count; id++) {
        const struct heap_block *block = &profile->heap_blocks.items[id];
        if (selection->thread_is_kept[block->thread])
            note_block(&heaps[run_of_block(profile, block)], selection, id);
    }
    for (size_t run = 0; run < profile->runs.count; run++)
        find_peak(&heaps[run], selection);
    vector_each (block, &profile->heap_blocks) {
        struct run_heap *heap = &heaps[run_of_block(profile, block)];
        struct span life = block_lifetime(selection, block);
        uint64_t bytes =
            selection->thread_is_kept[block->thread] ? block->size * block->sample_weight : 0;
        heap->bytes_at_peak += span_holds(life, heap->peak_us) ? bytes : 0;
        heap->bytes_at_last += span_holds(life, heap->last_us) ? bytes : 0;
    }
    selection->heap_peaks_us = allocate(profile->runs.count, sizeof *selection->heap_peaks_us);
    for (size_t run = 0; run < profile->runs.count; run++) {
        const struct run_heap *heap = &heaps[run];
        selection->heap_peaks_us[run] =
            heap->bytes_at_last > heap->bytes_at_peak ? heap->last_us : heap->peak_us;
    }
}

/* What one block that is known for certain adds to a measure. */
static uint64_t worth_of(const struct heap_block *block, enum heap_measure measure)
{
    return measure == HEAP_ALLOCATIONS || measure == HEAP_UNFREED_BLOCKS ? 1 : block->size;
}

/* False if the block does not count for the measure. */
static bool make_sample(const struct selection *selection, const struct heap_block *block,
                        enum heap_measure measure, struct sample *sample)
{
    struct span life = block_lifetime(selection, block);
    uint64_t peak_us = selection->heap_peaks_us[run_of_block(selection->profile, block)];

    *sample = (struct sample){.time_us = block->allocated_us,
                              .weight = worth_of(block, measure) * block->sample_weight,
                              .thread = block->thread,
                              .stack = block->stack};
    if (!sample->weight)
        return false;
    if (measure == HEAP_ALLOCATED_BYTES || measure == HEAP_ALLOCATIONS)
        return !(block->flags & BLOCK_IS_REMAINDER);
    if (measure == HEAP_PEAK_BYTES) {
        sample->time_us += peak_us - life.begin_us;
        return span_holds(life, peak_us);
    }
    return span_holds(selection->kept_span, life.begin_us) &&
           (!(block->flags & BLOCK_WAS_FREED) || life.end_us >= selection->kept_span.end_us);
}

static void add_samples(const struct selection *selection, uint32_t metric)
{
    struct profile *profile = selection->profile;
    enum heap_measure measure = heap_measure_of(profile, metric);
    struct sample sample;

    for (uint32_t id = 1; measure != NOT_OF_HEAP && id < profile->heap_blocks.count; id++) {
        if (!make_sample(selection, &profile->heap_blocks.items[id], measure, &sample))
            continue;
        sample.metric = metric;
        vector_push(&profile->samples, sample);
    }
}

static void drop_heap_samples(struct profile *profile)
{
    size_t kept = 0;

    vector_each (sample, &profile->samples) {
        if (!profile->metrics.items[sample->metric].is_of_heap)
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
}

void lend_block_stacks(struct profile *profile)
{
    uint32_t metric;

    if (!find_heap_metric(profile, HEAP_ALLOCATIONS, &metric))
        return;
    drop_heap_samples(profile);
    for (uint32_t id = 1; id < profile->heap_blocks.count; id++) {
        const struct heap_block *block = &profile->heap_blocks.items[id];
        if (block->sample_weight)
            vector_push(&profile->samples, {.time_us = block->allocated_us,
                                            .weight = id,
                                            .thread = block->thread,
                                            .stack = block->stack,
                                            .metric = metric});
    }
}

void take_back_block_stacks(struct profile *profile)
{
    uint32_t metric;

    if (!find_heap_metric(profile, HEAP_ALLOCATIONS, &metric))
        return;
    vector_each (sample, &profile->samples) {
        if (sample->metric == metric)
            profile->heap_blocks.items[sample->weight].stack = sample->stack;
    }
    drop_heap_samples(profile);
}

/* C++ programs would otherwise seem to allocate everything in one function. */
static void charge_callers_of_new(struct profile *profile)
{
    vector_each (block, &profile->heap_blocks) {
        for (const struct node *node; (node = &profile->nodes.items[block->stack])->parent;) {
            uint32_t name =
                profile->functions.items[profile_outer_function(profile, node->location)].name;
            if (!starts_with(profile_text(profile, name), "operator new"))
                break;
            block->stack = node->parent;
        }
    }
}

void derive_heap_samples(struct selection *selection)
{
    struct profile *profile = selection->profile;
    uint32_t unused;

    if (!find_heap_metric(profile, HEAP_PEAK_BYTES, &unused))
        return;
    drop_heap_samples(profile);
    charge_callers_of_new(profile);
    find_peaks(selection);
    for (uint32_t metric = 0; metric < profile->metrics.count; metric++)
        add_samples(selection, metric);
}

void derive_unfreed_blocks(const struct selection *selection)
{
    struct profile *profile = selection->profile;
    uint32_t metric;

    if (!selection->heap_peaks_us || find_heap_metric(profile, HEAP_UNFREED_BLOCKS, &metric))
        return;
    metric = profile_metric(profile, UNFREED_BLOCKS_METRIC, EVENT_UNIT, 0);
    profile_edit_metric(profile, metric)->is_of_heap = true;
    add_samples(selection, metric);
}

/* Blocks from outside the span say nothing of how coarse the picking was for those that count. */
static double most_unseen(const struct selection *selection, enum heap_measure measure)
{
    const struct profile *profile = selection->profile;
    uint64_t most = 0;

    vector_each (block, &profile->heap_blocks) {
        uint64_t time_us = block_lifetime(selection, block).begin_us;
        uint32_t weight = MAX(block->sample_weight, block->pilot_weight);
        bool can_count = measure == HEAP_PEAK_BYTES
                             ? time_us <= selection->heap_peaks_us[run_of_block(profile, block)]
                             : time_us < selection->kept_span.end_us;
        if (weight && can_count)
            most = MAX(most, worth_of(block, measure) * (weight - 1));
    }
    return (double)most;
}

bool heap_margins_init(struct heap_margins *margins, const struct selection *selection)
{
    const struct profile *original = selection->profile;
    struct profile *profile = &margins->profile;
    enum heap_measure measure = heap_measure_of(original, selection->metric);
    struct sample sample;

    *margins = (struct heap_margins){0};
    if (measure == NOT_OF_HEAP || !selection->heap_peaks_us)
        return false;
    *margins = (struct heap_margins){.profile = *original,
                                     .selection = *selection,
                                     .variance_metric = original->metrics.count,
                                     .unseen = most_unseen(selection, measure)};
    margins->selection.profile = profile;
    memset(&profile->metrics, 0, sizeof profile->metrics);
    vector_append(&profile->metrics, original->metrics.items, original->metrics.count);
    vector_push(&profile->metrics, original->metrics.items[selection->metric]);
    profile->samples = (sample_list){0};
    vector_append(&profile->samples, original->samples.items, original->samples.count);
    /* A block of worth w that is picked one time in n has the variance w² n (n - 1). */
    vector_each (block, &original->heap_blocks) {
        if (block->sample_weight < 2 || !make_sample(selection, block, measure, &sample))
            continue;
        double beyond_itself = (double)(sample.weight - worth_of(block, measure));
        sample.weight =
            (uint64_t)ceil((double)sample.weight * beyond_itself / fmax(margins->unseen, 1));
        sample.metric = margins->variance_metric;
        vector_push(&profile->samples, sample);
    }
    return true;
}

void heap_margins_deinit(struct heap_margins *margins)
{
    vector_deinit(&margins->profile.metrics);
    vector_deinit(&margins->profile.samples);
}

/* One more sample's worth is added, since a cost with no samples is not known to be zero. */
double heap_variance(const struct heap_margins *margins, double cost)
{
    return (cost + margins->unseen) * margins->unseen;
}

/* The longer side of the score interval for a count, which holds for few samples too. */
uint64_t heap_margin(const struct heap_margins *margins, uint64_t cost)
{
    return (uint64_t)ceil(Z_95 * sqrt(heap_variance(margins, (double)cost)) +
                          Z_95 * Z_95 / 2 * margins->unseen);
}
