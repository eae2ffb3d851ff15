/* Places the time that threads spent off their CPUs, for a wall-clock profile. The kernel says how
 * much there was. The waits that were seen say where, in proportion to how long each was seen for.
 */
#pragma once

#include "record/stacks.h"

void waits_add(struct stacks *stacks, struct live_thread *thread, const struct record *record);
/* The latest wait lasted until then. */
void waits_extend(struct live_thread *thread, uint64_t until);

/* Puts time spent waiting for a CPU under a stack that the thread was last seen with. */
void waits_place_runnable(struct stacks *stacks, struct live_thread *thread, uint64_t time);
void waits_settle(struct stacks *stacks, struct live_thread *thread, uint64_t time);
