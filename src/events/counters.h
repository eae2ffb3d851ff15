/* Assigns events to counters, for any table that says which counters can count each. */
#pragma once

#include "events/event.h"

#define NO_COUNTER (-1)

/* Fills `assigned` with a counter for each event, or NO_COUNTER for one whose table has no
 * constraints. The most constrained events go first, and each takes the lowest counter that leaves
 * room for those before it. Fails only if there is no way at all. */
bool assign_counters(const event_list *events, int *assigned, struct error *error);
