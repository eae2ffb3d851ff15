#include "analysis/io_metrics.h"

#include "analysis/census.h"

static const struct {
    const char *name;
    const char *label;
} io_metrics[] = {
    {.name = READ_METRIC, .label = "read"},
    {.name = WRITTEN_METRIC, .label = "written"},
    {.name = RECEIVED_METRIC, .label = "received"},
    {.name = SENT_METRIC, .label = "sent"},
};

const char *io_metric_label(const struct profile *profile, uint32_t metric)
{
    const char *name = profile_text(profile, profile->metrics.items[metric].name);

    for (size_t i = 0; i < COUNT_OF(io_metrics); i++) {
        if (strcmp(name, io_metrics[i].name) == 0)
            return io_metrics[i].label;
    }
    return NULL;
}

bool find_largest_io_metric(const struct profile *profile, uint32_t *metric)
{
    bool is_found = false;
    uint64_t largest = 0;

    for (uint32_t candidate = 0; candidate < profile->metrics.count; candidate++) {
        if (!io_metric_label(profile, candidate))
            continue;
        uint64_t total = metric_total(profile, candidate);
        if (!is_found || total > largest) {
            *metric = candidate;
            largest = total;
        }
        is_found = true;
    }
    return is_found;
}
