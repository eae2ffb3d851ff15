#include "analysis/usage.h"

#include "base/order.h"

#include <sys/param.h>

uint64_t *run_offsets_us(const struct profile *profile)
{
    uint64_t *offsets_us = allocate(profile->runs.count, sizeof *offsets_us);
    uint64_t earliest_us = UINT64_MAX;

    vector_each (run, &profile->runs) {
        if (run->flags & RUN_HAS_RANK)
            earliest_us = MIN(earliest_us, run->started_us);
    }
    vector_each (run, &profile->runs) {
        if (run->flags & RUN_HAS_RANK)
            offsets_us[run - profile->runs.items] = run->started_us - earliest_us;
    }
    return offsets_us;
}

/* A job's ranks hold their memory together, each until its last reading. */
static uint64_t peak_of_ranks(const struct profile *profile, const struct usage_reading **last)
{
    AUTO_FREE uint64_t *offsets_us = run_offsets_us(profile);
    AUTO_FREE uint64_t *held = allocate(profile->runs.count, sizeof *held);
    AUTO_VECTOR VECTOR(struct ranked) order = {0};
    uint64_t sum = 0;
    uint64_t peak = 0;

    vector_each (reading, &profile->usage) {
        if (profile->runs.items[reading->run].flags & RUN_HAS_RANK)
            vector_push(&order, {.key = reading->time_us + offsets_us[reading->run],
                                 .index = reading - profile->usage.items});
    }
    vector_sort_by_key(&order);
    vector_each (ranked, &order) {
        const struct usage_reading *reading = &profile->usage.items[ranked->index];
        sum += reading->resident_bytes - held[reading->run];
        held[reading->run] = reading->resident_bytes;
        peak = MAX(peak, sum);
        if (reading == last[reading->run])
            sum -= reading->resident_bytes;
    }
    return peak;
}

struct usage_totals add_up_usage(const struct profile *profile)
{
    AUTO_FREE const struct usage_reading **last =
        allocate(profile->runs.count, sizeof(const struct usage_reading *));
    struct usage_totals totals = {0};

    vector_each (reading, &profile->usage) {
        last[reading->run] = reading;
        totals.peak_process_bytes = MAX(totals.peak_process_bytes, reading->peak_process_bytes);
        totals.peak_total_bytes = MAX(totals.peak_total_bytes, reading->resident_bytes);
    }
    for (size_t run = 0; run < profile->runs.count; run++) {
        totals.read_bytes += last[run] ? last[run]->read_bytes : 0;
        totals.written_bytes += last[run] ? last[run]->written_bytes : 0;
    }
    totals.peak_total_bytes = MAX(totals.peak_total_bytes, totals.peak_process_bytes);
    totals.peak_total_bytes = MAX(totals.peak_total_bytes, peak_of_ranks(profile, last));
    return totals;
}
