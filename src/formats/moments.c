#include "formats/moments.h"

#include "base/order.h"

#include <sys/param.h>

/* Longer than any engine's usual period, so that ordinary samples stay whole. */
#define SHORTEST_SLICE_US 12000
#define MOST_ADDED_MOMENTS 200000

static bool is_listed(const struct selection *selection, const struct sample *sample)
{
    return sample->metric == selection->metric &&
           selection_step(selection, sample) != DROPPED_STACK;
}

static uint64_t choose_slice_us(const struct selection *selection)
{
    __uint128_t long_spans_us = 0;

    vector_each (sample, &selection->profile->samples) {
        struct span span = sample_span(selection, sample);
        if (span.end_us - span.begin_us > SHORTEST_SLICE_US && is_listed(selection, sample))
            long_spans_us += span.end_us - span.begin_us;
    }
    return (uint64_t)MIN(MAX(long_spans_us / MOST_ADDED_MOMENTS, SHORTEST_SLICE_US), UINT64_MAX);
}

moment_list list_moments(const struct selection *selection)
{
    uint64_t slice_us = choose_slice_us(selection);
    moment_list moments = {0};

    vector_each (sample, &selection->profile->samples) {
        if (!is_listed(selection, sample))
            continue;
        struct span span = sample_span(selection, sample);
        struct span slice = {.begin_us = MAX(span.begin_us, selection->kept_span.begin_us)};
        uint64_t end_us = MIN(span.end_us, selection->kept_span.end_us);
        uint64_t left = selection_weight(selection, sample);
        struct moment moment = {.thread = sample->thread,
                                .step = selection_step(selection, sample)};
        for (; saturating_sub(end_us, slice.begin_us) > slice_us; slice.begin_us = slice.end_us) {
            slice.end_us = slice.begin_us + slice_us;
            moment.time_us = slice.end_us;
            moment.weight = sample_weight_in(selection, sample, slice);
            left -= moment.weight;
            if (moment.weight)
                vector_push(&moments, moment);
        }
        moment.time_us = end_us;
        moment.weight = left;
        vector_push(&moments, moment);
    }
    vector_each (moment, &moments)
        moment->key = moment->time_us;
    vector_sort_by_key(&moments);
    return moments;
}
