#include "analysis/openmp/history.h"

#include "base/order.h"

#include <math.h>
#include <sys/param.h>

/* So many sightings in a row leave room for 3% of other callers, on average. */
#define LONG_VISIT 32
/* Three visits in a row of so many are rare among callers that take turns quickly. */
#define FAIR_VISIT 3
#define RARE_CHANCE 0.005

void history_add(struct history *history, uint32_t thread, struct sighting sighting)
{
    history->is_unordered |= !thread || (history->sightings.count && thread != history->thread);
    history->thread = thread;
    vector_push(&history->sightings, sighting);
}

/* A caller's share of the sightings in and around one of its visits. */
static double nearby_share(const struct history *history, size_t index)
{
    const struct visit *visits = history->visits.items;
    size_t end = MIN(index + LONG_VISIT, history->visits.count);
    double own = 0;
    double all = 0;

    for (size_t at = saturating_sub(index, LONG_VISIT); at < end; at++) {
        all += MIN(visits[at].count, LONG_VISIT);
        own += visits[at].caller == visits[index].caller ? MIN(visits[at].count, LONG_VISIT) : 0;
    }
    return own / all;
}

static bool is_steady(const struct history *history, size_t index)
{
    const struct visit *visits = history->visits.items;
    uint32_t count = visits[index].count;

    if (history->is_unordered || count < FAIR_VISIT)
        return false;
    if (count >= LONG_VISIT)
        return true;
    if ((!index || visits[index - 1].count >= FAIR_VISIT) &&
        (index + 1 == history->visits.count || visits[index + 1].count >= FAIR_VISIT))
        return true;
    return pow(nearby_share(history, index), count - 1) < RARE_CHANCE;
}

void history_finish(struct history *history)
{
    vector_sort_by_key(&history->sightings);
    vector_each (sighting, &history->sightings) {
        const struct visit *last = history->visits.count ? vector_last(&history->visits) : NULL;
        if (!last || last->caller != sighting->caller)
            vector_push(&history->visits,
                        {.begin_us = MAX(sighting->begin_us, last ? last->end_us : 0),
                         .caller = sighting->caller});
        vector_last(&history->visits)->end_us = sighting->time_us;
        vector_last(&history->visits)->count += sighting->count;
    }
    for (size_t i = 0; i < history->visits.count; i++)
        history->visits.items[i].is_steady = is_steady(history, i);
}

void history_deinit(struct history *history)
{
    vector_deinit(&history->sightings);
    vector_deinit(&history->visits);
}

struct visits_around history_at(const struct history *history, uint64_t time_us)
{
    size_t begun = vector_count_up_to(&history->visits, time_us);
    const struct visit *before = begun ? &history->visits.items[begun - 1] : NULL;

    if (before && time_us <= before->end_us)
        return (struct visits_around){.before = before, .after = before};
    return (struct visits_around){
        .before = before,
        .after = begun < history->visits.count ? &history->visits.items[begun] : NULL};
}

uint64_t history_gap_us(const struct history *history, uint64_t time_us)
{
    size_t past = vector_count_up_to(&history->sightings, time_us);

    if (!past || past == history->sightings.count)
        return UINT64_MAX;
    return saturating_sub(history->sightings.items[past].begin_us,
                          history->sightings.items[past - 1].time_us);
}
