/* For the collectors whose samples come from a clock or a counter, and so may be thinned
 * (thinning.h). Their thread state is a `struct thinned_thread`. */
#pragma once

#include "record/collector.h"

/* In place of collect_sample. */
void collect_thinned_sample(struct collector *collector, struct live_thread *thread,
                            const struct record *record, uint64_t weight);

/* A collector's `settle`. What a thread ran after its last unwound sample is [unsampled]. */
void settle_thinned_samples(struct collector *collector, struct live_thread *thread,
                            uint64_t time_ns, bool closes_row);
