#include "profile/sums.h"

void sample_sums_add(struct sample_sums *sums, const sample_list *samples)
{
    vector_each (sample, samples) {
        size_t index = map_get_or_put(&sums->index, pair_key(sample->stack, sample->metric),
                                      sums->samples.count + 1) -
                       1;
        if (index == sums->samples.count)
            vector_push(&sums->samples, {.stack = sample->stack, .metric = sample->metric});
        sums->samples.items[index].weight += sample->weight;
    }
}

void sample_sums_deinit(struct sample_sums *sums)
{
    vector_deinit(&sums->samples);
    map_deinit(&sums->index);
}
