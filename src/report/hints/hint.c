#include "report/hints/hint.h"

#include "base/console.h"

#include <sys/param.h>

#define MICROSECONDS_A_SECOND 1000000
#define USUAL_RATE 997
/* Enough to see threads that live for a fraction of a millisecond, at a cost of some percent. */
#define HIGH_RATE 4999
#define LONGEST_TICK_US 10000

bool offer(FILE *stream, const struct hint *hint, const struct situation *situation)
{
    if (!hint->applies(situation))
        return false;
    AUTO_FREE char *detail = hint->detail ? hint->detail(situation) : NULL;
    print_line(stream, hint->text, detail);
    return true;
}

void offer_first(FILE *stream, const struct hint *hints, size_t count,
                 const struct situation *situation)
{
    for (size_t i = 0; i < count && !offer(stream, &hints[i], situation); i++)
        continue;
}

bool has_engine(const struct situation *situation, const char *name)
{
    return strcmp(profile_text(situation->profile, situation->profile->runs.items[0].engine),
                  name) == 0;
}

bool has_perf(const struct situation *situation)
{
    return has_engine(situation, "perf") || has_engine(situation, "hybrid");
}

bool is_timed(const struct situation *situation)
{
    return metric_is_time(situation->profile, situation->metric);
}

bool is_command(const struct situation *situation)
{
    return situation->sums->flags & RUN_HAS_STATUS;
}

bool skipped_programs(const struct situation *situation)
{
    return situation->sums->unsampled_programs && !has_perf(situation);
}

uint64_t period_of(const struct situation *situation)
{
    return situation->profile->metrics.items[situation->metric].period;
}

bool has_share(const struct situation *situation, uint64_t cost, double share)
{
    return (double)cost > share * (double)tree_whole(situation->flat) &&
           (!is_timed(situation) || cost > NOTABLE_US);
}

bool is_beyond_short_threads(const struct situation *situation, uint64_t time_us)
{
    return is_timed(situation) && time_us / MAX(period_of(situation), LONGEST_TICK_US) >
                                      situation->census->threads + SPARE_PERIODS;
}

bool may_raise_rate(const struct situation *situation)
{
    return has_perf(situation) && is_timed(situation) &&
           period_of(situation) > 2 * MICROSECONDS_A_SECOND / HIGH_RATE;
}

char *high_rate_option(const struct situation *situation)
{
    (void)situation;
    return format_text("-F %d", HIGH_RATE);
}

char *rate_option(const struct situation *situation, double factor)
{
    const struct metric *metric = &situation->profile->metrics.items[situation->metric];
    double period = (double)metric->period;

    if (!is_timed(situation) && metric->period)
        return format_text("-e %s@%.0f", profile_text(situation->profile, metric->name),
                           MAX(period / factor, 1));
    double rate = metric->period ? MICROSECONDS_A_SECOND / period : USUAL_RATE;
    return format_text("-F %.0f", MAX(rate * factor, 1));
}
