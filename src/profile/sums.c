#include "profile/sums.h"

void sample_sums_add(struct sample_sums *sums, const sample_list *samples)
{
    vector_each (sample, samples) {
        cost_vector *costs = vector_slot(&sums->by_metric, sample->metric);
        *vector_slot(costs, sample->stack) += sample->weight;
        sums->by_quality[sample->quality]++;
    }
}

void sample_sums_merge(struct sample_sums *sums, const struct sample_sums *more)
{
    for (size_t metric = 0; metric < more->by_metric.count; metric++) {
        const cost_vector *added = &more->by_metric.items[metric];
        cost_vector *costs = vector_slot(&sums->by_metric, metric);
        for (size_t stack = added->count; stack-- > 0;)
            *vector_slot(costs, stack) += added->items[stack];
    }
    for (size_t quality = 0; quality < QUALITY_COUNT; quality++)
        sums->by_quality[quality] += more->by_quality[quality];
}

void sample_sums_restore(const struct sample_sums *sums, struct profile *profile)
{
    profile->samples.count = 0;
    for (uint32_t metric = 0; metric < sums->by_metric.count; metric++) {
        const cost_vector *costs = &sums->by_metric.items[metric];
        for (uint32_t stack = 0; stack < costs->count; stack++) {
            if (costs->items[stack])
                vector_push(&profile->samples,
                            {.weight = costs->items[stack], .stack = stack, .metric = metric});
        }
    }
    memcpy(profile->summed, sums->by_quality, sizeof profile->summed);
}

void sample_sums_deinit(struct sample_sums *sums)
{
    vector_each (costs, &sums->by_metric)
        vector_deinit(costs);
    vector_deinit(&sums->by_metric);
    *sums = (struct sample_sums){0};
}
