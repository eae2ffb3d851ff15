#include "report/advice.h"

#include "report/hints/hint.h"

void print_advice(FILE *stream, const struct tree *flat, const struct census *census)
{
    struct situation situation = {.profile = flat->selection->profile,
                                  .census = census,
                                  .sums = &census->sums,
                                  .flat = flat,
                                  .metric = flat->selection->metric};

    situation.hybrid_gain = estimate_hybrid_gain(situation.profile, census, situation.metric);
    advise_on_names(stream, situation);
    advise_on_blind_spots(stream, &situation);
}

void print_no_samples(FILE *stream, const struct profile *profile, const struct census *census)
{
    struct situation situation = {.profile = profile, .census = census, .sums = &census->sums};

    advise_on_no_samples(stream, &situation);
}
