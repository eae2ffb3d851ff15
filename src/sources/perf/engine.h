/* Sampling by perf events. Nothing is loaded into the program and it gets no signals.
 *
 * Each CPU has a large ring for samples and context switches, and a small one for mappings, births
 * and deaths. The small ring wakes the recorder at once, while a new program's files and command
 * line are still there to be read, and a flood of samples cannot crowd its records out. Where
 * locked memory is short (ring_plan.h), one ring takes everything. */
#pragma once

#include "sources/engine.h"
#include "target/target.h"

#define FULL_STACK_COPY 65528

/* `events` have been prepared for sampling; they and the target must outlive the engine. Sets
 * `*rings_do_not_fit` if that was the cause of failure. */
struct engine *perf_engine_create(const struct target *target, const event_list *events,
                                  bool *rings_do_not_fit, struct error *error);

/* Switches one of the events off or on, in every thread. */
void perf_engine_switch_event(struct engine *engine, uint32_t event, bool is_on);
