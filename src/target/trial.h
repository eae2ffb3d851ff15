/* Opens events on Sonde itself for a moment, to learn what the kernel accepts and why not. */
#pragma once

#include "target/target.h"

/* Whether this user can count the events as one group. If not, errno says why. */
bool can_count_together(const struct event *const *events, size_t count, bool may_see_kernel);
bool can_count(const struct event *event, bool may_see_kernel);

/* The kernel says EINVAL for many causes. This finds which, by asking for less. Always false. */
bool explain_invalid_event(const struct target *target, const struct event *event,
                           struct error *error);
