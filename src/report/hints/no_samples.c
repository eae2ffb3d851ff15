/* Why a profile has no sample at all. */
#include "report/hints/hint.h"

static char *shorter_period_option(const struct situation *situation)
{
    return rate_option(situation, 100);
}

static bool was_paused(const struct situation *situation)
{
    return situation->sums->paused_us;
}

static bool counts_rare_event(const struct situation *situation)
{
    return !is_timed(situation) && period_of(situation) > 1;
}

static bool counts_event(const struct situation *situation)
{
    return !is_timed(situation);
}

static bool ran_unseen(const struct situation *situation)
{
    return is_beyond_short_threads(situation, situation->sums->user_us);
}

static bool always(const struct situation *situation)
{
    (void)situation;
    return true;
}

/* The first that applies is given. */
static const struct hint no_samples[] = {
    {.applies = skipped_programs, .text = "No samples: the program could not be sampled."},
    {.applies = was_paused,
     .text = "No samples: sampling was off. A program turns it on with sonde_start()."},
    {.applies = counts_rare_event,
     .text = "No samples: the event happened less often than its period. For a shorter one: %s",
     .detail = shorter_period_option},
    {.applies = counts_event, .text = "No samples: the event did not happen often enough."},
    {.applies = ran_unseen, .text = "No samples: the time is under [unsampled]."},
    {.applies = may_raise_rate,
     .text = "No samples: the time on a CPU was too short for any. Give it more work, or sample "
             "more often: %s",
     .detail = high_rate_option},
    {.applies = always,
     .text = "No samples: the time on a CPU was too short for any. Give it more work."},
};

void advise_on_no_samples(FILE *stream, const struct situation *situation)
{
    offer_first(stream, no_samples, COUNT_OF(no_samples), situation);
}
