#include "formats/perf/metrics.h"

/* As cpu_atom/cycles/P and cpu_core/cycles/P are. */
static bool are_one_event(const struct profile *profile, uint32_t first, uint32_t second)
{
    const char *one = strchr(profile_text(profile, profile->metrics.items[first].name), '/');
    const char *other = strchr(profile_text(profile, profile->metrics.items[second].name), '/');

    return one && other && strcmp(one, other) == 0;
}

void put_sampled_metric_first(struct profile *profile)
{
    if (profile->metrics.count < 2)
        return;
    AUTO_FREE size_t *counts = allocate(profile->metrics.count, sizeof *counts);
    uint32_t chosen = 0;

    vector_each (sample, &profile->samples)
        counts[sample->metric]++;
    for (uint32_t id = 1; id < profile->metrics.count; id++) {
        if (counts[id] > counts[chosen] && (!counts[chosen] || are_one_event(profile, id, chosen)))
            chosen = id;
    }
    struct metric metric = profile->metrics.items[chosen];
    vector_splice(&profile->metrics, chosen, 1, NULL, 0);
    vector_splice(&profile->metrics, 0, 0, &metric, 1);
    vector_each (sample, &profile->samples)
        sample->metric = sample->metric == chosen ? 0 : sample->metric + (sample->metric < chosen);
}
